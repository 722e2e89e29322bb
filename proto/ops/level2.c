/* Checks of the operations on a matrix and vectors. */
#include "proto/ops/ops.h"

static bool check_matrix_and_vector(struct call *call, struct error *error)
{
    if (!check_form(call, GEMV_A, error))
        return false;
    apply_trans(call, GEMV_A, call->params.transa);
    return check_length(call, GEMV_X, call->form.columns, GEMV_A, error);
}

void call_drop_product(struct call *call)
{
    call->form = form_general(call->form.rows, 0);
    call->operands[GEMV_A].view = (struct view){call->dtype, 2, .shape = {call->form.rows, 0}};
    leave_unread(call, GEMV_X);
}

bool check_gemv(struct call *call, struct error *error)
{
    if (!check_matrix_and_vector(call, error))
        return false;

    int64_t rows = call->form.rows;
    if (!check_output(call, &(struct view){call->dtype, 1, .shape = {rows}}, error))
        return false;
    if (scalar_is(call->params.alpha, 0) || call->form.columns == 0) {
        call_drop_product(call);
        call->is_idle = scalar_is(call->params.beta, 1);
    }
    return true;
}

bool check_triangular_vector(struct call *call, struct error *error)
{
    call->params.alpha.re = 1;
    return check_matrix_and_vector(call, error) && check_updated(call, GEMV_X, error);
}

bool check_ger(struct call *call, struct error *error)
{
    int a = call_output(call);
    int y = a - 1;

    if (!check_form(call, a, error) || !check_updated(call, a, error) ||
        !check_length(call, VECTOR_X, call->form.rows, a, error) ||
        !check_length(call, y, call->form.columns, a, error))
        return false;
    if (y == VECTOR_X && !check_real(call->params.alpha, "alpha", error))
        return false;
    call->operands[y].is_conjugated = op_get(call->op)->conjugates && dtype_is_complex(call->dtype);
    call->is_idle = scalar_is(call->params.alpha, 0);
    if (call->is_idle) {
        leave_unread(call, VECTOR_X);
        leave_unread(call, y);
    }
    return true;
}
