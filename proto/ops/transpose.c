#include "proto/ops/ops.h"

/* The result takes a's memory, which only a square can do if there are gaps in it. */
static bool check_in_place(struct call *call, struct error *error)
{
    struct operand *a = &call->operands[TRANSPOSE_A];
    struct operand *b = &call->operands[TRANSPOSE_B];
    enum array_order order = view_is_dense(&a->view, ORDER_C) ? ORDER_C : ORDER_F;

    if (!view_is_writable(&a->view))
        return error_set(error, ERROR_BAD_SHAPE,
                         "a is written, so its strides must not overlap or interleave");
    *b = (struct operand){.view = a->view, .array = a->array, .access = ACCESS_WRITE};
    if (a->view.shape[0] == a->view.shape[1])
        return true;

    if (!view_is_dense(&a->view, order))
        return error_set(error, ERROR_BAD_SHAPE,
                         "a %s view with gaps cannot be transposed in place, as it is not square",
                         view_shape_text(&a->view).text);
    if (!view_dense(&b->view, call->dtype, 2, view_transposed(&a->view).shape, order, error))
        return false;
    b->view.offset = a->view.offset;
    b->reshapes = true;
    return true;
}

bool check_transpose(struct call *call, struct error *error)
{
    struct operand *a = &call->operands[TRANSPOSE_A];
    struct operand *b = &call->operands[TRANSPOSE_B];

    if (!check_array(call, TRANSPOSE_A, 2, error))
        return false;
    call->params.conjugate &= dtype_is_complex(call->dtype);

    if (b->array == a->array && view_equals(&a->view, &b->view))
        call->params.in_place = true;
    else if (call->params.in_place && operand_is_given(call, TRANSPOSE_B))
        return error_set(error, ERROR_BAD_ARGUMENT, "in_place writes to a, so leave b out");
    if (call->params.in_place)
        return check_in_place(call, error);

    struct view wanted = view_transposed(&a->view);
    return check_output(call, &wanted, error);
}
