/*
 * The launchers of symm, syrk, trmm, trsm, batches and 16-bit products against a long double
 * reference. Whatever is not referenced holds NaN, and every other byte must stay as it was.
 */
#include "tests/unit/kernel_rig.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define TIGHT_SCRATCH (UINT64_C(256) << 10)
#define RANDOM_ROUNDS 12
#define WIDE_JOB 1000000

/* Scaling, and a reciprocal, round a few times more than a sum's terms do. */
#define EXTRA_ROUNDINGS 6

struct size {
    int64_t order, other;
};

/* Past the direct kernel and a leaf, and on a GPU large enough for tensor cores. */
static const struct size ample_sizes[] = {
    [SCALE_SIMULATOR] = {37, 6},
    [SCALE_CPU] = {541, 45},
    [SCALE_GPU] = {777, 131},
};

/* A call in its normal form. The matrices of a batch lie one under another in each sample. */
struct problem {
    struct call call;
    struct sample samples[3];
    int count;
    uint64_t scratch_bytes;
};

/* A matrix as the reference sees it. Doubles hold every type exactly. */
struct dense {
    int64_t rows, columns;
    struct entry {
        double re, im, size;
    } * entries;
};

/* A value, and the sum of its terms' magnitudes. */
struct total {
    long double re, im, size;
};

static struct scalar random_scalar(struct rig *rig, bool may_be_zero, bool is_complex)
{
    const struct scalar scalars[] = {{1, 0}, {-0.75, 0}, {1.5, is_complex ? -0.375 : 0}, {0, 0}};

    return scalars[rig_random(rig, may_be_zero ? 4 : 3)];
}

static struct problem problem_new(struct rig *rig, enum op_id op, enum dtype dtype, int64_t order)
{
    struct problem problem = {.call = {.op = op, .dtype = dtype}};
    enum structure structure = op_get(op)->structure;
    bool is_complex = dtype_is_complex(dtype), is_upper = rig_random(rig, 2);

    problem.call.form = (struct form){
        .structure =
            structure == STRUCTURE_HERMITIAN && !is_complex ? STRUCTURE_SYMMETRIC : structure,
        .rows = order,
        .columns = order,
        .below = is_upper ? 0 : order - 1,
        .above = is_upper ? order - 1 : 0,
        .is_upper = is_upper,
        .is_unit = structure == STRUCTURE_TRIANGULAR && rig_random(rig, 2),
    };
    problem.call.params.alpha = random_scalar(rig, false, is_complex && op != OP_HERK);
    problem.call.params.beta =
        random_scalar(rig, true, is_complex && op != OP_HERK && op != OP_HER2K);
    problem.call.params.precision = rig_random(rig, 4) ? PRECISION_AUTO : PRECISION_IEEE;
    return problem;
}

static void problem_free(struct problem *problem)
{
    for (int i = 0; i < problem->count; i++)
        sample_free(&problem->samples[i]);
}

static bool is_referenced(const struct call *call, int operand, int64_t i, int64_t j)
{
    return operand != call_matrix(call) || form_references(&call->form, i, j);
}

static bool is_real_diagonal(const struct call *call, int operand, int64_t i, int64_t j)
{
    return operand == call_matrix(call) && call->form.structure == STRUCTURE_HERMITIAN && i == j;
}

/* The next operand. A triangle is ill-conditioned enough to expose a solve that is not stable. */
static struct sample *add_operand(struct rig *rig, struct problem *problem, enum dtype dtype,
                                  int64_t rows, int64_t columns)
{
    struct call *call = &problem->call;
    int operand = problem->count++;
    bool is_output = operand == call_output(call);
    bool has_form = operand == call_matrix(call);
    bool has_triangle = call->form.structure == STRUCTURE_TRIANGULAR;
    bool is_read = !is_output || has_triangle || !scalar_is(call->params.beta, 0);
    struct sample *sample = &problem->samples[operand];

    *sample =
        sample_new(rig, dtype, rows, columns,
                   rig_random(rig, is_output || has_form ? WRITABLE_ARRANGEMENTS : ARRANGEMENTS));
    for (int64_t i = 0; i < rows; i++) {
        for (int64_t j = 0; j < columns; j++) {
            double complex z = complex_from(rig_real(rig), rig_real(rig));

            if (has_form && has_triangle)
                z = i == j ? z / 2 + 1 : z * 4 / sqrt((double)rows);
            if (is_real_diagonal(call, operand, i, j))
                z = complex_from(creal(z), NAN);
            sample_set(sample, i, j,
                       is_read && is_referenced(call, operand, i, j) ? z : complex_from(NAN, NAN));
        }
    }
    call->operands[operand].view = sample->view;
    call->operands[operand].is_conjugated =
        !is_output && dtype_is_complex(dtype) && rig_random(rig, 2);
    return sample;
}

/* Returns the output's bytes, for the caller to free. */
static unsigned char *run(struct rig *rig, struct problem *problem)
{
    struct launch launch = {.call = &problem->call, .scratch_bytes = problem->scratch_bytes};

    for (int i = 0; i < problem->count; i++) {
        sample_upload(rig, &problem->samples[i]);
        launch.memory[i] = problem->samples[i].memory;
    }
    if (problem->scratch_bytes)
        launch_drop_scratch(rig->device);
    rig_launch(rig, &launch);
    assert_non_null(launch.path);
    if (problem->call.params.precision == PRECISION_IEEE)
        assert_string_equal(launch.path, "ieee");
    return sample_download(rig, &problem->samples[problem->count - 1]);
}

static double complex value_at(const struct problem *problem, int operand,
                               const unsigned char *bytes, int64_t i, int64_t j)
{
    const struct call *call = &problem->call;
    const struct sample *sample = &problem->samples[operand];
    double complex z;

    if (is_referenced(call, operand, i, j))
        z = sample_get(sample, bytes, i, j);
    else if (call->form.structure == STRUCTURE_TRIANGULAR)
        z = i == j;
    else if (call->form.structure == STRUCTURE_HERMITIAN)
        z = conj(sample_get(sample, bytes, j, i));
    else
        z = sample_get(sample, bytes, j, i);
    if (is_real_diagonal(call, operand, i, j))
        return creal(z);
    return call->operands[operand].is_conjugated ? conj(z) : z;
}

/* What the operand stands for. `bytes` may take the place of the sample's own. */
static struct dense dense_of(const struct problem *problem, int operand, const unsigned char *bytes,
                             bool transposes)
{
    const struct sample *sample = &problem->samples[operand];
    struct dense dense = {sample->view.shape[transposes], sample->view.shape[!transposes], NULL};

    dense.entries = calloc((size_t)(dense.rows * dense.columns) + 1, sizeof *dense.entries);
    assert_non_null(dense.entries);
    for (int64_t i = 0; i < dense.rows; i++) {
        for (int64_t j = 0; j < dense.columns; j++) {
            double complex z = value_at(problem, operand, bytes ? bytes : sample->bytes,
                                        transposes ? j : i, transposes ? i : j);

            dense.entries[i * dense.columns + j] = (struct entry){creal(z), cimag(z), cabs(z)};
        }
    }
    return dense;
}

static const struct entry *row_of(const struct dense *dense, int64_t row)
{
    return dense->entries + row * dense->columns;
}

static struct total dot(const struct entry *a, const struct entry *b, int64_t count,
                        bool conjugates_b)
{
    long double re = 0, im = 0;
    double sign = conjugates_b ? -1 : 1, size = 0;

    for (int64_t k = 0; k < count; k++) {
        re += (long double)a[k].re * b[k].re - (long double)a[k].im * (sign * b[k].im);
        im += (long double)a[k].re * (sign * b[k].im) + (long double)a[k].im * b[k].re;
        size += a[k].size * b[k].size;
    }
    return (struct total){re, im, size};
}

static struct total total_of(double complex z)
{
    return (struct total){creal(z), cimag(z), cabs(z)};
}

/* sum + factor * term, where a factor of zero ignores the term. */
static struct total plus(struct total sum, struct scalar factor, struct total term)
{
    if (scalar_is(factor, 0))
        return sum;
    return (struct total){sum.re + factor.re * term.re - factor.im * term.im,
                          sum.im + factor.re * term.im + factor.im * term.re,
                          sum.size + hypot(factor.re, factor.im) * term.size};
}

static void assert_close(const struct problem *problem, int64_t i, int64_t j, struct total got,
                         struct total expected, int64_t terms)
{
    const struct call *call = &problem->call;
    long double unit = (dtype_is_double(call->dtype) ? DBL_EPSILON : FLT_EPSILON) / 2;
    long double roundings =
        (long double)(terms + EXTRA_ROUNDINGS) * (dtype_is_complex(call->dtype) ? 2 : 1);

    if (!(hypotl(got.re - expected.re, got.im - expected.im) <= roundings * unit * expected.size))
        fail_msg("%s, a is %s: [%lld,%lld] is %.17Lg%+.17Lgi, not %.17Lg%+.17Lgi",
                 call_kind_name(call_kind(call)).text,
                 view_shape_text(&call->operands[0].view).text, (long long)i, (long long)j, got.re,
                 got.im, expected.re, expected.im);
}

/* Checks that nothing changed but what the call may write. Frees the result and the problem. */
static void finish(struct rig *rig, struct problem *problem, unsigned char *result)
{
    const struct call *call = &problem->call;
    struct sample *c = &problem->samples[call_output(call)];

    for (int64_t i = 0; i < c->view.shape[0]; i++)
        for (int64_t j = 0; j < c->view.shape[1]; j++)
            if (call->params.fills_both || is_referenced(call, call_output(call), i, j))
                memcpy(c->bytes + sample_place(c, i, j), result + sample_place(c, i, j),
                       dtype_size(c->view.dtype));
    for (int i = 0; i < problem->count; i++)
        if (problem->samples[i].memory)
            sample_assert_held(rig, &problem->samples[i], "memory that is not an output");
    free(result);
    problem_free(problem);
}

/* For gemm's operands. Each matrix of a batch has `rows` rows, and b's lie side by side. */
static void verify_product(struct rig *rig, struct problem *problem, int64_t rows, int64_t b_gap)
{
    const struct params *params = &problem->call.params;
    const struct sample *c = &problem->samples[GEMM_C];
    unsigned char *result = run(rig, problem);
    struct dense a = dense_of(problem, GEMM_A, NULL, false),
                 b = dense_of(problem, GEMM_B, NULL, true);

    for (int64_t i = 0; i < c->view.shape[0]; i++) {
        for (int64_t j = 0; j < c->view.shape[1]; j++) {
            struct total sum =
                dot(row_of(&a, i), row_of(&b, i / rows * b_gap + j), a.columns, false);

            sum = plus(plus((struct total){0}, params->alpha, sum), params->beta,
                       total_of(sample_get(c, c->bytes, i, j)));
            assert_close(problem, i, j, total_of(sample_get(c, result, i, j)), sum, a.columns);
        }
    }
    free(a.entries);
    free(b.entries);
    finish(rig, problem, result);
}

static void check_symm(struct rig *rig, struct problem *problem, struct size size)
{
    add_operand(rig, problem, problem->call.dtype, size.order, size.order);
    add_operand(rig, problem, problem->call.dtype, size.order, size.other);
    add_operand(rig, problem, problem->call.dtype, size.order, size.other);
    verify_product(rig, problem, size.order, 0);
}

static void verify_syrk(const struct problem *problem, const unsigned char *result,
                        const struct dense *a, const struct dense *b)
{
    const struct call *call = &problem->call;
    int output = call_output(call);
    const struct sample *c = &problem->samples[output];
    bool is_hermitian = call->form.structure == STRUCTURE_HERMITIAN;
    struct scalar alpha = call->params.alpha,
                  turned = {alpha.re, is_hermitian ? -alpha.im : alpha.im};

    for (int64_t i = 0; i < a->rows; i++) {
        for (int64_t j = 0; j < a->rows; j++) {
            double complex got = sample_get(c, result, i, j);
            struct total sum = {0};

            if (call->params.fills_both || is_real_diagonal(call, output, i, j))
                assert_true(got == value_at(problem, output, result, i, j));
            if (!is_referenced(call, output, i, j))
                continue;
            sum = plus(sum, call->params.beta, total_of(value_at(problem, output, c->bytes, i, j)));
            sum = plus(sum, alpha, dot(row_of(a, i), row_of(b, j), a->columns, is_hermitian));
            if (output == GEMM_C)
                sum = plus(sum, turned, dot(row_of(b, i), row_of(a, j), a->columns, is_hermitian));
            assert_close(problem, i, j, total_of(got), sum, a->columns);
        }
    }
}

static void check_syrk(struct rig *rig, struct problem *problem, struct size size)
{
    struct call *call = &problem->call;
    int second = call_output(call) - 1;
    int64_t depth = size.other == 2 ? 0 : size.other;

    call->params.fills_both = rig_random(rig, 3) == 0;
    while (problem->count <= second)
        add_operand(rig, problem, call->dtype, size.order, depth);
    call->operands[second].is_conjugated = call->operands[GEMM_A].is_conjugated;
    add_operand(rig, problem, call->dtype, size.order, size.order);

    unsigned char *result = run(rig, problem);
    struct dense a = dense_of(problem, GEMM_A, NULL, false),
                 b = dense_of(problem, second, NULL, false);
    verify_syrk(problem, result, &a, &b);
    free(a.entries);
    free(b.entries);
    finish(rig, problem, result);
}

/* A solve is judged by its residual, element by element, which is backward stability. */
static void check_triangle(struct rig *rig, struct problem *problem, struct size size)
{
    const struct call *call = &problem->call;
    bool solves = call->op == OP_TRSM;

    /* A task of a wide job has larger leaves on a CPU, and strips on a Hopper GPU. */
    problem->call.extents[GEMM_N] = rig_random(rig, 2) ? size.other : WIDE_JOB;
    add_operand(rig, problem, call->dtype, size.order, size.order);
    const struct sample *b = add_operand(rig, problem, call->dtype, size.order, size.other);
    unsigned char *result = run(rig, problem);
    struct dense a = dense_of(problem, GEMM_A, NULL, false);
    struct dense x = dense_of(problem, GEMM_B, solves ? result : NULL, true);

    for (int64_t i = 0; i < size.order; i++) {
        for (int64_t j = 0; j < size.other; j++) {
            struct total product = dot(row_of(&a, i), row_of(&x, j), size.order, false);
            struct total other = total_of(sample_get(b, solves ? b->bytes : result, i, j));

            if (solves)
                other = plus((struct total){0}, call->params.alpha, other);
            else
                product = plus((struct total){0}, call->params.alpha, product);
            assert_close(problem, i, j, other, product, size.order);
        }
    }
    free(a.entries);
    free(x.entries);
    finish(rig, problem, result);
}

/* The ample size with ample and with tight scratch memory, and then smaller ones. */
static void check_sizes(struct rig *rig, const enum op_id ops[2],
                        void (*check)(struct rig *rig, struct problem *problem, struct size size))
{
    struct size ample = ample_sizes[rig->scale];
    int rounds = rig->scale == SCALE_SIMULATOR ? 2 : RANDOM_ROUNDS;

    for (int t = 0; t < rig->type_count; t++) {
        for (int round = 0; round < 4 + rounds; round++) {
            int64_t limit = MIN(ample.order, round % 3 ? 200 : 9);
            struct size size = {1 + rig_random(rig, limit), 1 + rig_random(rig, limit)};

            if (round < 4)
                size = ample;
            struct problem problem = problem_new(rig, ops[round % 2], rig->types[t], size.order);
            if (round < 2)
                problem.call.params.precision = PRECISION_AUTO;
            else if (round < 4)
                problem.scratch_bytes = TIGHT_SCRATCH;
            check(rig, &problem, size);
        }
    }
}

static void multiplies_by_symmetric_matrices(void **state)
{
    check_sizes(*state, (enum op_id[]){OP_SYMM, OP_HEMM}, check_symm);
}

static void updates_one_triangle(void **state)
{
    check_sizes(*state, (enum op_id[]){OP_SYRK, OP_HER2K}, check_syrk);
    check_sizes(*state, (enum op_id[]){OP_HERK, OP_SYR2K}, check_syrk);
}

static void multiplies_by_triangles(void **state)
{
    check_sizes(*state, (enum op_id[]){OP_TRMM, OP_TRMM}, check_triangle);
}

static void solves_with_small_residuals(void **state)
{
    check_sizes(*state, (enum op_id[]){OP_TRSM, OP_TRSM}, check_triangle);
}

static void keeps_inf_away_from_structural_zeros(void **state)
{
    struct rig *rig = *state;
    struct size size = ample_sizes[rig->scale];

    for (int round = 0; round < 4; round++) {
        struct problem problem =
            problem_new(rig, round % 2 ? OP_TRSM : OP_TRMM, DTYPE_FLOAT32, size.order);
        int64_t row = rig_random(rig, size.order), column = rig_random(rig, size.other);

        add_operand(rig, &problem, DTYPE_FLOAT32, size.order, size.order);
        struct sample *b = add_operand(rig, &problem, DTYPE_FLOAT32, size.order, size.other);
        sample_set(b, row, column, INFINITY);

        unsigned char *result = run(rig, &problem);
        for (int64_t i = 0; i < size.order; i++) {
            bool depends = problem.call.form.is_upper ? i <= row : i >= row;

            for (int64_t j = 0; j < size.other; j++)
                assert_int_equal(!isfinite(creal(sample_get(b, result, i, j))),
                                 depends && j == column);
        }
        assert_true(isinf(creal(sample_get(b, result, row, column))));
        finish(rig, &problem, result);
    }
}

struct batch {
    int64_t count, m, n, k;
};

static void view_as_batch(struct view *view, int64_t count, int64_t rows, int64_t columns,
                          int64_t stride)
{
    *view = (struct view){view->dtype,
                          3,
                          view->offset,
                          {count, rows, columns},
                          {stride, view->strides[0], view->strides[1]}};
}

static void check_batch(struct rig *rig, enum dtype dtype, struct batch size,
                        uint64_t scratch_bytes)
{
    struct problem problem = problem_new(rig, OP_GEMM_BATCHED, dtype, 0);
    struct view *a = &problem.call.operands[GEMM_A].view, *b = &problem.call.operands[GEMM_B].view;
    struct view *c = &problem.call.operands[GEMM_C].view;
    int64_t b_gap = rig_random(rig, 3) ? size.n : 0;

    problem.scratch_bytes = scratch_bytes;
    add_operand(rig, &problem, dtype, size.count * size.m, size.k);
    add_operand(rig, &problem, dtype, size.k, size.count * size.n);
    add_operand(rig, &problem, dtype_is_half(dtype) ? DTYPE_FLOAT32 : dtype, size.count * size.m,
                size.n);
    view_as_batch(a, size.count, size.m, size.k, size.m * a->strides[0]);
    view_as_batch(b, size.count, size.k, size.n, b_gap * b->strides[1]);
    view_as_batch(c, size.count, size.m, size.n, size.m * c->strides[0]);
    verify_product(rig, &problem, size.m, b_gap);
}

static void check_batches(struct rig *rig, enum dtype dtype)
{
    static const struct batch sizes[] = {
        {1, 1, 1, 1},      {7, 3, 5, 0},       {9, 3, 4, 5},         {3, 19, 17, 3},
        {301, 8, 8, 8},    {11, 15, 16, 9},    {37, 31, 29, 33},     {5, 61, 50, 531},
        {3, 131, 150, 67}, {2, 1283, 1281, 1}, {2, 1281, 1283, 129},
    };
    static const int64_t most_products[] = {
        [SCALE_SIMULATOR] = 5000, [SCALE_CPU] = 10000000, [SCALE_GPU] = INT64_MAX};

    for (const struct batch *size = sizes; size < sizes + COUNT_OF(sizes); size++)
        if (size->count * size->m * size->n * size->k <= most_products[rig->scale])
            check_batch(rig, dtype, *size, size->m > 100 && size->k < 100 ? TIGHT_SCRATCH : 0);
}

static void multiplies_batches(void **state)
{
    struct rig *rig = *state;

    for (int t = 0; t < rig->type_count; t++)
        check_batches(rig, rig->types[t]);
    if (rig->is_full || rig->scale != SCALE_CPU)
        check_batches(rig, rig->is_disguised ? DTYPE_FLOAT16 : DTYPE_BFLOAT16);
}

static void fill_integers(struct rig *rig, struct sample *sample)
{
    for (int64_t i = 0; i < sample->view.shape[0]; i++)
        for (int64_t j = 0; j < sample->view.shape[1]; j++)
            sample_set(sample, i, j, (double)(rig_random(rig, 15) - 4));
}

/* Sums of small integers are exact in float32, and often halfway between two narrow values. */
static void check_rounding(struct rig *rig, enum dtype dtype, struct batch size,
                           uint64_t scratch_bytes)
{
    struct problem problem = problem_new(rig, OP_GEMM, dtype, 0);
    struct params *params = &problem.call.params;
    struct sample *c = &problem.samples[GEMM_C];

    memcpy(problem.call.extents, (int64_t[]){size.m, size.n, size.k}, 3 * sizeof(int64_t));
    problem.scratch_bytes = scratch_bytes;
    fill_integers(rig, add_operand(rig, &problem, dtype, size.m, size.k));
    fill_integers(rig, add_operand(rig, &problem, dtype, size.k, size.n));
    fill_integers(rig, add_operand(rig, &problem, dtype, size.m, size.n));

    unsigned char *result = run(rig, &problem);
    struct dense a = dense_of(&problem, GEMM_A, NULL, false),
                 b = dense_of(&problem, GEMM_B, NULL, true);
    for (int64_t i = 0; i < size.m; i++) {
        for (int64_t j = 0; j < size.n; j++) {
            double value =
                params->alpha.re * (double)dot(row_of(&a, i), row_of(&b, j), size.k, false).re;

            if (params->beta.re != 0) /* adding a zero would lose the sign of another */
                value += params->beta.re * creal(sample_get(c, c->bytes, i, j));
            sample_set(c, i, j, value);
        }
    }
    sample_assert_held(rig, c, "c");
    free(a.entries);
    free(b.entries);
    free(result);
    problem_free(&problem);
}

static void rounds_narrow_outputs_once(void **state)
{
    static const enum dtype narrow[] = {DTYPE_FLOAT16, DTYPE_BFLOAT16};
    struct rig *rig = *state;

    for (size_t i = 0; i < COUNT_OF(narrow); i++) {
        check_rounding(rig, narrow[i], (struct batch){1, 7, 9, 101}, 0);
        check_rounding(rig, narrow[i], (struct batch){1, 5, 6, 301}, 0);
        if (rig->scale == SCALE_SIMULATOR)
            continue;
        check_rounding(rig, narrow[i], (struct batch){1, 139, 261, 1100}, 0);
        check_rounding(rig, narrow[i], (struct batch){1, 45, 70, 1100}, TIGHT_SCRATCH);
        check_rounding(rig, narrow[i], (struct batch){1, 5, 7, 9001}, TIGHT_SCRATCH);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(multiplies_by_symmetric_matrices),
        cmocka_unit_test(updates_one_triangle),
        cmocka_unit_test(multiplies_by_triangles),
        cmocka_unit_test(solves_with_small_residuals),
        cmocka_unit_test(keeps_inf_away_from_structural_zeros),
        cmocka_unit_test(multiplies_batches),
        cmocka_unit_test(rounds_narrow_outputs_once),
    };

    return rig_run(tests, COUNT_OF(tests));
}
