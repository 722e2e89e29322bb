/* Sparse matrices in the daemon. */
#pragma once

#include "client/lib/status.h"
#include "proto/view.h"

/* Reads the "shape" of a sparse array's descriptor. */
bool sparse_parse_shape(const msgpack_object *descriptor, struct hcd_csr *matrix,
                        struct error *error);

/* The whole of an array, from the daemon's description. A sparse one is a vector of bytes. */
bool sparse_parse_whole(const msgpack_object *info, struct view *whole, struct error *error);
