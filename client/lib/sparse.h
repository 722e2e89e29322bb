/* Sparse matrices in the daemon. */
#pragma once

#include "client/lib/status.h"

/* Reads the "shape" of a sparse array's descriptor. */
bool sparse_parse_shape(const msgpack_object *descriptor, struct hcd_csr *matrix,
                        struct error *error);

/* Reads what the daemon tells of an array's layout, dense or sparse, into its handle. */
bool sparse_parse_info(const msgpack_object *info, struct hcd_array *array, struct error *error);
