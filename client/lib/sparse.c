#include "client/lib/sparse.h"

#include "client/lib/shared.h"
#include "client/lib/views.h"
#include "proto/value.h"

bool sparse_parse_shape(const msgpack_object *descriptor, struct hcd_csr *matrix,
                        struct error *error)
{
    int64_t shape[LIMIT_RANK];
    int rank;

    if (!value_dimensions(value_get(descriptor, "shape"), "shape", shape, &rank, error))
        return false;
    if (rank != 2 || shape[0] < 0 || shape[1] < 0)
        return error_set(error, ERROR_BAD_SHAPE, "a sparse array's shape is two sizes from 0");
    *matrix = (struct hcd_csr){.rows = shape[0], .columns = shape[1]};
    return true;
}

bool sparse_parse_info(const msgpack_object *info, struct hcd_array *array, struct error *error)
{
    if (!(array->is_sparse = csr_is_meant(info)))
        return array_parse_layout(info, &array->whole, error);
    if (!csr_parse_layout(info, &array->csr, NULL, error))
        return false;
    array->whole = csr_whole(&array->csr);
    return true;
}

static void pack_part(msgpack_packer *packer, int part, enum hcd_dtype dtype, int64_t count)
{
    pack_map_field(packer, csr_part_names[part], 2);
    pack_text_field(packer, "dtype", hcd_dtype_name(dtype));
    pack_text(packer, "shape");
    pack_dimensions(packer, &count, 1);
}

struct hcd_array *hcd_sparse_create(struct hcd *hcd, enum hcd_dtype dtype, enum hcd_dtype index,
                                    int64_t rows, int64_t columns, int64_t entries,
                                    struct hcd_error *error)
{
    struct request request;
    struct error cause;
    msgpack_packer *packer = request_init(&request, "array.create", 1);

    msgpack_pack_map(packer, CSR_LAYOUT_FIELDS + 1);
    csr_pack_head(packer, rows, columns);
    pack_part(packer, 0, index, MIN(rows, LIMIT_ARRAY_BYTES) + 1);
    pack_part(packer, 1, index, entries);
    pack_part(packer, 2, dtype, entries);
    pack_bool_field(packer, "map", !connection_is_over_tcp(hcd));
    return status_handle(shared_obtain(hcd, &request, true, &cause), &cause, error);
}

static struct hcd_view view_part(const struct hcd_array *array, int part)
{
    const struct view *view = &array->csr.parts[part];

    return hcd_vector((enum hcd_dtype)view->dtype, view->shape[0],
                      array->memory + view->offset * (int64_t)dtype_size(view->dtype));
}

bool hcd_array_sparse(struct hcd_array *array, struct hcd_csr *matrix)
{
    if (!array || !array->is_sparse)
        return false;
    if (matrix)
        *matrix = (struct hcd_csr){array->csr.rows,     array->csr.columns,  view_part(array, 0),
                                   view_part(array, 1), view_part(array, 2), array};
    return true;
}
