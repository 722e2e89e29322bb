#include "client/lib/sparse.h"

#include "proto/array.h"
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
    matrix->rows = shape[0];
    matrix->columns = shape[1];
    return true;
}

bool sparse_parse_whole(const msgpack_object *info, struct view *whole, struct error *error)
{
    int64_t bytes;

    if (!value_get(info, "format"))
        return array_parse_layout(info, whole, error);
    return value_int(value_get(info, "bytes"), "bytes", &bytes, error) &&
           view_dense(whole, DTYPE_UINT8, 1, &bytes, ORDER_C, error);
}
