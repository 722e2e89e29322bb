/* The host's side of element.cl: build options, scalars and matrices as kernel arguments. */
#pragma once

#include "kernels/launch.h"
#include "kernels/runtime/program.h"

/* element.cl followed by `source`, built for that type. Append to its options as needed. */
struct recipe element_recipe(enum dtype dtype, const char *source);

/* The bytes of an element as kernels compute with it: 16-bit types become floats. */
size_t element_size(enum dtype dtype);

/* A scalar in the representation of one type. */
struct element {
    union {
        cl_float floats[2];
        cl_double doubles[2];
    };
    size_t size;
};
#define ELEMENT_ARG(element) ((struct argument){(element).size, (element).doubles})

struct element element_from(enum dtype dtype, struct scalar scalar);

enum encoding { ENCODING_PLAIN, ENCODING_FLOAT16, ENCODING_BFLOAT16 };

/* As in element.cl; pass it with ARG. */
struct matrix {
    cl_long offset;
    cl_long rows, columns;
    cl_long row_stride, column_stride;
    cl_long conjugate;
    cl_long batch_stride;
    cl_long diagonal;
    cl_int side;
    cl_short is_hermitian;
    cl_short encoding;
};

/* From a view of rank 2, or of rank 3 with the batch first. */
struct matrix matrix_from(const struct view *view, bool conjugate);

/* An operand of the call, with its side if it is symmetric or Hermitian. */
struct matrix matrix_of(const struct call *call, int operand);

struct matrix matrix_transposed(struct matrix matrix);

/* The part of that size whose first element is (row, column). */
struct matrix matrix_part(struct matrix matrix, int64_t row, int64_t column, int64_t rows,
                          int64_t columns);
