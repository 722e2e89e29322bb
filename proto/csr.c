#include "proto/csr.h"

#include "proto/value.h"

#include <inttypes.h>

#define PART_ALIGNMENT 256

enum { INDPTR, INDICES, VALUES };

const char *const csr_part_names[CSR_PARTS] = {"indptr", "indices", "values"};

bool csr_is_meant(const msgpack_object *value)
{
    return value_get(value, "format") && !value_get(value, "ref");
}

static bool parse_head(const msgpack_object *map, int64_t *rows, int64_t *columns,
                       struct error *error)
{
    int64_t shape[LIMIT_RANK];
    int format, rank;

    if (!value_choice(value_get(map, "format"), "format", (const char *[]){"csr", NULL}, &format,
                      error) ||
        !value_dimensions(value_get(map, "shape"), "shape", shape, &rank, error))
        return false;
    if (rank != 2)
        return error_set(error, ERROR_BAD_SHAPE, "a sparse matrix has 2 dimensions, not %d", rank);
    for (int i = 0; i < rank; i++)
        if (shape[i] < 0 || shape[i] > LIMIT_ARRAY_BYTES)
            return error_set(error, ERROR_BAD_SHAPE, "a sparse matrix cannot have %" PRId64 " %s",
                             shape[i], i == 0 ? "rows" : "columns");
    *rows = shape[0];
    *columns = shape[1];
    return true;
}

static bool parse_part(const msgpack_object *value, int part, struct array_spec *spec,
                       struct error *error)
{
    if (!array_parse(value, spec, error))
        return false;
    if (part != VALUES && value->type == MSGPACK_OBJECT_ARRAY)
        spec->view.dtype = DTYPE_INT64;
    return true;
}

bool csr_parse(const msgpack_object *map, struct csr_spec *spec, struct error *error)
{
    static const char *const keys[] = {"format", "shape", "indptr", "indices", "values", NULL};

    if (!parse_head(map, &spec->rows, &spec->columns, error) ||
        !value_map(map, "a sparse matrix", keys, error))
        return false;
    for (int i = 0; i < CSR_PARTS; i++)
        if (!parse_part(value_get(map, csr_part_names[i]), i, &spec->parts[i], error))
            return error_context(error, "%s", csr_part_names[i]);
    return true;
}

static bool check_part(const struct view *view, int part, struct error *error)
{
    const char *name = csr_part_names[part];

    if (view->rank != 1)
        return error_set(error, ERROR_BAD_SHAPE, "%s must be a vector, but its shape is %s", name,
                         view_shape_text(view).text);
    if (!view_is_dense(view, ORDER_C))
        return error_set(error, ERROR_BAD_SHAPE, "%s must have a stride of 1, not %" PRId64, name,
                         view->strides[0]);
    if (part != VALUES && view->dtype != DTYPE_INT32 && view->dtype != DTYPE_INT64)
        return error_set(error, ERROR_BAD_TYPE, "%s must be int32 or int64, not %s", name,
                         dtype_name(view->dtype));
    return true;
}

bool csr_check(const struct csr *csr, struct error *error)
{
    const struct view *parts = csr->parts;

    for (int i = 0; i < CSR_PARTS; i++)
        if (!check_part(&parts[i], i, error))
            return false;
    if (parts[INDPTR].shape[0] != csr->rows + 1)
        return error_set(error, ERROR_BAD_SHAPE,
                         "indptr has %" PRId64 " elements, but %" PRId64 " rows need %" PRId64,
                         parts[INDPTR].shape[0], csr->rows, csr->rows + 1);
    if (parts[INDICES].shape[0] != parts[VALUES].shape[0])
        return error_set(error, ERROR_BAD_SHAPE,
                         "indices has %" PRId64 " elements, but values has %" PRId64,
                         parts[INDICES].shape[0], parts[VALUES].shape[0]);
    return true;
}

/* As one array */

static int64_t byte_offset(const struct view *part)
{
    return part->offset * (int64_t)dtype_size(part->dtype);
}

bool csr_lay_out(struct csr *csr, struct error *error)
{
    uint64_t end = 0;

    if (!csr_check(csr, error))
        return false;
    for (struct view *part = csr->parts; part < csr->parts + CSR_PARTS; part++) {
        uint64_t start = (end + PART_ALIGNMENT - 1) / PART_ALIGNMENT * PART_ALIGNMENT;

        part->offset = (int64_t)(start / dtype_size(part->dtype));
        end = start + view_bytes(part);
    }
    if (end > LIMIT_ARRAY_BYTES)
        return error_set(error, ERROR_TOO_LARGE, "a sparse matrix of %s is past the limit of %s",
                         text_bytes(end).text, text_bytes(LIMIT_ARRAY_BYTES).text);
    return true;
}

struct view csr_whole(const struct csr *csr)
{
    const struct view *last = &csr->parts[VALUES];

    return (struct view){DTYPE_UINT8, 1, 0, {byte_offset(last) + (int64_t)view_bytes(last)}, {1}};
}

static bool parse_part_layout(const msgpack_object *value, int part, struct array_spec *spec,
                              struct error *error)
{
    static const char *const keys[] = {"dtype", "shape", "order", "data", "byte_offset", NULL};

    if (value && value->type == MSGPACK_OBJECT_ARRAY)
        return parse_part(value, part, spec, error);
    *spec = (struct array_spec){.data = value_get(value, "data"), .map = value};
    return value_map(value, "a part", keys, error) &&
           array_parse_layout(value, &spec->view, error) &&
           (!spec->data || array_check_data(spec, error));
}

bool csr_parse_layout(const msgpack_object *map, struct csr *csr, struct array_spec *parts,
                      struct error *error)
{
    if (!parse_head(map, &csr->rows, &csr->columns, error))
        return false;
    for (int i = 0; i < CSR_PARTS; i++) {
        struct array_spec part;

        if (!parse_part_layout(value_get(map, csr_part_names[i]), i, &part, error))
            return error_context(error, "%s", csr_part_names[i]);
        csr->parts[i] = part.view;
        if (parts)
            parts[i] = part;
    }
    return csr_lay_out(csr, error);
}

void csr_pack_head(msgpack_packer *packer, int64_t rows, int64_t columns)
{
    pack_text_field(packer, "format", "csr");
    pack_text(packer, "shape");
    pack_dimensions(packer, (int64_t[]){rows, columns}, 2);
}

void csr_pack_layout(msgpack_packer *packer, const struct csr *csr)
{
    csr_pack_head(packer, csr->rows, csr->columns);
    for (int i = 0; i < CSR_PARTS; i++) {
        const struct view *part = &csr->parts[i];

        pack_map_field(packer, csr_part_names[i], 3);
        pack_text_field(packer, "dtype", dtype_name(part->dtype));
        pack_text(packer, "shape");
        pack_dimensions(packer, part->shape, part->rank);
        pack_int_field(packer, "byte_offset", byte_offset(part));
    }
}
