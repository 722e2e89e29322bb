/* Copying runs of a client's vectors, of any type and stride. Each element is read once. */
#pragma once

#include "kernels/engine.h"

/* From a vector of integers. A uint64 past INT64_MAX comes out negative. */
void fetch_integers(int64_t *to, const struct host_operand *from, uint64_t first, size_t count);

/* Converts to one of the four floating types, which is complex if the vector is. */
void fetch_values(void *to, enum dtype dtype, const struct host_operand *from, uint64_t first,
                  uint64_t count);
