/* A sparse matrix in memory, and its passage to and from a dense one. */
#pragma once

#include "proto/csr.h"

enum { SPARSE_INDPTR, SPARSE_INDICES, SPARSE_VALUES };

/* Each part is a vector without gaps, and a view of its own memory. */
struct sparse {
    struct csr csr;
    void *memory[CSR_PARTS];
};

/* Gives zeroed memory for a dense view, which stays the caller's; or refuses. */
typedef bool array_allocator(void *context, const struct view *view, void **memory,
                             struct error *error);

/* Asks for the parts in their order. The indices are int32 where that holds them. */
bool sparse_allocate(struct sparse *sparse, int64_t rows, int64_t columns, int64_t entries,
                     enum dtype dtype, array_allocator *allocate, void *context,
                     struct error *error);

/* Whether the indices make sense. What follows relies on that. */
bool sparse_check(const struct sparse *sparse, struct error *error);

/* Adds the entries to zeros, in C order and of the values' type. */
bool sparse_scatter(const struct sparse *sparse, void *dense, struct error *error);

/* The elements of a matrix that are not zero. */
bool sparse_gather(struct sparse *sparse, const struct view *matrix, const void *memory,
                   array_allocator *allocate, void *context, struct error *error);

static inline int64_t sparse_index(const struct sparse *sparse, int part, int64_t at)
{
    const struct view *view = &sparse->csr.parts[part];

    return view->dtype == DTYPE_INT32 ? ((const int32_t *)sparse->memory[part])[view->offset + at]
                                      : ((const int64_t *)sparse->memory[part])[view->offset + at];
}

static inline void sparse_set_index(struct sparse *sparse, int part, int64_t at, int64_t index)
{
    if (sparse->csr.parts[part].dtype == DTYPE_INT32)
        ((int32_t *)sparse->memory[part])[at] = (int32_t)index;
    else
        ((int64_t *)sparse->memory[part])[at] = index;
}

static inline int64_t sparse_row_start(const struct sparse *sparse, int64_t row)
{
    return sparse_index(sparse, SPARSE_INDPTR, row);
}

static inline enum dtype sparse_dtype(const struct sparse *sparse)
{
    return sparse->csr.parts[SPARSE_VALUES].dtype;
}

/* The first of the values, which are counted from there. */
static inline void *sparse_values(const struct sparse *sparse)
{
    const struct view *view = &sparse->csr.parts[SPARSE_VALUES];

    return view->offset ? (char *)sparse->memory[SPARSE_VALUES] +
                              view->offset * (int64_t)dtype_size(view->dtype)
                        : sparse->memory[SPARSE_VALUES];
}
