#include "proto/ops/ops.h"

static const char *name_of(const struct call *call, int operand)
{
    return op_get(call->op)->operands[operand].name;
}

bool check_matrix(const struct call *call, int operand, struct error *error)
{
    const struct view *view = &call->operands[operand].view;

    if (!operand_is_given(call, operand))
        return error_set(error, ERROR_BAD_ARGUMENT, "the array \"%s\" is missing",
                         name_of(call, operand));
    if (view->rank != 2)
        return error_set(error, ERROR_BAD_SHAPE,
                         "%s must be a matrix, but it has %d dimension%s (shape %s)",
                         name_of(call, operand), view->rank, view->rank == 1 ? "" : "s",
                         view_shape_text(view).text);
    return true;
}

bool check_same_dtype(const struct call *call, int operand, struct error *error)
{
    enum dtype first = call->operands[0].view.dtype;
    enum dtype dtype = call->operands[operand].view.dtype;

    if (dtype != first)
        return error_set(error, ERROR_BAD_TYPE, "%s is %s but %s is %s; their types must agree",
                         name_of(call, 0), dtype_name(first), name_of(call, operand),
                         dtype_name(dtype));
    return true;
}

bool check_output(struct call *call, int operand, int64_t rows, int64_t columns,
                  struct error *error)
{
    struct view *view = &call->operands[operand].view;
    struct view wanted;

    if (!view_dense(&wanted, call->dtype, 2, (int64_t[]){rows, columns}, ORDER_C, error))
        return false;
    call->operands[operand].access = ACCESS_WRITE;
    if (!operand_is_given(call, operand)) {
        *view = wanted;
        return true;
    }
    if (!check_matrix(call, operand, error) || !check_same_dtype(call, operand, error))
        return false;
    if (view->shape[0] != rows || view->shape[1] != columns)
        return error_set(error, ERROR_BAD_SHAPE, "%s has shape %s, but the result has shape %s",
                         name_of(call, operand), view_shape_text(view).text,
                         view_shape_text(&wanted).text);
    if (!view_is_writable(view))
        return error_set(error, ERROR_BAD_SHAPE,
                         "%s is written, so its strides must not overlap or interleave",
                         name_of(call, operand));
    return true;
}
