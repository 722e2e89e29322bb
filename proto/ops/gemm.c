#include "proto/ops/ops.h"

#include <inttypes.h>

static bool is_zero(struct scalar scalar)
{
    return scalar.re == 0 && scalar.im == 0;
}

static bool check_types(const struct call *call, struct error *error)
{
    const struct params *params = &call->params;

    if (call->dtype != DTYPE_FLOAT32 && call->dtype != DTYPE_FLOAT64 &&
        !dtype_is_complex(call->dtype))
        return error_set(error, ERROR_BAD_TYPE,
                         "a is %s, but the types are float32, float64, complex64 and complex128",
                         dtype_name(call->dtype));
    if (!dtype_is_complex(call->dtype) && (params->alpha.im != 0 || params->beta.im != 0))
        return error_set(error, ERROR_BAD_TYPE, "%s is complex, but the arrays are %s",
                         params->alpha.im != 0 ? "alpha" : "beta", dtype_name(call->dtype));
    return check_same_dtype(call, GEMM_B, error);
}

static bool check_gemm(struct call *call, struct error *error)
{
    const struct params *params = &call->params;
    struct view *a = &call->operands[GEMM_A].view;
    struct view *b = &call->operands[GEMM_B].view;

    if (!check_matrix(call, GEMM_A, error) || !check_matrix(call, GEMM_B, error))
        return false;
    call->dtype = a->dtype;
    if (!check_types(call, error))
        return false;

    if (params->transa != TRANS_N)
        *a = view_transposed(a);
    if (params->transb != TRANS_N)
        *b = view_transposed(b);
    if (a->shape[1] != b->shape[0])
        return error_set(
            error, ERROR_BAD_SHAPE,
            "a%s is %s and b%s is %s: the inner sizes %" PRId64 " and %" PRId64 " differ",
            params->transa ? " transposed" : "", view_shape_text(a).text,
            params->transb ? " transposed" : "", view_shape_text(b).text, a->shape[1], b->shape[0]);
    if (!is_zero(params->beta) && !operand_is_given(call, GEMM_C))
        return error_set(error, ERROR_BAD_ARGUMENT, "beta is not 0, so the array \"c\" is needed");
    if (!check_output(call, GEMM_C, a->shape[0], b->shape[1], error))
        return false;

    /* As in reference BLAS, a zero factor leaves its arrays unread, whatever they hold. */
    if (is_zero(params->alpha))
        a->shape[1] = b->shape[0] = 0;
    if (!is_zero(params->beta))
        call->operands[GEMM_C].access = ACCESS_UPDATE;
    call->operands[GEMM_A].access = call->operands[GEMM_B].access = ACCESS_READ;
    return true;
}

static const char *const trans_names[] = {[TRANS_N] = "N", [TRANS_T] = "T", [TRANS_C] = "C", NULL};

static const struct param_spec alpha = {
    .name = "alpha",
    .help = "the factor of the product",
    .kind = PARAM_SCALAR,
    .offset = offsetof(struct params, alpha),
    .default_scalar = 1,
};
static const struct param_spec beta = {
    .name = "beta",
    .help = "the factor of the old c, which is not read if this is 0",
    .kind = PARAM_SCALAR,
    .offset = offsetof(struct params, beta),
};
static const struct param_spec transa = {
    .name = "transa",
    .help = "a as it is, transposed, or conjugated and transposed",
    .kind = PARAM_CHOICE,
    .offset = offsetof(struct params, transa),
    .choices = trans_names,
};
static const struct param_spec transb = {
    .name = "transb",
    .help = "b as it is, transposed, or conjugated and transposed",
    .kind = PARAM_CHOICE,
    .offset = offsetof(struct params, transb),
    .choices = trans_names,
};
static const struct param_spec precision = {
    .name = "precision",
    .help = "the fastest accurate path, only plain multiply-adds, or also TF32",
    .kind = PARAM_CHOICE,
    .offset = offsetof(struct params, precision),
    .choices = precision_names,
};

const struct op gemm_op = {
    .name = "gemm",
    .help = "matrix product: c = alpha * a * b + beta * c",
    .axes = "mnk",
    .operand_count = 3,
    .operands =
        {
            [GEMM_A] = {"a", "the left factor", false, "mk"},
            [GEMM_B] = {"b", "the right factor", false, "kn"},
            [GEMM_C] = {"c", "the result; may be left out if beta is 0", true, "mn"},
        },
    .params = (const struct param_spec *const[]){&alpha, &beta, &transa, &transb, &precision, NULL},
    .computes = true,
    .check = check_gemm,
};
