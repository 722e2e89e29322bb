/* Clients' arrays on their way to the device: dense, in C order, and of the program's type. */
#pragma once

#include "kernels/engine.h"

/* The first element, if the view needs no packing; or else NULL. */
const char *elements_in_place(const char *bytes, const struct view *view, enum dtype dtype);

/* Fails on a number that an integer type cannot hold. See engine_upload_ahead for `is_ahead`. */
bool elements_upload(struct engine_call *call, cl_mem to, uint64_t offset, const char *bytes,
                     const struct view *view, enum dtype dtype, bool is_ahead, struct error *error);

static inline char *visited_start(const struct host_operand *visit)
{
    return visit->bytes + visit->view.offset * (int64_t)dtype_size(visit->view.dtype);
}
