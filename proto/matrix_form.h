/* How a sparse matrix is to lie on a device. Plain data, which directors put in their briefs. */
#pragma once

#include "proto/dtype.h"

#include <stdint.h>

/* Rows and columns are numbered in 32 bits on a device, and the last number stands for none. */
#define LIMIT_SPARSE_SIZE ((int64_t)UINT32_MAX - 1)

/* In one form. It leaves room for padding; a larger matrix goes as ranges of rows. */
#define LIMIT_FORM_ENTRIES ((int64_t)INT32_MAX)

/* The most that a traversal may accumulate for each row. */
#define MATRIX_SUM_BYTES 64

/* The most work-groups of a traversal. */
#define MATRIX_GROUPS 8192

/* The entries that a form has for each of its hubs, at least. */
#define MATRIX_ENTRIES_FOR_A_HUB 256

enum matrix_format {
    FORMAT_AUTO,
    FORMAT_CSR,
    FORMAT_ELL, /* sliced */
    FORMAT_COO,
    FORMAT_DIAGONAL, /* only a value for each row, 0 where absent; it cannot be traversed */
};

enum matrix_partition { PARTITION_AUTO, PARTITION_ROWS, PARTITION_NONZEROS };

/* All zero but for `dtype` is the whole matrix, in the form that suits it and the device. */
struct matrix_form {
    enum dtype dtype; /* float32, float64, complex64 or complex128 */
    enum matrix_format format;
    enum matrix_partition partition;
    int group_items; /* a wish, or 0 */
    int most_groups; /* or 0 for MATRIX_GROUPS */
    bool is_transposed;
    bool holds_places; /* each value is a uint: the entry's number in the canonical matrix */
    bool has_hubs;     /* its kernel knows the columns that kernels/sparse/hubs.c renumbers */
    int64_t first_row, row_count; /* after transposing; a count of 0 takes the rest */
};
