#include "proto/ops/ops.h"

#include <inttypes.h>
#include <math.h>

bool check_given(const struct call *call, int operand, struct error *error)
{
    return operand_is_given(call, operand) ||
           error_set(error, ERROR_BAD_ARGUMENT, "the array \"%s\" is missing",
                     operand_name(call, operand));
}

static bool check_dtype(const struct call *call, int operand, enum dtype wanted,
                        struct error *error)
{
    enum dtype dtype = call->operands[operand].view.dtype;

    return dtype == wanted ||
           error_set(error, ERROR_BAD_TYPE, "%s is %s but %s is %s; their types must agree",
                     operand_name(call, 0), dtype_name(call->dtype), operand_name(call, operand),
                     dtype_name(dtype));
}

/* Text files can hold a vector only as a row or a column. */
static bool check_rank(struct call *call, int operand, int rank, struct error *error)
{
    static const char *const nouns[] = {
        [1] = "a vector", [2] = "a matrix", [3] = "a batch of matrices"};
    struct view *view = &call->operands[operand].view;

    if (rank == 1 && view->rank == 2 && (view->shape[0] == 1 || view->shape[1] == 1)) {
        int along = view->shape[1] == 1 ? 0 : 1;

        *view = (struct view){
            view->dtype, 1, view->offset, {view->shape[along]}, {view->strides[along]}};
    }
    return view->rank == rank ||
           error_set(error, ERROR_BAD_SHAPE, "%s must be %s, but it has %d dimension%s (shape %s)",
                     operand_name(call, operand), nouns[rank], view->rank,
                     view->rank == 1 ? "" : "s", view_shape_text(view).text);
}

bool check_array(struct call *call, int operand, int rank, struct error *error)
{
    call->operands[operand].access = ACCESS_READ;
    return check_given(call, operand, error) && check_rank(call, operand, rank, error) &&
           check_dtype(call, operand, call->dtype, error);
}

bool check_length(struct call *call, int operand, int64_t length, int by, struct error *error)
{
    const struct view *view = &call->operands[operand].view;

    if (!check_array(call, operand, 1, error))
        return false;
    return view->shape[0] == length ||
           error_set(error, ERROR_BAD_SHAPE, "%s has length %" PRId64 ", but %s calls for %" PRId64,
                     operand_name(call, operand), view->shape[0], operand_name(call, by), length);
}

static bool check_writable(const struct call *call, int operand, struct error *error)
{
    return view_is_writable(&call->operands[operand].view) ||
           error_set(error, ERROR_BAD_SHAPE,
                     "%s is written, so its strides must not overlap or interleave",
                     operand_name(call, operand));
}

bool check_updated(struct call *call, int operand, struct error *error)
{
    call->operands[operand].access = ACCESS_UPDATE;
    return check_writable(call, operand, error);
}

bool check_output(struct call *call, const struct view *wanted, struct error *error)
{
    int operand = call_output(call);
    struct view *view = &call->operands[operand].view;
    bool is_read = !scalar_is(call->params.beta, 0);

    call->operands[operand].access = is_read ? ACCESS_UPDATE : ACCESS_WRITE;
    if (!operand_is_given(call, operand) && is_read)
        return error_set(error, ERROR_BAD_ARGUMENT, "beta is not 0, so the array \"%s\" is needed",
                         operand_name(call, operand));
    if (!operand_is_given(call, operand))
        return view_dense(view, wanted->dtype, wanted->rank, wanted->shape, ORDER_C, error);
    if (!check_rank(call, operand, wanted->rank, error) ||
        !check_dtype(call, operand, wanted->dtype, error))
        return false;
    for (int i = 0; i < wanted->rank; i++)
        if (view->shape[i] != wanted->shape[i])
            return error_set(error, ERROR_BAD_SHAPE, "%s has shape %s, but the result has shape %s",
                             operand_name(call, operand), view_shape_text(view).text,
                             view_shape_text(wanted).text);
    return check_writable(call, operand, error);
}

bool check_real(struct scalar scalar, const char *name, struct error *error)
{
    return scalar.im == 0 ||
           error_set(error, ERROR_BAD_TYPE,
                     "%s must be real for a Hermitian result, but its imaginary part is %g", name,
                     scalar.im);
}

/* Forms */

void set_square(struct call *call, int64_t side, int64_t diagonals)
{
    const struct op *op = op_get(call->op);
    struct form *form = &call->form;

    *form = (struct form){.structure = op->structure,
                          .storage = op->storage,
                          .rows = side,
                          .columns = side,
                          .is_upper = call->params.uplo == UPLO_U,
                          .is_unit = call->params.diag == DIAG_U};
    *(form->is_upper ? &form->above : &form->below) = MIN(diagonals, MAX(side - 1, 0));
    if (form->structure == STRUCTURE_HERMITIAN && !dtype_is_complex(call->dtype))
        form->structure = STRUCTURE_SYMMETRIC;
}

static bool check_full(struct call *call, int operand, struct error *error)
{
    const struct view *view = &call->operands[operand].view;

    if (op_get(call->op)->structure == STRUCTURE_GENERAL) {
        call->form = form_general(view->shape[0], view->shape[1]);
        return true;
    }
    set_square(call, view->shape[0], view->shape[0]);
    return view->shape[0] == view->shape[1] ||
           error_set(error, ERROR_BAD_SHAPE, "%s must be square, but it has shape %s",
                     operand_name(call, operand), view_shape_text(view).text);
}

/* A band's array does not tell how many rows the matrix has. */
static int64_t general_band_rows(const struct call *call)
{
    int vector = call->params.transa == TRANS_N ? GEMV_Y : GEMV_X;

    if (call->params.m != PARAM_UNSET)
        return call->params.m;
    if (operand_is_given(call, vector))
        return view_count(&call->operands[vector].view);
    return call->operands[GEMV_A].view.shape[1];
}

/* As in reference BLAS, the array may have more rows than the band needs. */
static bool check_band(struct call *call, int operand, struct error *error)
{
    const struct params *params = &call->params;
    struct view *view = &call->operands[operand].view;
    struct form *form = &call->form;
    bool is_general = op_get(call->op)->structure == STRUCTURE_GENERAL;
    int64_t k = params->k == PARAM_UNSET ? MAX(view->shape[0] - 1, 0) : params->k;
    int64_t needed = (is_general ? params->kl + params->ku : k) + 1;

    if (view->shape[0] < needed)
        return error_set(error, ERROR_BAD_SHAPE, "%s has shape %s, but %s is %" PRId64 " rows",
                         operand_name(call, operand), view_shape_text(view).text,
                         is_general ? "a band of kl + ku + 1" : "a band of k + 1", needed);
    if (is_general) {
        *form = form_general(general_band_rows(call), view->shape[1]);
        form->storage = STORAGE_BAND;
        form->below = MIN(form->below, params->kl);
        form->above = MIN(form->above, params->ku);
        form->anchor = params->ku;
    } else {
        set_square(call, view->shape[1], k);
        form->anchor = form->is_upper ? k : 0;
    }
    form_narrow(form, view, (struct range){0, form->rows}, (struct range){0, form->columns});
    return true;
}

static bool check_packed(struct call *call, int operand, struct error *error)
{
    int64_t length = call->operands[operand].view.shape[0];
    int64_t side = (int64_t)sqrt(2 * (double)length);

    if (side * (side + 1) / 2 != length)
        return error_set(error, ERROR_BAD_SHAPE,
                         "%s has length %" PRId64 ", but a packed triangle has n * (n + 1) / 2",
                         operand_name(call, operand), length);
    set_square(call, side, side);
    call->form.anchor = call->form.is_upper ? 1 : side - 1;
    call->form.growth = call->form.is_upper ? 1 : -1;
    return true;
}

bool check_form(struct call *call, int operand, struct error *error)
{
    enum storage storage = op_get(call->op)->storage;

    if (!check_array(call, operand, storage == STORAGE_PACKED ? 1 : 2, error))
        return false;
    if (storage == STORAGE_PACKED)
        return check_packed(call, operand, error);
    if (storage == STORAGE_BAND)
        return check_band(call, operand, error);
    return check_full(call, operand, error);
}

/* Normalising */

void apply_trans(struct call *call, int operand, int trans)
{
    struct operand *matrix = &call->operands[operand];

    if (trans == TRANS_N)
        return;
    matrix->is_conjugated ^= trans == TRANS_C && dtype_is_complex(call->dtype);
    matrix->is_transposed = !matrix->is_transposed;
    if (operand == call_matrix(call))
        form_transpose(&call->form, &matrix->view);
    else
        matrix->view = view_transposed(&matrix->view);
}

void leave_unread(struct call *call, int operand)
{
    call->operands[operand].view.shape[0] = 0;
}
