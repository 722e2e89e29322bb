#include "tests/unit/plan_rig.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

/* It leaves 3 when divided by 4, so every pair but zero has an inverse. */
#define PRIME 2147483647

int64_t rig_below(uint64_t *seed, int64_t bound)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)((*seed >> 32) * (uint64_t)bound >> 32);
}

struct number rig_number(uint64_t *seed, enum dtype dtype)
{
    struct number number = {(int32_t)(1 + rig_below(seed, PRIME - 1)), 0};

    if (dtype_is_complex(dtype))
        number.im = (int32_t)rig_below(seed, PRIME);
    return number;
}

int64_t rig_index(const struct view *view, int64_t nth)
{
    int64_t index = view->offset;

    for (int i = view->rank; i-- > 0; nth /= view->shape[i])
        index += nth % view->shape[i] * view->strides[i];
    return index;
}

/* Random calls */

/* Dimensions in any order, some of them padded or reversed. */
static struct view random_view(uint64_t *seed, enum dtype dtype, int rank, const int64_t *shape)
{
    struct view view = {dtype, rank, .offset = rig_below(seed, 3)};
    int64_t stride = rig_below(seed, 5) ? 1 : 2;
    int first = (int)rig_below(seed, rank);
    int turn = rig_below(seed, 2) ? 1 : rank - 1;

    for (int nth = 0; nth < rank; nth++) {
        int i = (first + nth * turn) % rank;
        bool is_reversed = shape[i] > 0 && rig_below(seed, 6) == 0;

        view.shape[i] = shape[i];
        view.strides[i] = is_reversed ? -stride : stride;
        view.offset += is_reversed ? (shape[i] - 1) * stride : 0;
        stride = stride * MAX(shape[i], 1) + rig_below(seed, 2);
    }
    return view;
}

static void random_params(uint64_t *seed, struct call *call, enum dtype dtype, int64_t largest)
{
    const struct op *op = op_get(call->op);
    bool is_hermitian = op->structure == STRUCTURE_HERMITIAN;

    for (const struct param_spec *const *each = op->params; *each; each++) {
        void *field = (char *)&call->params + (*each)->offset;
        int64_t choices = 0;

        while ((*each)->choices && (*each)->choices[choices])
            choices++;
        if ((*each)->kind == PARAM_CHOICE)
            *(int *)field = (int)rig_below(seed, choices);
        if ((*each)->kind == PARAM_SIZE)
            *(int64_t *)field = rig_below(seed, rig_below(seed, 2) ? 4 : largest);
        if ((*each)->kind == PARAM_SCALAR)
            *(struct scalar *)field = (struct scalar){
                (double)rig_below(seed, 5), dtype_is_complex(dtype) && rig_below(seed, 3) ? 2 : 0};
        for (int i = 0; i < (*each)->count; i++)
            ((double *)field)[i] = (double)rig_below(seed, 4) - 2;
    }
    if (is_hermitian && op->operand_count == 2)
        call->params.alpha.im = 0;
    if (is_hermitian && op->family == FAMILY_SYRK)
        call->params.beta.im = 0;
    if (op->family == FAMILY_SYRK && call->params.transa != TRANS_N)
        call->params.transa = is_hermitian ? TRANS_C : TRANS_T;
}

/* `sizes` are the matrix's own, after any transposition. */
static int matrix_shape(struct call *call, const int64_t *sizes, int64_t *shape)
{
    const struct op *op = op_get(call->op);
    bool is_general = op->structure == STRUCTURE_GENERAL;
    bool is_transposed = is_general && call->params.transa != TRANS_N;

    call->params.m = shape[0] = sizes[is_transposed];
    shape[1] = sizes[is_general && !is_transposed];
    if (op->storage == STORAGE_BAND)
        shape[0] = call->params.kl + call->params.ku + call->params.k + 1;
    if (op->storage == STORAGE_PACKED)
        shape[0] = sizes[0] * (sizes[0] + 1) / 2;
    return op->storage == STORAGE_PACKED ? 1 : 2;
}

/* Undoes what call_check will do to the operand. Returns the rank. */
static int given_shape(struct call *call, int operand, const int64_t *sizes, int64_t *shape)
{
    const struct op *op = op_get(call->op);
    bool is_gemm = op->family == FAMILY_GEMM || op->family == FAMILY_BATCH;
    int trans = is_gemm && operand == GEMM_B ? call->params.transb : call->params.transa;
    bool is_factor = (is_gemm || op->family == FAMILY_SYRK) && operand != call_output(call);
    int rank = 0;

    if (operand == call_matrix(call))
        return matrix_shape(call, sizes, shape);
    for (; op->operands[operand].axes[rank]; rank++)
        shape[rank] = sizes[op_axis(op, operand, rank)];
    if (rank > 1 && (is_factor ? trans != TRANS_N : call->params.side == SIDE_R)) {
        int64_t last = shape[rank - 1];

        shape[rank - 1] = shape[rank - 2];
        shape[rank - 2] = last;
    }
    return rank;
}

static bool may_be_left_out(const struct call *call)
{
    enum family family = call_family(call);

    return scalar_is(call->params.beta, 0) &&
           (call->op == OP_COPY || family == FAMILY_GEMM || family == FAMILY_GEMV ||
            family == FAMILY_SYMM || family == FAMILY_SYRK);
}

struct call rig_call(uint64_t *seed, enum op_id id, int64_t largest)
{
    const struct op *op = op_get(id);
    int64_t sizes[LIMIT_AXES];
    enum dtype dtype;
    struct call call;

    do
        dtype = (enum dtype)rig_below(seed, DTYPE_COUNT);
    while (!(op->dtypes & 1U << dtype));
    call_init(&call, id);
    random_params(seed, &call, dtype, largest);
    for (int axis = 0; axis < LIMIT_AXES; axis++)
        sizes[axis] = rig_below(seed, 1 + (axis == GEMM_BATCH ? 4 : largest));
    if (op->family == FAMILY_GEMV && op->structure != STRUCTURE_GENERAL)
        sizes[1] = sizes[0];

    for (int i = 0; i < op->operand_count && !op->operands[i].is_value; i++) {
        int64_t shape[LIMIT_RANK];
        int rank = given_shape(&call, i, sizes, shape);
        bool overlaps = !op->operands[i].is_output && rank < 3 && op->family != FAMILY_REDUCE &&
                        op->family != FAMILY_TRANSPOSE && rig_below(seed, 8) == 0;

        if (i == call_output(&call) && may_be_left_out(&call) && rig_below(seed, 2))
            break;
        call.operands[i] = (struct operand){random_view(seed, dtype, rank, shape),
                                            .array = overlaps ? op->operand_count : i + 1};
    }
    return call;
}

/* Arithmetic */

static const struct number zero, one = {1, 0};

static struct number reduced(int64_t re, int64_t im)
{
    return (struct number){(int32_t)((re % PRIME + PRIME) % PRIME),
                           (int32_t)((im % PRIME + PRIME) % PRIME)};
}

static struct number of(struct scalar scalar)
{
    return reduced((int64_t)scalar.re, (int64_t)scalar.im);
}

static struct number plus(struct number a, struct number b)
{
    return reduced((int64_t)a.re + b.re, (int64_t)a.im + b.im);
}

static struct number times(struct number a, struct number b)
{
    return reduced((int64_t)a.re * b.re - (int64_t)a.im * b.im,
                   (int64_t)a.re * b.im + (int64_t)a.im * b.re);
}

static struct number conjugate_if(bool condition, struct number a)
{
    return condition ? reduced(a.re, -a.im) : a;
}

static struct number inverse(struct number a)
{
    struct number result = conjugate_if(true, a);
    struct number power = times(a, result);

    for (int32_t exponent = PRIME - 2; exponent > 0; exponent /= 2, power = times(power, power))
        result = exponent % 2 ? times(result, power) : result;
    return result;
}

/* The reference. A vector counts as one column, and a matrix as a batch of one. */

struct site {
    const struct call *call;
    struct number *const *memory;
    int64_t batch;
};

static struct number *element(const struct site *site, int operand, int64_t i, int64_t j)
{
    const struct view *view = &site->call->operands[operand].view;
    int64_t nth = view->rank == 1 ? i : i * view->shape[view->rank - 1] + j;

    if (operand == call_matrix(site->call)) {
        struct layout layout = form_layout(&site->call->form, view);
        return &site->memory[operand][layout_at(&layout, i, j)];
    }
    if (view->rank == 3)
        nth += site->batch * view->shape[1] * view->shape[2];
    return &site->memory[operand][rig_index(view, nth)];
}

static struct number get(const struct site *site, int operand, int64_t i, int64_t j)
{
    const struct form *form = &site->call->form;
    bool has_form = operand == call_matrix(site->call);
    bool is_hermitian = has_form && form->structure == STRUCTURE_HERMITIAN;
    bool is_mirrored = has_form && !form_references(form, i, j);

    if (is_mirrored &&
        !((is_hermitian || form->structure == STRUCTURE_SYMMETRIC) && form_references(form, j, i)))
        return i == j && form->is_unit ? one : zero;

    struct number number =
        is_mirrored ? *element(site, operand, j, i) : *element(site, operand, i, j);
    assert_true(number.re >= 0);
    if (is_hermitian && i == j)
        number.im = 0;
    return conjugate_if(
        site->call->operands[operand].is_conjugated != (is_mirrored && is_hermitian), number);
}

static int64_t size_of(const struct call *call, int operand, int dimension)
{
    const struct view *view = &call->operands[operand].view;

    if (operand == call_matrix(call))
        return dimension == 0 ? call->form.rows : call->form.columns;
    return view->rank == 1 && dimension == 1 ? 1 : view->shape[(view->rank == 3) + dimension];
}

static struct number product(const struct site *site, int64_t i, int64_t j)
{
    struct number sum = zero;

    for (int64_t k = 0; k < size_of(site->call, GEMM_B, 0); k++)
        sum = plus(sum, times(get(site, GEMM_A, i, k), get(site, GEMM_B, k, j)));
    return times(of(site->call->params.alpha), sum);
}

static struct number outer_product(const struct site *site, int64_t i, int64_t j)
{
    bool is_hermitian = site->call->form.structure == STRUCTURE_HERMITIAN;
    int second = call_output(site->call) - 1;
    struct number sum = zero;

    for (int64_t k = 0; k < size_of(site->call, 0, 1); k++)
        sum = plus(sum,
                   times(get(site, 0, i, k), conjugate_if(is_hermitian, get(site, second, j, k))));
    return times(of(site->call->params.alpha), sum);
}

static struct number updated(const struct site *site, int64_t i, int64_t j)
{
    const struct call *call = site->call;
    struct number beta = call_family(call) == FAMILY_GER ? one : of(call->params.beta);
    int output = call_output(call);
    bool is_outer = call_matrix(call) == output;
    struct number sum = is_outer ? outer_product(site, i, j) : product(site, i, j);

    if (is_outer && output == 2 && call->form.structure != STRUCTURE_GENERAL)
        sum = plus(sum, conjugate_if(call->form.structure == STRUCTURE_HERMITIAN,
                                     outer_product(site, j, i)));
    return beta.re || beta.im ? plus(sum, times(beta, get(site, output, i, j))) : sum;
}

static struct number mapped(const struct site *site, int operand, int64_t i)
{
    const struct call *call = site->call;
    const double *row = call->params.rotation[operand];

    if (call->op == OP_SWAP || call->op == OP_COPY)
        return get(site, !operand, i, 0);
    if (call->op == OP_SCAL || call->op == OP_AXPY)
        return plus(times(of(call->params.alpha), get(site, VECTOR_X, i, 0)),
                    call->op == OP_AXPY ? get(site, VECTOR_Y, i, 0) : zero);
    return plus(times(reduced((int64_t)row[0], 0), get(site, VECTOR_X, i, 0)),
                times(reduced((int64_t)row[1], 0), get(site, VECTOR_Y, i, 0)));
}

/* Stands for every reduction: it tells each element, its position, and their order. */
static void reduce(const struct site *site, int64_t start)
{
    const struct call *call = site->call;
    int output = call_output(call);
    struct number sum =
        call->operands[output].access == ACCESS_UPDATE ? get(site, output, 0, 0) : one;

    for (int64_t i = 0; i < size_of(call, VECTOR_X, 0); i++)
        sum = plus(times(sum, reduced(start + i + 2, 0)),
                   times(get(site, VECTOR_X, i, 0), get(site, output - 1, i, 0)));
    *element(site, output, 0, 0) = sum;
}

/* `results` has the unknowns that are found already, by rows. */
static struct number solved(const struct site *site, const struct number *results, int64_t i,
                            int64_t j)
{
    const struct call *call = site->call;
    struct number sum = zero;

    if (scalar_is(call->params.alpha, 0))
        return zero;
    for (int64_t k = 0; k < call->form.rows; k++)
        if (k != i)
            sum = plus(sum,
                       times(get(site, GEMM_A, i, k), results[k * size_of(call, GEMM_B, 1) + j]));
    sum = plus(times(of(call->params.alpha), get(site, GEMM_B, i, j)), times(reduced(-1, 0), sum));
    return times(sum, inverse(get(site, GEMM_A, i, i)));
}

static bool is_written(const struct call *call, int operand, int64_t i, int64_t j)
{
    return operand != call_matrix(call) || call->params.fills_both ||
           form_references(&call->form, i, j);
}

static struct number result(const struct site *site, int operand, const struct number *results,
                            int64_t i, int64_t j)
{
    const struct call *call = site->call;
    bool is_stored = operand != call_matrix(call) || form_references(&call->form, i, j);

    switch (call_family(call)) {
    case FAMILY_TRANSPOSE:
        return conjugate_if(call->params.conjugate, get(site, TRANSPOSE_A, j, i));
    case FAMILY_MAP:
        return mapped(site, operand, i);
    case FAMILY_TRSV:
    case FAMILY_TRSM:
        return solved(site, results, i, j);
    case FAMILY_TRMV:
    case FAMILY_TRMM:
        return scalar_is(call->params.alpha, 0) ? zero : product(site, i, j);
    default:
        return is_stored
                   ? updated(site, i, j)
                   : conjugate_if(call->form.structure == STRUCTURE_HERMITIAN, updated(site, j, i));
    }
}

static void compute_matrix(const struct site *site)
{
    const struct call *call = site->call;
    int64_t columns = size_of(call, call_output(call), 1);
    int64_t count = size_of(call, call_output(call), 0) * columns;
    struct number *results = test_calloc(LIMIT_OPERANDS * count + 1, sizeof *results);

    for (int pass = 0; pass < 2 * LIMIT_OPERANDS; pass++) {
        int operand = pass % LIMIT_OPERANDS;
        struct number *own = results + operand * count;

        for (int64_t nth = 0; nth < count && (call->operands[operand].access & ACCESS_WRITE);
             nth++) {
            int64_t at = call->form.is_upper ? count - 1 - nth : nth;

            if (!is_written(call, operand, at / columns, at % columns))
                continue;
            if (pass < LIMIT_OPERANDS)
                own[at] = result(site, operand, own, at / columns, at % columns);
            else
                *element(site, operand, at / columns, at % columns) = own[at];
        }
    }
    test_free(results);
}

void rig_compute(const struct call *call, struct number *const *memory, int64_t start)
{
    const struct view *output = &call->operands[call_output(call)].view;
    struct site site = {call, memory, 0};

    if (call_family(call) == FAMILY_REDUCE)
        reduce(&site, start);
    else
        for (; site.batch < (output->rank == 3 ? output->shape[0] : 1); site.batch++)
            compute_matrix(&site);
}
