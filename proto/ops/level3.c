/* Checks of the operations on matrices alone. */
#include "proto/ops/ops.h"

#include <inttypes.h>

/* Products, alone or in batches */

/* A factor's last two dimensions are a matrix. Without a first one, the whole batch shares it. */
static bool check_factor(struct call *call, int operand, int trans, struct error *error)
{
    struct view *view = &call->operands[operand].view;
    bool is_batch = call_family(call) == FAMILY_BATCH && view->rank != 2;

    if (!check_array(call, operand, is_batch ? 3 : 2, error))
        return false;

    struct view given = *view;
    if (is_batch)
        *view = view_matrix(&given);
    apply_trans(call, operand, trans);
    if (is_batch)
        *view = view_repeated(view, given.shape[0], given.strides[0]);
    return true;
}

static bool check_batch(struct call *call, struct error *error)
{
    int counter = GEMM_A;

    while (counter <= GEMM_C && call->operands[counter].view.rank != 3)
        counter++;
    if (counter > GEMM_C)
        return error_set(error, ERROR_BAD_SHAPE,
                         "a or b must be a batch of matrices, with 3 dimensions");

    int64_t count = call->operands[counter].view.shape[0];
    for (int i = GEMM_A; i <= GEMM_B; i++) {
        struct view *view = &call->operands[i].view;

        if (view->rank == 2)
            *view = view_repeated(view, count, 0);
        if (view->shape[0] != count)
            return error_set(error, ERROR_BAD_SHAPE,
                             "a is a batch of %" PRId64 ", but b is one of %" PRId64, count,
                             view->shape[0]);
    }
    return true;
}

static bool check_inner_sizes(const struct call *call, struct error *error)
{
    const struct operand *a = &call->operands[GEMM_A];
    const struct operand *b = &call->operands[GEMM_B];
    int64_t columns = a->view.shape[a->view.rank - 1];
    int64_t rows = b->view.shape[b->view.rank - 2];

    return columns == rows ||
           error_set(error, ERROR_BAD_SHAPE,
                     "a%s is %s and b%s is %s: the inner sizes %" PRId64 " and %" PRId64 " differ",
                     a->is_transposed ? " transposed" : "", view_shape_text(&a->view).text,
                     b->is_transposed ? " transposed" : "", view_shape_text(&b->view).text, columns,
                     rows);
}

bool check_gemm(struct call *call, struct error *error)
{
    const struct params *params = &call->params;
    struct view *a = &call->operands[GEMM_A].view;
    struct view *b = &call->operands[GEMM_B].view;

    if (!check_factor(call, GEMM_A, params->transa, error) ||
        !check_factor(call, GEMM_B, params->transb, error) ||
        (call_family(call) == FAMILY_BATCH && !check_batch(call, error)) ||
        !check_inner_sizes(call, error))
        return false;

    int last = a->rank - 1;
    struct view c = *a;
    c.shape[last] = b->shape[last];
    if (dtype_is_half(call->dtype) && call->operands[GEMM_C].view.dtype == DTYPE_FLOAT32)
        c.dtype = DTYPE_FLOAT32;
    if (!check_output(call, &c, error))
        return false;

    if (scalar_is(params->alpha, 0))
        a->shape[last] = b->shape[last - 1] = 0;
    call->is_idle = a->shape[last] == 0 && scalar_is(params->beta, 1);
    return true;
}

/* A square on one side of b */

static bool check_side(struct call *call, struct error *error)
{
    const struct view *b = &call->operands[GEMM_B].view;
    bool is_left = call->params.side == SIDE_L;

    if (!check_form(call, GEMM_A, error) || !check_array(call, GEMM_B, 2, error))
        return false;
    return b->shape[!is_left] == call->form.rows ||
           error_set(error, ERROR_BAD_SHAPE,
                     "a is %s and stands to the %s of b, so b must have %" PRId64
                     " %s, but it has shape %s",
                     view_shape_text(&call->operands[GEMM_A].view).text, is_left ? "left" : "right",
                     call->form.rows, is_left ? "rows" : "columns", view_shape_text(b).text);
}

/* b * a is the transpose of transposed a * transposed b. */
static void move_to_left(struct call *call)
{
    for (int i = 0; i <= call_output(call) && call->params.side == SIDE_R; i++)
        apply_trans(call, i, TRANS_T);
}

bool check_symm(struct call *call, struct error *error)
{
    if (!check_side(call, error) || !check_output(call, &call->operands[GEMM_B].view, error))
        return false;
    move_to_left(call);
    if (scalar_is(call->params.alpha, 0)) {
        leave_unread(call, GEMM_A);
        leave_unread(call, GEMM_B);
        call->is_idle = scalar_is(call->params.beta, 1);
    }
    return true;
}

bool check_triangular_matrix(struct call *call, struct error *error)
{
    if (!check_side(call, error) || !check_updated(call, GEMM_B, error))
        return false;
    apply_trans(call, GEMM_A, call->params.transa);
    move_to_left(call);
    if (scalar_is(call->params.alpha, 0)) {
        leave_unread(call, GEMM_A);
        call->operands[GEMM_B].access = ACCESS_WRITE;
    }
    return true;
}

/* Updates of a triangle */

static bool check_syrk_params(const struct call *call, struct error *error)
{
    const struct params *params = &call->params;
    bool is_hermitian = op_get(call->op)->structure == STRUCTURE_HERMITIAN;

    if (dtype_is_complex(call->dtype) && params->transa == (is_hermitian ? TRANS_T : TRANS_C))
        return error_set(error, ERROR_BAD_ARGUMENT, "trans must be N or %s for complex arrays",
                         is_hermitian ? "C, not T," : "T, not C,");
    return !is_hermitian ||
           (check_real(params->beta, "beta", error) &&
            (call_output(call) > GEMM_B || check_real(params->alpha, "alpha", error)));
}

static bool check_syrk_factors(struct call *call, struct error *error)
{
    int last = call_output(call) - 1;
    const struct view *a = &call->operands[GEMM_A].view;
    const struct view *b = &call->operands[last].view;

    if (!check_array(call, GEMM_A, 2, error) || !check_array(call, last, 2, error))
        return false;
    if (a->shape[0] != b->shape[0] || a->shape[1] != b->shape[1])
        return error_set(error, ERROR_BAD_SHAPE, "a is %s but b is %s; their shapes must agree",
                         view_shape_text(a).text, view_shape_text(b).text);
    for (int i = GEMM_A; i <= last; i++) {
        apply_trans(call, i, call->params.transa);
        if (scalar_is(call->params.alpha, 0))
            call->operands[i].view.shape[1] = 0;
    }
    return true;
}

bool check_syrk(struct call *call, struct error *error)
{
    const struct view *a = &call->operands[GEMM_A].view;
    int c = call_output(call);

    if (!check_syrk_params(call, error) || !check_syrk_factors(call, error) ||
        !check_output(call, &(struct view){call->dtype, 2, .shape = {a->shape[0], a->shape[0]}},
                      error))
        return false;
    set_square(call, a->shape[0], a->shape[0]);
    call->params.fills_both = !operand_is_given(call, c);
    if (!call->params.fills_both)
        call->operands[c].access = ACCESS_UPDATE;
    call->is_idle = a->shape[1] == 0 && scalar_is(call->params.beta, 1);
    return true;
}
