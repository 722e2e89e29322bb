/* The methods that make, name, describe and remove arrays. */
#include "daemon/connection.h"
#include "daemon/document.h"
#include "daemon/durable/persistent.h"
#include "daemon/methods/methods.h"
#include "daemon/server.h"
#include "daemon/sharing.h"
#include "daemon/user.h"
#include "proto/value.h"

/* An array.create or array.name under way. It holds the connection. */
struct christening {
    struct request *request;
    struct array *array; /* with a reference */
    struct view view;
    struct csr sparse;
    struct array_spec parts[CSR_PARTS]; /* a dense array is one; `data` is NULL for zeros */
    char name[LIMIT_NAME_BYTES + 1];
    bool is_new, is_sparse, persist, replace, map;
};

static void pack_info(const struct array *array, bool has_fd, msgpack_packer *packer)
{
    size_t layout_fields =
        array->sparse ? 1 + CSR_LAYOUT_FIELDS : array_layout_fields(&array->view);

    msgpack_pack_map(packer, layout_fields + 6 + has_fd);
    pack_uint_field(packer, "id", array->id);
    pack_text_field(packer, "name", array->name);
    if (array->sparse) {
        pack_text_field(packer, "dtype", dtype_name(array->sparse->parts[CSR_PARTS - 1].dtype));
        csr_pack_layout(packer, array->sparse);
    } else {
        array_pack_layout(packer, &array->view);
    }
    pack_uint_field(packer, "bytes", view_bytes(&array->view));
    pack_uint_field(packer, "version", array->version);
    pack_bool_field(packer, "persistent", array->kind == ARRAY_PERSISTENT);
    devices_pack_field(&array->user->server->devices, packer, "devices",
                       scheduler_array_devices(array->sched));
    if (has_fd)
        pack_bool_field(packer, "fd", true);
}

static bool reply_info(struct request *request, struct array *array, bool map, struct error *error)
{
    if (map && !sharing_export(request, array, error))
        return false;
    pack_info(array, map, request_reply(request));
    return true;
}

/* Naming */

static bool parse_naming(struct christening *christening, const msgpack_object *map,
                         struct error *error)
{
    const char *name = christening->name;

    if (!option_name(map, "name", christening->name, error) ||
        !option_flag(map, "persist", &christening->persist, error) ||
        !option_flag(map, "replace", &christening->replace, error))
        return false;
    if (name[0] && !name[strspn(name, "0123456789")])
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "the name \"%s\" is all digits, and so would be taken for an id", name);
    if (!name[0] && christening->array && christening->array->name)
        snprintf(christening->name, sizeof christening->name, "%s", christening->array->name);
    if (!name[0] && (christening->persist || !christening->is_new))
        return error_set(error, ERROR_BAD_ARGUMENT, "name is missing");
    return christening->replace ||
           array_check_name(christening->request->user, christening->array, name, error);
}

static void free_christening(struct christening *christening)
{
    array_drop(christening->array);
    free(christening);
}

static void conclude(void *context, const struct error *failure)
{
    struct christening *christening = context;
    struct array *array = christening->array;
    struct error error;

    if (failure || !reply_info(christening->request, array, christening->map, &error)) {
        if (christening->is_new && array->kind == ARRAY_VOLATILE)
            array_unlist(array);
        request_fail(christening->request, failure ? failure : &error);
    }
    free_christening(christening);
}

static void give_name(struct christening *christening)
{
    struct naming naming = {.name = christening->name,
                            .persist = christening->persist,
                            .replace = christening->replace,
                            .done = conclude,
                            .context = christening};

    if (christening->name[0])
        persistent_name(christening->request, christening->array, &naming);
    else
        conclude(christening, NULL);
}

static struct christening *new_christening(struct request *request, struct error *error)
{
    struct christening *christening = malloc(sizeof *christening);

    if (!christening) {
        (void)error_no_memory(error);
        return NULL;
    }
    *christening = (struct christening){.request = request};
    request->state = christening;
    request_hold(request);
    return christening;
}

bool method_array_name(struct request *request, struct error *error)
{
    static const char *const keys[] = {"name", "persist", "replace", NULL};
    const msgpack_object *options = request_param(request, 1);
    struct array *array = array_find(request->user, request_param(request, 0), error);
    struct christening *christening;

    if (!array || !value_map(options, "the options", keys, error) ||
        !(christening = new_christening(request, error)))
        return false;
    christening->array = array_hold(array);
    if (!parse_naming(christening, options, error)) {
        free_christening(christening);
        return false;
    }
    give_name(christening);
    return true;
}

/* Creating */

static bool has_data(const struct christening *christening)
{
    for (int i = 0; i < CSR_PARTS; i++)
        if (christening->parts[i].data)
            return true;
    return false;
}

static void fill(struct request *request)
{
    struct christening *christening = request->state;
    char *bytes = backing_bytes(christening->array->backing);

    for (int i = 0; i < CSR_PARTS; i++) {
        const struct view *place = &christening->sparse.parts[i];
        int64_t offset = place->offset * (int64_t)dtype_size(place->dtype);

        if (!christening->parts[i].data ||
            array_fill(&christening->parts[i], bytes + offset, &request->failure))
            continue;
        if (christening->is_sparse)
            error_format_context(&request->failure, "%s", csr_part_names[i]);
        return;
    }
}

static void on_filled(struct request *request)
{
    struct christening *christening = request->state;
    struct error *error = &request->failure;

    if (error->code != ERROR_NONE || !request_is_wanted(request, error) ||
        !array_list(christening->array, request->connection, error))
        conclude(christening, error);
    else
        give_name(christening);
}

static bool adopt_memfd(struct christening *christening, struct error *error)
{
    const struct view *view = &christening->view;
    bool is_writable;

    if (has_data(christening) || christening->map)
        return error_set(error, ERROR_BAD_ARGUMENT, "fd cannot be combined with data or map");

    struct array *array = sharing_import(christening->request, 0, view, &is_writable, error);
    if (!(christening->array = array))
        return false;
    if (array->is_listed || array->is_being_stored || array->kind != ARRAY_VOLATILE)
        return error_set(error, ERROR_EXISTS, "the memfd is already the home of %s",
                         array_title(array).text);
    array->view = array->settled = *view;
    array_touch(array, view);
    return true;
}

static bool make_home(struct christening *christening, struct error *error)
{
    const struct view *view = &christening->view;
    bool is_overwritten = has_data(christening) && !christening->is_sparse;
    struct array *array = christening->array =
        array_new(christening->request->user, view, view_bytes(view), error);

    return array &&
           array_allocate(array, is_overwritten ? BACKING_OUTPUT : BACKING_ZEROED, error) &&
           (!has_data(christening) || backing_map(array->backing, error));
}

static bool parse_dense(struct christening *christening, const msgpack_object *map,
                        struct error *error)
{
    static const char *const keys[] = {"dtype", "shape",   "order",   "data", "fd",
                                       "name",  "persist", "replace", "map",  NULL};
    struct array_spec *whole = christening->parts;

    *whole = (struct array_spec){.data = value_get(map, "data"), .map = map};
    if (!value_map(map, "an array", keys, error) || !array_parse_layout(map, &whole->view, error))
        return false;
    christening->view = whole->view;
    return !whole->data || array_check_data(whole, error);
}

static bool parse_sparse(struct christening *christening, const msgpack_object *map,
                         struct error *error)
{
    static const char *const keys[] = {"format", "shape",   "indptr",  "indices", "values", "fd",
                                       "name",   "persist", "replace", "map",     NULL};

    if (!value_map(map, "a sparse array", keys, error) ||
        !csr_parse_layout(map, &christening->sparse, christening->parts, error))
        return false;
    christening->is_sparse = true;
    christening->view = csr_whole(&christening->sparse);
    return true;
}

static bool prepare(struct christening *christening, const msgpack_object *map, struct error *error)
{
    bool has_fd = false;

    christening->is_new = true;
    if (!(csr_is_meant(map) ? parse_sparse : parse_dense)(christening, map, error) ||
        !option_flag(map, "fd", &has_fd, error) ||
        !option_flag(map, "map", &christening->map, error) ||
        !parse_naming(christening, map, error) ||
        !(has_fd ? adopt_memfd : make_home)(christening, error))
        return false;
    return array_set_sparse(christening->array,
                            christening->is_sparse ? &christening->sparse : NULL, error);
}

bool method_array_create(struct request *request, struct error *error)
{
    struct christening *christening = new_christening(request, error);

    if (!christening)
        return false;
    if (!prepare(christening, request_param(request, 0), error)) {
        free_christening(christening);
        return false;
    }
    if (has_data(christening))
        request_offload(request, view_bytes(&christening->view), fill, on_filled);
    else
        on_filled(request);
    return true;
}

/* The rest */

bool method_array_info(struct request *request, struct error *error)
{
    const msgpack_object *options = request_param(request, 1);
    struct array *array = array_find(request->user, request_param(request, 0), error);
    bool map = false;

    return array &&
           (!options || value_map(options, "the options", (const char *[]){"map", NULL}, error)) &&
           option_flag(options, "map", &map, error) && reply_info(request, array, map, error);
}

bool method_array_remove(struct request *request, struct error *error)
{
    struct array *array = array_find(request->user, request_param(request, 0), error);

    if (!array)
        return false;
    if (array->kind == ARRAY_PERSISTENT) {
        persistent_remove(request, array);
        return true;
    }
    array_unlist(array);
    request_finish(request, NULL);
    return true;
}

bool method_array_list(struct request *request, struct error *error)
{
    const struct array *first = request->user->arrays.by_id;
    msgpack_packer *packer = request_reply(request);

    (void)error;
    msgpack_pack_array(packer, HASH_CNT(by_id, first));
    for (const struct array *array = first; array; array = array->by_id.next)
        pack_info(array, false, packer);
    return true;
}
