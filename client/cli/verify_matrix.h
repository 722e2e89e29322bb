/* Any operand as a matrix of wide numbers: a vector is a column, and a scalar one element. */
#pragma once

#include "proto/form.h"
#include "proto/half.h"
#include "proto/macros.h"

#include <math.h>

struct number {
    long double re, im;
};

struct matrix {
    struct form form;
    struct layout layout;
    enum dtype dtype;
    const char *memory;
    bool is_conjugated;

    /* For naming an element as the user sees it. */
    const char *name;
    int rank;
    bool is_transposed;
};

/* `form` may be NULL for a general one. Of a batch, this is the first matrix. */
struct matrix matrix_of(const struct view *view, const struct form *form, const char *memory);

/* All its elements are `*value`. */
struct matrix matrix_filled(int64_t rows, int64_t columns, const double *value);

/* Of a general matrix. */
struct matrix matrix_transposed(struct matrix matrix, bool conjugates);

/* The columns of a row that are not zero by the form alone. */
struct range matrix_span(const struct matrix *matrix, int64_t row);

/* "c[2, 3]", "y[2]" or "value". */
struct phrase matrix_place(const struct matrix *matrix, int64_t i, int64_t j);

static inline bool matrix_is_mirrored(const struct matrix *matrix)
{
    return matrix->form.structure == STRUCTURE_SYMMETRIC ||
           matrix->form.structure == STRUCTURE_HERMITIAN;
}

/* What lies in an element's place, whatever the form makes of it. */
static inline struct number matrix_stored(const struct matrix *matrix, int64_t i, int64_t j)
{
    int64_t at = layout_at(&matrix->layout, i, j);
    const float *floats = (const float *)matrix->memory;
    const double *doubles = (const double *)matrix->memory;

    if (matrix->dtype == DTYPE_FLOAT32)
        return (struct number){floats[at], 0};
    if (matrix->dtype == DTYPE_FLOAT64)
        return (struct number){doubles[at], 0};
    if (matrix->dtype == DTYPE_COMPLEX64)
        return (struct number){floats[2 * at], floats[2 * at + 1]};
    if (matrix->dtype == DTYPE_COMPLEX128)
        return (struct number){doubles[2 * at], doubles[2 * at + 1]};
    return (struct number){half_decode(matrix->dtype, ((const uint16_t *)matrix->memory)[at]), 0};
}

/* An element within its row's span. */
static inline struct number matrix_get(const struct matrix *matrix, int64_t i, int64_t j)
{
    bool is_hermitian = matrix->form.structure == STRUCTURE_HERMITIAN;
    bool is_stored = form_references(&matrix->form, i, j);

    if (!is_stored && i == j)
        return (struct number){1, 0};

    struct number number = matrix_stored(matrix, is_stored ? i : j, is_stored ? j : i);
    if (is_hermitian && i == j)
        number.im = 0;
    if (matrix->is_conjugated != (is_hermitian && !is_stored))
        number.im = -number.im;
    return number;
}

static inline long double number_magnitude(struct number x)
{
    return fabsl(x.re) + fabsl(x.im);
}
