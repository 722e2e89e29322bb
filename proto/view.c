#include "proto/view.h"

#include <inttypes.h>
#include <stdlib.h>

static bool check_shape(const struct view *view, struct error *error)
{
    int64_t bytes = (int64_t)dtype_size(view->dtype);

    for (int i = 0; i < view->rank; i++) {
        if (view->shape[i] < 0)
            return error_set(error, ERROR_BAD_SHAPE, "shape %s has a negative size",
                             view_shape_text(view).text);
        if (__builtin_mul_overflow(bytes, MAX(view->shape[i], 1), &bytes) ||
            bytes > LIMIT_ARRAY_BYTES)
            return error_set(error, ERROR_TOO_LARGE, "a %s %s array is past the limit of %s",
                             view_shape_text(view).text, dtype_name(view->dtype),
                             text_bytes(LIMIT_ARRAY_BYTES).text);
    }
    return true;
}

static bool check_rank(int rank, struct error *error)
{
    if (rank < 0 || rank > LIMIT_RANK)
        return error_set(error, ERROR_BAD_SHAPE, "an array has at most %d dimensions, not %d",
                         LIMIT_RANK, rank);
    return true;
}

/* The dimension that varies `nth` fastest in that order. */
static int nth_fastest(const struct view *view, enum array_order order, int nth)
{
    return order == ORDER_F ? nth : view->rank - 1 - nth;
}

bool view_dense(struct view *view, enum dtype dtype, int rank, const int64_t *shape,
                enum array_order order, struct error *error)
{
    struct view dense = {.dtype = dtype, .rank = rank};
    int64_t stride = 1;

    if (!check_rank(rank, error))
        return false;
    for (int i = 0; i < rank; i++)
        dense.shape[i] = shape[i];
    if (!check_shape(&dense, error))
        return false;
    for (int nth = 0; nth < rank; nth++) {
        int i = nth_fastest(&dense, order, nth);
        dense.strides[i] = stride;
        stride *= MAX(dense.shape[i], 1);
    }
    *view = dense;
    return true;
}

static bool within_limit(int64_t value)
{
    return value >= -LIMIT_ARRAY_BYTES && value <= LIMIT_ARRAY_BYTES;
}

bool view_check(const struct view *view, uint64_t bytes, struct error *error)
{
    int64_t available = (int64_t)(bytes / dtype_size(view->dtype));
    int64_t first = view->offset;
    int64_t last = view->offset;

    if (!check_rank(view->rank, error) || !check_shape(view, error))
        return false;
    if (view->offset < 0 || !within_limit(view->offset))
        return error_set(error, ERROR_BAD_SHAPE, "offset %" PRId64 " is out of range",
                         view->offset);
    for (int i = 0; i < view->rank; i++) {
        int64_t reach;
        if (!within_limit(view->strides[i]) ||
            __builtin_mul_overflow(view->strides[i], MAX(view->shape[i] - 1, 0), &reach) ||
            !within_limit(reach))
            return error_set(error, ERROR_BAD_SHAPE, "stride %" PRId64 " is out of range",
                             view->strides[i]);
        *(reach < 0 ? &first : &last) += reach;
    }
    if (view_count(view) > 0 && (first < 0 || last >= available))
        return error_set(error, ERROR_BAD_SHAPE,
                         "a %s view reaches element %" PRId64 " of an array of %" PRId64,
                         view_shape_text(view).text, first < 0 ? first : last, available);
    return true;
}

int64_t view_count(const struct view *view)
{
    int64_t count = 1;

    for (int i = 0; i < view->rank; i++)
        count *= view->shape[i];
    return count;
}

uint64_t view_bytes(const struct view *view)
{
    return (uint64_t)view_count(view) * dtype_size(view->dtype);
}

bool view_is_dense(const struct view *view, enum array_order order)
{
    int64_t stride = 1;

    if (view_count(view) == 0)
        return true;
    for (int nth = 0; nth < view->rank; nth++) {
        int i = nth_fastest(view, order, nth);
        if (view->shape[i] > 1 && view->strides[i] != stride)
            return false;
        stride *= view->shape[i];
    }
    return true;
}

bool view_is_writable(const struct view *view)
{
    if (view_count(view) == 0)
        return true;
    for (int i = 0; i < view->rank; i++) {
        int64_t stride = llabs(view->strides[i]);
        int64_t inner_reach = 0;

        for (int j = 0; j < view->rank; j++)
            if (j != i && llabs(view->strides[j]) <= stride)
                inner_reach += llabs(view->strides[j]) * (view->shape[j] - 1);
        if (view->shape[i] > 1 && stride <= inner_reach)
            return false;
    }
    return true;
}

bool view_equals(const struct view *a, const struct view *b)
{
    if (a->dtype != b->dtype || a->rank != b->rank || a->offset != b->offset)
        return false;
    for (int i = 0; i < a->rank; i++)
        if (a->shape[i] != b->shape[i] || (a->shape[i] > 1 && a->strides[i] != b->strides[i]))
            return false;
    return true;
}

struct view view_transposed(const struct view *view)
{
    struct view transposed = *view;

    for (int i = 0; i < view->rank; i++) {
        transposed.shape[i] = view->shape[view->rank - 1 - i];
        transposed.strides[i] = view->strides[view->rank - 1 - i];
    }
    return transposed;
}

struct view view_matrix(const struct view *batch)
{
    return (struct view){batch->dtype,
                         2,
                         batch->offset,
                         {batch->shape[1], batch->shape[2]},
                         {batch->strides[1], batch->strides[2]}};
}

struct view view_repeated(const struct view *matrix, int64_t count, int64_t stride)
{
    return (struct view){matrix->dtype,
                         3,
                         matrix->offset,
                         {count, matrix->shape[0], matrix->shape[1]},
                         {stride, matrix->strides[0], matrix->strides[1]}};
}

void view_narrow(struct view *view, int dimension, int64_t start, int64_t count)
{
    view->offset += start * view->strides[dimension];
    view->shape[dimension] = count;
}

struct phrase view_shape_text(const struct view *view)
{
    struct phrase phrase = {""};

    if (view->rank == 0)
        return (struct phrase){"scalar"};
    for (int i = 0; i < view->rank; i++)
        text_append(phrase.text, sizeof phrase.text, "%s%" PRId64, i ? "x" : "", view->shape[i]);
    return phrase;
}
