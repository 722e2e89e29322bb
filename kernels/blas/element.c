#include "kernels/blas/element.h"

extern const char element_cl[];

struct recipe element_recipe(enum dtype dtype, const char *source)
{
    struct recipe recipe = {.sources = {element_cl, source}};

    text_append(recipe.options, sizeof recipe.options, "-DDOUBLE=%d -DCOMPLEX=%d -DNARROW=%d",
                dtype_is_double(dtype), dtype_is_complex(dtype), dtype_is_half(dtype));
    return recipe;
}

size_t element_size(enum dtype dtype)
{
    return dtype_is_half(dtype) ? sizeof(cl_float) : dtype_size(dtype);
}

struct element element_from(enum dtype dtype, struct scalar scalar)
{
    size_t size = element_size(dtype);

    if (dtype_is_double(dtype))
        return (struct element){.doubles = {scalar.re, scalar.im}, .size = size};
    return (struct element){.floats = {(float)scalar.re, (float)scalar.im}, .size = size};
}

static enum encoding encoding_of(enum dtype dtype)
{
    if (!dtype_is_half(dtype))
        return ENCODING_PLAIN;
    return dtype == DTYPE_FLOAT16 ? ENCODING_FLOAT16 : ENCODING_BFLOAT16;
}

struct matrix matrix_from(const struct view *view, bool conjugate)
{
    int first = view->rank == 3;

    return (struct matrix){
        .offset = view->offset,
        .rows = view->shape[first],
        .columns = view->shape[first + 1],
        .row_stride = view->strides[first],
        .column_stride = view->strides[first + 1],
        .conjugate = conjugate,
        .batch_stride = first ? view->strides[0] : 0,
        .encoding = (cl_short)encoding_of(view->dtype),
    };
}

struct matrix matrix_of(const struct call *call, int operand)
{
    const struct operand *given = &call->operands[operand];
    struct matrix matrix = matrix_from(&given->view, given->is_conjugated);

    if (operand != call_matrix(call))
        return matrix;
    if (call->form.structure == STRUCTURE_HERMITIAN)
        matrix.is_hermitian = true;
    if (call->form.structure == STRUCTURE_SYMMETRIC || matrix.is_hermitian)
        matrix.side = call->form.is_upper ? 1 : -1;
    return matrix;
}

struct matrix matrix_transposed(struct matrix matrix)
{
    struct matrix transposed = matrix;

    transposed.rows = matrix.columns;
    transposed.columns = matrix.rows;
    transposed.row_stride = matrix.column_stride;
    transposed.column_stride = matrix.row_stride;
    transposed.diagonal = -matrix.diagonal;
    transposed.side = -matrix.side;
    return transposed;
}

struct matrix matrix_part(struct matrix matrix, int64_t row, int64_t column, int64_t rows,
                          int64_t columns)
{
    matrix.offset += row * matrix.row_stride + column * matrix.column_stride;
    matrix.diagonal += row - column;
    matrix.rows = rows;
    matrix.columns = columns;
    return matrix;
}
