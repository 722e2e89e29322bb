/* Brings each family to an equation for verify_product, or else to an exact comparison. */
#include "client/cli/verify.h"

#include "client/cli/verify_product.h"
#include "client/formats/element.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define ROWS_BETWEEN_REPORTS 64
#define DIVISION_ROUNDINGS 4 /* OpenCL allows 2.5 ulp, and a reciprocal is then multiplied by */

static const double zero = 0, one = 1;

/* The operands as matrices, in the call's normal form. */
struct inquiry {
    const struct evidence *evidence;
    const struct call *call;
    struct matrix before[LIMIT_OPERANDS], after[LIMIT_OPERANDS];
    int output;
    struct margin margin;
    bool is_exact;
};

/* Exact comparisons */

static const char *address(const struct matrix *matrix, int64_t i, int64_t j)
{
    return matrix->memory + layout_at(&matrix->layout, i, j) * (int64_t)dtype_size(matrix->dtype);
}

static bool check_bits(const struct matrix *found, const struct matrix *source, int64_t i,
                       int64_t j, struct error *error)
{
    size_t size = dtype_size(found->dtype);
    unsigned char expected[sizeof(double complex)];
    struct matrix plain = *found;

    memcpy(expected, address(source, i, j), size);
    if (source->is_conjugated)
        expected[size - 1] ^= 0x80; /* the sign of the imaginary part */
    if (memcmp(expected, address(found, i, j), size) == 0)
        return true;
    plain.form.structure = STRUCTURE_GENERAL; /* so that it is not named for its mirror image */
    return error_set(error, ERROR_DEVICE_FAILED, "%s is %s, but should be %s",
                     matrix_place(&plain, i, j).text,
                     element_text(found->dtype, address(found, i, j), 0).text,
                     element_text(found->dtype, expected, 0).text);
}

/* Compares the elements that `found` references, or else the others. */
static bool check_same(struct inquiry *inquiry, const struct matrix *found, struct matrix source,
                       bool referenced, struct error *error)
{
    for (int64_t i = 0; found->form.columns > 0 && i < found->form.rows; i++) {
        if (i % ROWS_BETWEEN_REPORTS == 0)
            bar_show(&inquiry->margin.bar, "verifying", (double)i / (double)found->form.rows);
        for (int64_t j = 0; j < found->form.columns; j++)
            if (form_references(&found->form, i, j) == referenced &&
                !check_bits(found, &source, i, j, error))
                return false;
    }
    return true;
}

static bool verify_unchanged(struct inquiry *inquiry, struct error *error)
{
    const struct op *op = op_get(inquiry->call->op);

    inquiry->is_exact = true;
    for (int i = 0; i <= inquiry->output; i++)
        if (op->operands[i].is_output &&
            !check_same(inquiry, &inquiry->after[i], inquiry->before[i], true, error))
            return false;
    return true;
}

static bool verify_transpose(struct inquiry *inquiry, struct error *error)
{
    bool conjugates = inquiry->call->params.conjugate && dtype_is_complex(inquiry->call->dtype);

    inquiry->is_exact = true;
    return check_same(inquiry, &inquiry->after[TRANSPOSE_B],
                      matrix_transposed(inquiry->before[TRANSPOSE_A], conjugates), true, error);
}

/* Products */

/* As the device gets it. */
static struct number rounded(const struct inquiry *inquiry, double re, double im)
{
    if (dtype_is_double(inquiry->call->dtype))
        return (struct number){re, im};
    return (struct number){(float)re, (float)im};
}

/* The output is alpha * a * b + beta * itself, with the call's alpha and beta. */
static struct equation equation_of(const struct inquiry *inquiry, struct matrix a, struct matrix b)
{
    const struct params *params = &inquiry->call->params;
    enum dtype dtype = inquiry->call->dtype;

    return (struct equation){
        .terms = {{rounded(inquiry, params->alpha.re, params->alpha.im), a, b}},
        .term_count = 1,
        .beta = rounded(inquiry, params->beta.re, params->beta.im),
        .old_c = inquiry->before[inquiry->output],
        .c = inquiry->after[inquiry->output],
        .tolerance = {.sum = dtype_is_half(dtype) ? DTYPE_FLOAT32 : dtype,
                      .result = inquiry->call->operands[inquiry->output].view.dtype,
                      .allows_tf32 =
                          params->precision == PRECISION_FAST && !dtype_is_double(dtype)},
    };
}

/* gemm, gemv and symm, and trmm and trmv, whose b is the old output. */
static bool verify_multiplication(struct inquiry *inquiry, struct error *error)
{
    struct equation equation = equation_of(inquiry, inquiry->before[0], inquiry->before[1]);

    if (scalar_is(inquiry->call->params.alpha, 0))
        equation.terms[0].a.form = form_general(equation.c.form.rows, 0);
    return verify_product(&equation, &inquiry->margin, error);
}

static bool verify_batch(struct inquiry *inquiry, struct error *error)
{
    const struct operand *operands = inquiry->call->operands;

    for (int64_t l = 0; l < operands[GEMM_C].view.shape[0]; l++) {
        if (!verify_multiplication(inquiry, error))
            return error_context(error, "matrix %" PRId64, l);
        for (int i = GEMM_A; i <= GEMM_C; i++)
            inquiry->before[i].layout.offset += operands[i].view.strides[0];
        inquiry->after[GEMM_C].layout.offset += inquiry->evidence->after[GEMM_C].view.strides[0];
    }
    return true;
}

/* a * solution - alpha * b = 0, which holds however badly a is conditioned. */
static bool verify_solution(struct inquiry *inquiry, struct error *error)
{
    const struct matrix *solution = &inquiry->after[inquiry->output];
    struct equation equation = equation_of(inquiry, inquiry->before[0], *solution);
    struct number alpha = equation.terms[0].alpha;

    if (scalar_is(inquiry->call->params.alpha, 0))
        return verify_multiplication(inquiry, error);
    equation.terms[0].alpha = (struct number){1, 0};
    equation.beta = (struct number){-alpha.re, -alpha.im};
    equation.c = matrix_filled(solution->form.rows, solution->form.columns, &zero);
    equation.c.name = "residual";
    equation.c.rank = solution->rank;
    equation.c.is_transposed = solution->is_transposed;
    equation.tolerance.extra_roundings = DIVISION_ROUNDINGS;
    equation.is_residual = true;
    return verify_product(&equation, &inquiry->margin, error);
}

static bool check_real_diagonal(const struct matrix *c, struct error *error)
{
    for (int64_t i = 0; i < c->form.rows; i++)
        if (matrix_stored(c, i, i).im != 0)
            return error_set(error, ERROR_DEVICE_FAILED, "%s is not real",
                             matrix_place(c, i, i).text);
    return true;
}

/* Whatever of a symmetric or Hermitian output its equation does not speak of. */
static bool check_rest_of_square(struct inquiry *inquiry, struct error *error)
{
    const struct matrix *c = &inquiry->after[inquiry->output];
    bool is_hermitian = c->form.structure == STRUCTURE_HERMITIAN;

    if (is_hermitian && !check_real_diagonal(c, error))
        return false;
    if (c->form.storage == STORAGE_PACKED || inquiry->call->params.fills_both)
        return true;
    return check_same(inquiry, c, inquiry->before[inquiry->output], false, error);
}

/* The families of ger and syrk. */
static bool verify_update(struct inquiry *inquiry, struct error *error)
{
    const struct call *call = inquiry->call;
    bool is_general = call->form.structure == STRUCTURE_GENERAL;
    bool is_hermitian = call->form.structure == STRUCTURE_HERMITIAN;
    struct matrix x = inquiry->before[0], y = inquiry->before[inquiry->output - 1];
    struct equation equation = equation_of(inquiry, x, matrix_transposed(y, is_hermitian));

    if (call_family(call) == FAMILY_GER)
        equation.beta = (struct number){1, 0};
    if (call->params.fills_both)
        equation.c.form = form_general(call->form.rows, call->form.columns);
    if (!is_general && inquiry->output == 2) {
        struct number alpha = equation.terms[0].alpha;

        alpha.im *= is_hermitian ? -1 : 1;
        equation.terms[equation.term_count++] =
            (struct term){alpha, y, matrix_transposed(x, is_hermitian)};
    }
    return verify_product(&equation, &inquiry->margin, error) &&
           (is_general || check_rest_of_square(inquiry, error));
}

/* Vectors */

static bool verify_rotation(struct inquiry *inquiry, struct error *error)
{
    struct matrix unit = matrix_filled(1, 1, &one);
    struct equation equation = equation_of(inquiry, inquiry->before[VECTOR_X], unit);

    equation.term_count = 2;
    for (int row = VECTOR_X; row <= VECTOR_Y; row++) {
        for (int i = VECTOR_X; i <= VECTOR_Y; i++)
            equation.terms[i] =
                (struct term){rounded(inquiry, inquiry->call->params.rotation[row][i], 0),
                              inquiry->before[i], unit};
        equation.c = inquiry->after[row];
        if (!verify_product(&equation, &inquiry->margin, error))
            return false;
    }
    return true;
}

static bool verify_map(struct inquiry *inquiry, struct error *error)
{
    const struct matrix *before = inquiry->before, *after = inquiry->after;
    enum op_id op = inquiry->call->op;

    if (op == OP_ROT || op == OP_ROTM)
        return verify_rotation(inquiry, error);
    if (op == OP_SCAL || op == OP_AXPY) {
        struct equation equation = equation_of(inquiry, before[0], matrix_filled(1, 1, &one));

        equation.beta.re = op == OP_AXPY;
        return verify_product(&equation, &inquiry->margin, error);
    }
    inquiry->is_exact = true;
    return check_same(inquiry, &after[VECTOR_Y], before[VECTOR_X], true, error) &&
           (op == OP_COPY || check_same(inquiry, &after[VECTOR_X], before[VECTOR_Y], true, error));
}

static bool verify_dot(struct inquiry *inquiry, struct error *error)
{
    const struct call *call = inquiry->call;
    struct equation equation = equation_of(
        inquiry, matrix_transposed(inquiry->before[VECTOR_X], false), inquiry->before[VECTOR_Y]);

    equation.terms[0].alpha.re = 1;
    equation.beta = rounded(inquiry, call->params.sb, 0);
    equation.old_c = matrix_filled(1, 1, &one);
    if (call->op == OP_DSDOT || call->op == OP_SDSDOT)
        equation.tolerance.sum = DTYPE_FLOAT64;
    return verify_product(&equation, &inquiry->margin, error);
}

/* nrm2 and asum: their reference, as a product that has the roundings of the whole sum. */
static bool verify_norm(struct inquiry *inquiry, struct error *error)
{
    const struct matrix *x = &inquiry->before[VECTOR_X];
    struct equation equation =
        equation_of(inquiry, matrix_filled(1, 1, &one), matrix_filled(1, 1, &one));
    bool is_euclidean = inquiry->call->op == OP_NRM2;
    long double sum = 0;

    for (int64_t i = 0; i < x->form.rows; i++) {
        struct number number = matrix_get(x, i, 0);

        sum +=
            is_euclidean ? number.re * number.re + number.im * number.im : number_magnitude(number);
    }
    equation.terms[0].alpha.re = is_euclidean ? sqrtl(sum) : sum;
    equation.tolerance.sum = equation.tolerance.result;
    equation.tolerance.extra_roundings = x->form.rows * (dtype_is_complex(x->dtype) ? 2 : 1);
    return verify_product(&equation, &inquiry->margin, error);
}

static bool verify_largest(struct inquiry *inquiry, struct error *error)
{
    const struct matrix *x = &inquiry->before[VECTOR_X], *value = &inquiry->after[inquiry->output];
    int64_t found = (int64_t)creall(element_get(value->dtype, value->memory, 0));
    int64_t expected = -1;
    double largest = 0;

    for (int64_t i = 0; i < x->form.rows; i++) {
        struct number number = matrix_get(x, i, 0);
        double size =
            (double)rounded(inquiry, fabs((double)number.re) + fabs((double)number.im), 0).re;

        if (i == 0 || size > largest) {
            expected = i;
            largest = size;
        }
    }
    inquiry->is_exact = true;
    return found == expected ||
           error_set(error, ERROR_DEVICE_FAILED, "value is %" PRId64 ", but should be %" PRId64,
                     found, expected);
}

static bool verify_reduction(struct inquiry *inquiry, struct error *error)
{
    enum op_id op = inquiry->call->op;

    if (op == OP_IAMAX)
        return verify_largest(inquiry, error);
    if (op == OP_NRM2 || op == OP_ASUM)
        return verify_norm(inquiry, error);
    return verify_dot(inquiry, error);
}

static bool (*const verifiers[FAMILY_COUNT])(struct inquiry *, struct error *) = {
    [FAMILY_GEMM] = verify_multiplication, [FAMILY_BATCH] = verify_batch,
    [FAMILY_TRANSPOSE] = verify_transpose, [FAMILY_MAP] = verify_map,
    [FAMILY_REDUCE] = verify_reduction,    [FAMILY_GEMV] = verify_multiplication,
    [FAMILY_TRMV] = verify_multiplication, [FAMILY_TRSV] = verify_solution,
    [FAMILY_GER] = verify_update,          [FAMILY_SYMM] = verify_multiplication,
    [FAMILY_SYRK] = verify_update,         [FAMILY_TRMM] = verify_multiplication,
    [FAMILY_TRSM] = verify_solution,
};

/* Taking the evidence */

/* A scalar result comes in the widest type of its kind. */
static struct view expected_view(const struct call *call, int operand)
{
    struct view view = call->operands[operand].view;

    if (!op_get(call->op)->operands[operand].is_value)
        return view;
    if (dtype_is_complex(view.dtype))
        return (struct view){.dtype = DTYPE_COMPLEX128};
    return (struct view){.dtype = view.dtype == DTYPE_INT64 ? DTYPE_INT64 : DTYPE_FLOAT64};
}

/* Does to an output what call_check did to its operand. */
static bool normalize_output(const struct call *call, int operand, struct view *view,
                             struct error *error)
{
    struct view wanted = expected_view(call, operand);

    if (call->operands[operand].is_transposed)
        *view = view_transposed(view);
    if (wanted.rank == 1 && view->rank == 2 && view->shape[1] != 1)
        *view = view_transposed(view);
    if (wanted.rank == 1 && view->rank == 2 && view->shape[1] == 1)
        view->rank = 1;
    if (view->dtype == wanted.dtype && view->rank == wanted.rank &&
        memcmp(view->shape, wanted.shape, view->rank * sizeof view->shape[0]) == 0)
        return true;
    return error_set(error, ERROR_DEVICE_FAILED, "%s is %s %s, but should be %s %s",
                     op_get(call->op)->operands[operand].name, dtype_name(view->dtype),
                     view_shape_text(view).text, dtype_name(wanted.dtype),
                     view_shape_text(&wanted).text);
}

static bool take_operand(struct inquiry *inquiry, int i, struct error *error)
{
    const struct evidence *evidence = inquiry->evidence;
    const struct call *call = inquiry->call;
    const struct operand_spec *spec = &op_get(call->op)->operands[i];
    const struct form *form = i == call_matrix(call) ? &call->form : NULL;
    struct view view = evidence->after[i].view;

    inquiry->before[i] = matrix_of(&call->operands[i].view, form, evidence->before[i]);
    inquiry->before[i].is_conjugated = call->operands[i].is_conjugated;
    if (!spec->is_output)
        return true;
    if (!normalize_output(call, i, &view, error))
        return false;
    inquiry->after[i] = matrix_of(&view, form, evidence->after[i].memory);
    inquiry->after[i].name = spec->name;
    inquiry->after[i].rank = form ? 2 : view.rank;
    inquiry->after[i].is_transposed = call->operands[i].is_transposed;
    return true;
}

bool verify(const struct evidence *evidence, struct phrase *finding, struct error *error)
{
    const struct call *call = evidence->call;
    struct inquiry inquiry = {
        .evidence = evidence, .call = call, .output = call_output(call), .margin.bar = bar_begin()};
    bool is_idle = call->is_idle && call_family(call) != FAMILY_BATCH;
    bool matches = true;

    for (int i = 0; matches && i <= inquiry.output; i++)
        matches = take_operand(&inquiry, i, error);
    matches =
        matches && (is_idle ? verify_unchanged : verifiers[call_family(call)])(&inquiry, error);
    bar_clear(&inquiry.margin.bar);
    if (!matches)
        return error_context(error, "verification failed");
    if (inquiry.is_exact)
        *finding = (struct phrase){"every element is exact"};
    else
        snprintf(finding->text, sizeof finding->text, "%s; the worst error is %.2Lg of its bound",
                 inquiry.margin.is_sampled ? "all rows by projection, and a sample"
                                           : "every element",
                 inquiry.margin.worst);
    return true;
}
