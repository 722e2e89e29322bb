/* Checks of the operations on vectors alone. */
#include "proto/ops/ops.h"

#include <string.h>

/* The flag says which elements of the matrix the rest of `param` gives, by columns. */
static bool set_modified_rotation(struct call *call, struct error *error)
{
    const double *param = call->params.param;
    double flag = param[0];
    double matrix[2][2] = {{flag == 0 ? 1 : param[1], flag == 1 ? 1 : param[3]},
                           {flag == 1 ? -1 : param[2], flag == 0 ? 1 : param[4]}};

    if (flag != -2 && flag != -1 && flag != 0 && flag != 1)
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "param begins with a flag of -2, -1, 0 or 1, not %g", flag);
    memcpy(call->params.rotation, matrix, sizeof matrix);
    call->is_idle = flag == -2;
    return true;
}

static bool check_axpy(struct call *call, struct error *error)
{
    call->is_idle = scalar_is(call->params.alpha, 0);
    if (call->is_idle)
        leave_unread(call, VECTOR_X);
    return check_updated(call, VECTOR_Y, error);
}

bool check_map(struct call *call, struct error *error)
{
    struct params *params = &call->params;
    const struct view *x = &call->operands[VECTOR_X].view;
    double rotation[2][2] = {{params->c, params->s}, {-params->s, params->c}};

    if (!check_array(call, VECTOR_X, 1, error))
        return false;
    if (call->op == OP_SCAL)
        return check_updated(call, VECTOR_X, error);
    if (call->op == OP_COPY)
        return check_output(call, x, error);
    if (!check_length(call, VECTOR_Y, x->shape[0], VECTOR_X, error))
        return false;
    if (call->op == OP_AXPY)
        return check_axpy(call, error);
    if (call->op == OP_ROT)
        memcpy(params->rotation, rotation, sizeof rotation);
    return (call->op != OP_ROTM || set_modified_rotation(call, error)) &&
           check_updated(call, VECTOR_X, error) && check_updated(call, VECTOR_Y, error);
}

static enum dtype value_dtype_of(const struct call *call)
{
    if (call->op == OP_IAMAX)
        return DTYPE_INT64;
    if (call->op == OP_DSDOT)
        return DTYPE_FLOAT64;
    return call->op == OP_NRM2 || call->op == OP_ASUM ? dtype_real(call->dtype) : call->dtype;
}

bool check_reduce(struct call *call, struct error *error)
{
    struct operand *x = &call->operands[VECTOR_X];
    enum dtype dtype = value_dtype_of(call);
    struct view value = {dtype, 1, .shape = {VALUE_BYTES / (int64_t)dtype_size(dtype)}};

    x->is_conjugated = op_get(call->op)->conjugates && dtype_is_complex(call->dtype);
    return check_array(call, VECTOR_X, 1, error) &&
           (call_output(call) == VECTOR_Y ||
            check_length(call, VECTOR_Y, x->view.shape[0], VECTOR_X, error)) &&
           check_output(call, &value, error);
}
