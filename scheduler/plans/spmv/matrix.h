/* What directors need of sparse matrices: checking their operands, and the room that they take. */
#pragma once

#include "proto/matrix_form.h"
#include "proto/procedure.h"

/*
 * Checks all that shows without reading the three operands from `first`: ranks, types and sizes
 * that must agree. Marks them as shelved. `name` is for messages.
 */
bool matrix_operands_check(struct procedure *procedure, int first, const char *name,
                           struct error *error);

/*
 * No matrix with that many rows and entries takes more device memory in that form, and no one
 * buffer of it more than `*largest_bytes`, which may be NULL.
 */
uint64_t matrix_demand(const struct matrix_form *form, int64_t rows, int64_t entries,
                       uint64_t *largest_bytes);
