#include "kernels/blas/element.h"

extern const char element_cl[];

struct recipe element_recipe(enum dtype dtype, const char *source)
{
    struct recipe recipe = {.sources = {element_cl, source}};

    text_append(recipe.options, sizeof recipe.options, "-DDOUBLE=%d -DCOMPLEX=%d",
                dtype_is_double(dtype), dtype_is_complex(dtype));
    return recipe;
}

struct element element_from(enum dtype dtype, struct scalar scalar)
{
    size_t size = dtype_size(dtype);

    if (dtype_is_double(dtype))
        return (struct element){.doubles = {scalar.re, scalar.im}, .size = size};
    return (struct element){.floats = {(float)scalar.re, (float)scalar.im}, .size = size};
}

struct matrix matrix_from(const struct view *view, bool conjugate)
{
    return (struct matrix){
        .offset = view->offset,
        .rows = view->shape[0],
        .columns = view->shape[1],
        .row_stride = view->strides[0],
        .column_stride = view->strides[1],
        .conjugate = conjugate,
    };
}

struct matrix matrix_transposed(struct matrix matrix)
{
    return (struct matrix){
        .offset = matrix.offset,
        .rows = matrix.columns,
        .columns = matrix.rows,
        .row_stride = matrix.column_stride,
        .column_stride = matrix.row_stride,
        .conjugate = matrix.conjugate,
    };
}

struct matrix matrix_part(struct matrix matrix, int64_t row, int64_t column, int64_t rows,
                          int64_t columns)
{
    matrix.offset += row * matrix.row_stride + column * matrix.column_stride;
    matrix.rows = rows;
    matrix.columns = columns;
    return matrix;
}
