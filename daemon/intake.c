#include "daemon/intake.h"

#include "daemon/server.h"
#include "daemon/sharing.h"
#include "daemon/user.h"
#include "proto/value.h"

struct binder {
    struct request *request;
    size_t fd_count; /* of the message's descriptors that are taken */
};

static bool bind_inline(struct job_operand *operand, const struct array_spec *spec,
                        struct user *user, struct error *error)
{
    operand->view = spec->view;
    operand->data = spec->data;
    operand->array = array_new(user, &spec->view, view_bytes(&spec->view), error);
    return operand->array;
}

static bool bind_ref(struct job_operand *operand, const struct array_spec *spec,
                     struct array *array, struct error *error)
{
    operand->array = array_hold(array);
    operand->origin = spec->data->type == MSGPACK_OBJECT_STR ? ORIGIN_NAME : ORIGIN_ID;
    operand->descriptor = spec->map;
    return option_flag(spec->map, "copy", &operand->is_copy, error);
}

static bool bind_dense_ref(struct job_operand *operand, const struct array_spec *spec,
                           struct user *user, struct error *error)
{
    struct array *array = array_find(user, spec->data, error);

    if (!array)
        return false;
    if (array->sparse || value_get(spec->map, "format"))
        return error_set(error, ERROR_BAD_TYPE, "%s is %s", array_title(array).text,
                         array->sparse ? "sparse, and so cannot be a part" : "not sparse");
    return bind_ref(operand, spec, array, error) &&
           array_ref_view(spec, &array->view, view_bytes(&array->view), &operand->view, error);
}

static bool bind_fd(struct job_operand *operand, const struct array_spec *spec,
                    struct binder *binder, struct error *error)
{
    bool is_writable = false;

    operand->origin = ORIGIN_FD;
    operand->view = spec->view;
    operand->array =
        sharing_import(binder->request, binder->fd_count++, &spec->view, &is_writable, error);
    operand->is_read_only = !is_writable;
    return operand->array;
}

static bool bind_dense(struct job_operand *operand, const struct array_spec *spec,
                       struct binder *binder, struct error *error)
{
    operand->descriptor = spec->map;
    if (spec->form == ARRAY_INLINE)
        return bind_inline(operand, spec, binder->request->user, error);
    if (spec->form == ARRAY_REF)
        return bind_dense_ref(operand, spec, binder->request->user, error);
    if (spec->form == ARRAY_FD)
        return bind_fd(operand, spec, binder, error);
    return error_set(error, ERROR_BAD_ARGUMENT,
                     "the daemon opens no file for a client; hc-submit reads {\"file\"} arrays");
}

static bool bind_parts(struct given *given, const msgpack_object *map, struct binder *binder,
                       struct error *error)
{
    struct csr_spec spec;

    if (!csr_parse(map, &spec, error))
        return false;
    given->is_sparse = true;
    given->rows = spec.rows;
    given->columns = spec.columns;

    /* In the order of the map, which is that of the descriptors. */
    for (uint32_t entry = 0; entry < map->via.map.size; entry++)
        for (int i = 0; i < CSR_PARTS; i++)
            if (spec.parts[i].map == &map->via.map.ptr[entry].val &&
                !bind_dense(&given->parts[i], &spec.parts[i], binder, error))
                return error_context(error, "%s", csr_part_names[i]);
    return true;
}

static bool is_whole_matrix(const msgpack_object *ref, const struct csr *csr)
{
    const msgpack_object *stated = value_get(ref, "shape");
    int64_t shape[LIMIT_RANK];
    struct error ignored;
    int rank;

    return !value_get(ref, "offset") && !value_get(ref, "strides") &&
           (!stated || (value_dimensions(stated, "shape", shape, &rank, &ignored) && rank == 2 &&
                        shape[0] == csr->rows && shape[1] == csr->columns));
}

static bool bind_sparse_ref(struct given *given, const struct array_spec *spec, struct array *array,
                            struct error *error)
{
    if (!is_whole_matrix(spec->map, array->sparse))
        return error_set(error, ERROR_BAD_SHAPE, "%s is sparse, and so has no views",
                         array_title(array).text);
    given->is_sparse = true;
    given->rows = array->sparse->rows;
    given->columns = array->sparse->columns;
    for (int i = 0; i < CSR_PARTS; i++) {
        given->parts[i].view = array->sparse->parts[i];
        if (!bind_ref(&given->parts[i], spec, array, error))
            return false;
    }
    return true;
}

static bool bind_given(void *context, const msgpack_object *descriptor, struct given *given,
                       struct error *error)
{
    struct binder *binder = context;
    struct array *named = NULL;
    struct array_spec spec;

    if (csr_is_meant(descriptor))
        return bind_parts(given, descriptor, binder, error);
    if (!array_parse(descriptor, &spec, error) ||
        (spec.form == ARRAY_REF && !(named = array_find(binder->request->user, spec.data, error))))
        return false;
    return named && named->sparse ? bind_sparse_ref(given, &spec, named, error)
                                  : bind_dense(&given->parts[0], &spec, binder, error);
}

bool intake_read(struct draft *draft, struct request *request, struct error *error)
{
    struct binder binder = {.request = request};

    request_hold(request);
    return draft_read(draft, request_param(request, 0), request->user, bind_given, &binder, error);
}

static bool blame(const struct job_operand *operand, struct error *error)
{
    if (operand->part != CSR_NONE)
        error_format_context(error, "%s", csr_part_names[operand->part - CSR_INDPTR]);
    return error_context(error, "%s", operand->name);
}

static void fill(struct request *request)
{
    const struct draft *draft = request->state;

    operands_for_each (operand, &draft->operands) {
        const struct array_spec spec = {.view = operand->view, .data = operand->data};

        if (operand->data &&
            !array_fill(&spec, backing_bytes(operand->array->backing), &request->failure)) {
            blame(operand, &request->failure);
            return;
        }
    }
}

bool intake_fill(struct request *request, request_step *filled, struct error *error)
{
    const struct draft *draft = request->state;
    uint64_t bytes = 0;

    operands_for_each (operand, &draft->operands) {
        if (!operand->data)
            continue;
        if (!operands_house(&draft->operands, operand, error) ||
            !backing_map(operand->array->backing, error))
            return blame(operand, error);
        bytes += operand->array->backing->size;
    }
    request_offload(request, bytes, fill, filled);
    return true;
}

void intake_refuse(const struct draft *draft, struct request *request, const struct error *error)
{
    char *log = draft_log(draft);

    request_fail_with_log(request, error, log);
    free(log);
}
