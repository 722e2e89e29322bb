#include "client/cli/item.h"

#include "client/cli/bar.h"
#include "client/cli/document.h"
#include "client/formats/array_file.h"
#include "client/formats/element.h"
#include "client/lib/views.h"
#include "proto/value.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define SHOWN_ENTRIES 6

void item_close(struct item *item)
{
    if (!item->is_borrowed) {
        held_close(&item->held);
        for (int part = 0; part < CSR_PARTS; part++)
            held_close(&item->parts[part]);
    }
    *item = (struct item){0};
}

enum dtype item_dtype(const struct item *item)
{
    return item->is_sparse ? sparse_dtype(&item->sparse) : item->held.view.dtype;
}

uint64_t item_bytes(const struct item *item)
{
    uint64_t bytes = item->is_sparse ? 0 : view_bytes(&item->held.view);

    for (int part = 0; item->is_sparse && part < CSR_PARTS; part++)
        bytes += view_bytes(&item->sparse.csr.parts[part]);
    return bytes;
}

static void view_part(struct item *item, int part, const struct held *held)
{
    item->sparse.csr.parts[part] = held->view;
    item->sparse.memory[part] = held->memory;
}

static void view_csr(struct item *item, const struct hcd_csr *matrix)
{
    const struct hcd_view *views[CSR_PARTS] = {&matrix->indptr, &matrix->indices, &matrix->values};

    item->is_sparse = true;
    item->sparse.csr = (struct csr){.rows = matrix->rows, .columns = matrix->columns};
    for (int part = 0; part < CSR_PARTS; part++) {
        struct held held = held_borrow(views[part]);

        view_part(item, part, &held);
    }
}

/* Gives an item's parts their memory, one after another. */
struct filling {
    struct item *item;
    struct client *client;
    enum place place;
    int count;
    struct file_bar bar;
};

static bool allocate_part(void *context, const struct view *view, void **memory,
                          struct error *error)
{
    struct filling *filling = context;
    struct held *part = &filling->item->parts[filling->count++];
    bool allocated = held_allocate(part, filling->client, view, filling->place, error);

    *memory = part->memory;
    return allocated;
}

static void show_reading(void *context, uint64_t done, uint64_t total)
{
    bar_report(&((struct filling *)context)->bar, done, total);
}

/* Forms */

/* A few entries may stand for more zeros than any memory holds. */
static bool scatter(struct held *dense, struct client *client, const struct sparse *sparse,
                    enum place place, struct error *error)
{
    const int64_t shape[] = {sparse->csr.rows, sparse->csr.columns};
    uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    struct view view;

    if (!view_dense(&view, sparse_dtype(sparse), 2, shape, ORDER_C, error))
        return false;
    if (view_bytes(&view) > memory / 2)
        return error_set(error, ERROR_TOO_LARGE,
                         "the %s sparse matrix would take %s as a dense one; .mtx keeps it sparse",
                         view_shape_text(&view).text, text_bytes(view_bytes(&view)).text);
    return sparse_check(sparse, error) && held_allocate(dense, client, &view, place, error) &&
           sparse_scatter(sparse, dense->memory, error);
}

static bool reform(struct item *item, struct client *client, struct item_request request,
                   struct error *error)
{
    struct item other = {.is_sparse = !item->is_sparse};
    struct filling filling = {.item = &other, .client = client, .place = request.place};
    struct hcd_lease *lease;

    if (request.form != (item->is_sparse ? WANT_DENSE : WANT_SPARSE))
        return true;
    if (!item->is_sparse && item->held.view.rank != 2)
        return error_set(error, ERROR_BAD_SHAPE, "a matrix is needed, not the shape %s",
                         view_shape_text(&item->held.view).text);

    bool is_made =
        held_lock(&item->held, &lease, error) &&
        (item->is_sparse ? scatter(&other.held, client, &item->sparse, request.place, error)
                         : sparse_gather(&other.sparse, &item->held.view, item->held.memory,
                                         allocate_part, &filling, error));
    hcd_release(lease, NULL);
    item_close(item);
    *item = other;
    return is_made;
}

bool item_convert(struct item *item, struct client *client, enum dtype dtype, enum place place,
                  struct error *error)
{
    if (!item->is_sparse)
        return held_convert(&item->held, client, dtype, place, error);

    bool converted = held_convert(&item->parts[SPARSE_VALUES], client, dtype, place, error);
    view_part(item, SPARSE_VALUES, &item->parts[SPARSE_VALUES]);
    return converted;
}

static void take_array(struct item *item, struct hcd_array *array)
{
    struct hcd_view view = hcd_array_view(array);
    struct hcd_csr matrix;

    *item = (struct item){.held = held_borrow(&view)};
    if (hcd_array_sparse(array, &matrix))
        view_csr(item, &matrix);
}

bool item_share(struct item *item, struct client *client, struct error *error)
{
    const struct csr *csr = &item->sparse.csr;
    enum dtype index = csr->parts[SPARSE_INDPTR].dtype == csr->parts[SPARSE_INDICES].dtype
                           ? csr->parts[SPARSE_INDPTR].dtype
                           : DTYPE_INT64;
    struct hcd_error cause;
    struct item shared;

    if (!client_connect(client, error))
        return false;

    struct hcd_array *array =
        hcd_sparse_create(client->hcd, (enum hcd_dtype)item_dtype(item), (enum hcd_dtype)index,
                          csr->rows, csr->columns, csr->parts[SPARSE_VALUES].shape[0], &cause);
    if (!array)
        return client_failed(&cause, error);
    take_array(&shared, array);
    shared.held.is_named = false;

    bool is_copied = true;
    for (int part = 0; is_copied && part < CSR_PARTS; part++)
        is_copied = element_convert(&csr->parts[part], item->sparse.memory[part],
                                    shared.sparse.csr.parts[part].dtype, ORDER_C,
                                    shared.sparse.memory[part], error);
    item_close(item);
    *item = shared;
    return is_copied;
}

/* Loading */

static bool is_self_contained(const msgpack_object *descriptor)
{
    for (int part = 0; part < CSR_PARTS; part++)
        if (value_get(value_get(descriptor, csr_part_names[part]), "file"))
            return false;
    return !value_get(descriptor, "file");
}

static bool read_document(struct item *item, struct client *client, const char *path,
                          struct item_request request, struct error *error)
{
    msgpack_zone *zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE);
    msgpack_object value;
    bool was_read = zone ? document_read(path, zone, &value, error) : error_no_memory(error);

    if (was_read && !is_self_contained(&value))
        was_read = error_set(error, ERROR_BAD_FILE, "%s: it must hold its own data", path);
    was_read = was_read && (item_load(item, client, &value, request, error) ||
                            error_context(error, "%s", path));
    msgpack_zone_free(zone);
    return was_read;
}

bool item_read(struct item *item, struct client *client, const char *path,
               struct item_request request, struct error *error)
{
    struct filling filling = {item, client, request.place, 0, {bar_begin(), path}};
    struct array_request file = {.allocate = allocate_part,
                                 .progress = show_reading,
                                 .context = &filling,
                                 .dtype = request.text_dtype,
                                 .sparse = request.form == WANT_DENSE ? NULL : &item->sparse};
    struct view view;

    if (document_has_extension(path))
        return read_document(item, client, path, request, error);

    bool was_read =
        array_file_read(strcmp(path, "-") == 0 ? "/dev/stdin" : path, &file, &view, error);
    bar_clear(&filling.bar.bar);
    if (!was_read)
        return false;
    if (!(item->is_sparse = view.rank == ARRAY_FILE_SPARSE)) {
        item->held = item->parts[0];
        item->parts[0] = (struct held){0};
    }
    return reform(item, client, request, error) || error_context(error, "%s", path);
}

bool item_open(struct item *item, struct client *client, const char *name, struct error *error)
{
    struct hcd_error cause;

    if (!client_connect(client, error))
        return false;

    struct hcd_array *array = hcd_array_open(client->hcd, name + (name[0] == '@'), &cause);
    if (array)
        take_array(item, array);
    return array || client_failed(&cause, error);
}

static bool open_ref(struct item *item, struct client *client, const struct array_spec *spec,
                     struct error *error)
{
    char name[LIMIT_NAME_BYTES + 2] = "@";

    if (spec->data->type == MSGPACK_OBJECT_POSITIVE_INTEGER)
        text_append(name, sizeof name, "%" PRIu64, spec->data->via.u64);
    else if (!value_text(spec->data, "the name", name + 1, sizeof name - 1, error))
        return false;
    if (!item_open(item, client, name, error))
        return false;
    if (item->is_sparse)
        return (!value_get(spec->map, "offset") && !value_get(spec->map, "strides")) ||
               error_set(error, ERROR_BAD_ARGUMENT, "%s is sparse, and so has no views", name);

    struct view whole = item->held.view;
    return array_ref_view(spec, &whole, view_bytes(&whole), &item->held.view, error);
}

bool item_path(const msgpack_object *descriptor, char *path, struct error *error)
{
    const msgpack_object *file = value_get(descriptor, "file");

    if (!value_map(descriptor, "a file", (const char *[]){"file", NULL}, error))
        return false;
    if (!file || file->type != MSGPACK_OBJECT_STR)
        return error_set(error, ERROR_BAD_ARGUMENT, "file must be a path, not %s",
                         value_type_name(file));

    msgpack_object_str name = file->via.str;
    if (name.size == 0 || memchr(name.ptr, '\0', name.size))
        return error_set(error, ERROR_BAD_FILE, "a file's name is empty or has a zero byte");
    if (snprintf(path, PATH_MAX, "%.*s", (int)name.size, name.ptr) >= PATH_MAX)
        return error_set(error, ERROR_BAD_FILE, "a file's path is too long: %s", path);
    return true;
}

static bool load_spec(struct item *item, struct client *client, const struct array_spec *spec,
                      struct item_request request, struct error *error)
{
    char path[PATH_MAX];

    if (spec->form == ARRAY_FD)
        return error_set(error, ERROR_BAD_ARGUMENT, "a document cannot carry a descriptor");
    if (spec->form == ARRAY_FILE)
        return item_path(spec->map, path, error) && item_read(item, client, path, request, error);
    if (spec->form == ARRAY_REF)
        return open_ref(item, client, spec, error) && reform(item, client, request, error);
    return held_allocate(&item->held, client, &spec->view, request.place, error) &&
           array_fill(spec, item->held.memory, error) && reform(item, client, request, error);
}

static bool load_part(struct item *item, int part, struct client *client,
                      const struct array_spec *spec, struct item_request request,
                      struct error *error)
{
    const enum dtype index = DTYPE_INT64;
    struct held *held = &item->parts[part];
    struct item dense = {0};

    request.form = WANT_DENSE;
    request.text_dtype = part == SPARSE_VALUES ? request.text_dtype : &index;

    bool loaded = load_spec(&dense, client, spec, request, error);
    *held = dense.held;
    dense.held = (struct held){0};
    item_close(&dense);
    held_flatten(held);

    /* One lease then covers all that others may change. */
    if (loaded && held->is_named)
        loaded = held_convert(held, client, held->view.dtype, request.place, error);
    view_part(item, part, held);
    return loaded || error_context(error, "%s", csr_part_names[part]);
}

bool item_load(struct item *item, struct client *client, const msgpack_object *descriptor,
               struct item_request request, struct error *error)
{
    struct array_spec spec;
    struct csr_spec csr;

    if (!csr_is_meant(descriptor))
        return array_parse(descriptor, &spec, error) &&
               load_spec(item, client, &spec, request, error);
    if (!csr_parse(descriptor, &csr, error))
        return false;
    item->is_sparse = true;
    item->sparse.csr = (struct csr){.rows = csr.rows, .columns = csr.columns};
    for (int part = 0; part < CSR_PARTS; part++)
        if (!load_part(item, part, client, &csr.parts[part], request, error))
            return false;
    return csr_check(&item->sparse.csr, error) && reform(item, client, request, error);
}

bool item_borrow(struct item *item, struct hcd_result *result, const char *name,
                 struct error *error)
{
    bool is_sparse = hcd_result_kind(result, name) == HCD_SPARSE;
    struct hcd_error cause;
    struct hcd_csr matrix;
    struct hcd_view view;

    *item = (struct item){.is_borrowed = true};
    if (is_sparse ? hcd_result_sparse(result, name, &matrix, &cause)
                  : hcd_result_output(result, name, &view, &cause))
        return client_failed(&cause, error);
    if (is_sparse)
        view_csr(item, &matrix);
    else
        item->held = held_borrow(&view);
    return true;
}

/* Passing it on */

void item_add(const struct item *item, struct hcd_job *job, const char *name)
{
    const struct held *parts = item->parts;

    if (!item->is_sparse || item->held.array)
        hcd_job_input(job, name, held_export(&item->held));
    else
        hcd_job_sparse(job, name,
                       &(struct hcd_csr){item->sparse.csr.rows, item->sparse.csr.columns,
                                         held_export(&parts[SPARSE_INDPTR]),
                                         held_export(&parts[SPARSE_INDICES]),
                                         held_export(&parts[SPARSE_VALUES]), NULL});
}

bool item_pack(const struct item *item, bool with_data, msgpack_packer *packer, struct error *error)
{
    const struct sparse *sparse = &item->sparse;

    if (!item->is_sparse && with_data)
        return view_pack_inline(&item->held.view, item->held.memory, packer, error);
    if (!item->is_sparse) {
        msgpack_pack_map(packer, 2);
        pack_text_field(packer, "dtype", dtype_name(item_dtype(item)));
        pack_text(packer, "shape");
        pack_dimensions(packer, item->held.view.shape, item->held.view.rank);
        return true;
    }
    msgpack_pack_map(packer, CSR_HEAD_FIELDS + (with_data ? CSR_PARTS : 1));
    csr_pack_head(packer, sparse->csr.rows, sparse->csr.columns);
    if (!with_data)
        pack_text_field(packer, "dtype", dtype_name(item_dtype(item)));
    for (int part = 0; with_data && part < CSR_PARTS; part++) {
        pack_text(packer, csr_part_names[part]);
        if (!view_pack_inline(&sparse->csr.parts[part], sparse->memory[part], packer, error))
            return false;
    }
    return true;
}

bool item_write(const struct item *item, const char *path, struct error *error)
{
    struct file_bar bar = {bar_begin(), path};
    const struct progress progress = {bar_report, &bar};
    struct held dense = {0};
    bool written;

    if (!item->is_sparse)
        written = array_file_write(path, &item->held.view, item->held.memory, &progress, error);
    else if (array_file_holds_sparse(path))
        written = sparse_check(&item->sparse, error) &&
                  array_file_write_sparse(path, &item->sparse, &progress, error);
    else
        written = scatter(&dense, NULL, &item->sparse, PLACE_PLAIN, error) &&
                  array_file_write(path, &dense.view, dense.memory, &progress, error);
    held_close(&dense);
    bar_clear(&bar.bar);
    return written;
}

bool item_print(const struct item *item, const char *name, struct error *error)
{
    const struct sparse *sparse = &item->sparse;

    if (!item->is_sparse) {
        held_print(&item->held, name);
        return true;
    }
    if (!sparse_check(sparse, error))
        return false;

    int64_t entries = sparse_row_start(sparse, sparse->csr.rows), row = 0;
    printf("%s: sparse %s %" PRId64 "x%" PRId64 ", %" PRId64 " entr%s\n", name,
           dtype_name(item_dtype(item)), sparse->csr.rows, sparse->csr.columns, entries,
           entries == 1 ? "y" : "ies");
    for (int64_t at = 0; at < MIN(entries, SHOWN_ENTRIES); at++) {
        while (at >= sparse_row_start(sparse, row + 1))
            row++;
        printf("  [%" PRId64 ", %" PRId64 "]  %s\n", row, sparse_index(sparse, SPARSE_INDICES, at),
               element_text(item_dtype(item), sparse_values(sparse), at).text);
    }
    if (entries > SHOWN_ENTRIES)
        puts("  ...");
    return true;
}
