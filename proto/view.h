/*
 * A view: which elements of some memory form an array.
 *
 * Element (i, j) lies at offset + i * strides[0] + j * strides[1], counted in elements. Strides may
 * be negative or zero. A view that passed view_check or came from view_dense cannot overflow.
 */
#pragma once

#include "proto/dtype.h"
#include "proto/text.h"

#include <stdint.h>

enum array_order { ORDER_C = 'C', ORDER_F = 'F' };

enum access { ACCESS_NONE = 0, ACCESS_READ = 1, ACCESS_WRITE = 2, ACCESS_UPDATE = 3 };

struct view {
    enum dtype dtype;
    int rank;
    int64_t offset;
    int64_t shape[LIMIT_RANK];
    int64_t strides[LIMIT_RANK];
};

/* A gapless view at offset 0. Fails on a bad rank, a negative size or too many bytes. */
bool view_dense(struct view *view, enum dtype dtype, int rank, const int64_t *shape,
                enum array_order order, struct error *error);

/* Checks a stranger's view: every element must lie within `bytes` of memory. */
bool view_check(const struct view *view, uint64_t bytes, struct error *error);

int64_t view_count(const struct view *view);

/* The bytes of its elements, gaps left out. */
uint64_t view_bytes(const struct view *view);

/* Whether the elements follow each other in that order without gaps, from any offset. */
bool view_is_dense(const struct view *view, enum array_order order);

/* Whether each stride steps over all the smaller ones, so that no two elements coincide. */
bool view_is_writable(const struct view *view);

/* Whether both name the same elements in the same arrangement. */
bool view_equals(const struct view *a, const struct view *b);

/* The view with its dimensions reversed. */
struct view view_transposed(const struct view *view);

/* The first matrix of a batch, which has rank 3. */
struct view view_matrix(const struct view *batch);

/* A batch of `count` such matrices, `stride` apart. */
struct view view_repeated(const struct view *matrix, int64_t count, int64_t stride);

/* Narrows one dimension to `count` entries from `start`. */
void view_narrow(struct view *view, int dimension, int64_t start, int64_t count);

/* "37x1031", or "scalar". */
struct phrase view_shape_text(const struct view *view);
