/* BLAS level 2 on every device, against a long double reference with its own indexing. */
#include "tests/unit/vector_rig.h"

#include <string.h>

/* A call as a user would state it. A triangle or a full matrix is the widest band. */
struct problem {
    struct call call;
    const struct op *op;
    enum dtype dtype;
    int64_t rows, columns, below, above;
    struct sample a;
    uint64_t scratch_bytes;
};

static bool is_stored(const struct problem *problem, int64_t i, int64_t j)
{
    return i - j <= problem->below && j - i <= problem->above &&
           !(i == j && problem->call.params.diag == DIAG_U);
}

/* The row and column in the array. */
struct place {
    int64_t row, column;
};

static struct place place_of(const struct problem *problem, int64_t i, int64_t j)
{
    if (problem->op->storage == STORAGE_BAND)
        return (struct place){problem->above + i - j, j};
    if (problem->op->storage == STORAGE_FULL)
        return (struct place){i, j};
    if (problem->call.params.uplo == UPLO_U)
        return (struct place){i + j * (j + 1) / 2, 0};
    return (struct place){i + j * (2 * problem->rows - j - 1) / 2, 0};
}

static number stored_at(const struct problem *problem, int64_t i, int64_t j)
{
    struct place place = place_of(problem, i, j);
    number value = sample_at(&problem->a, place.row, place.column);

    return i == j && problem->op->structure == STRUCTURE_HERMITIAN ? creall(value) : value;
}

static void store_at(struct problem *problem, int64_t i, int64_t j, number value)
{
    struct place place = place_of(problem, i, j);

    sample_set(&problem->a, place.row, place.column, value);
}

static number entry_at(const struct problem *problem, int64_t i, int64_t j)
{
    enum structure structure = problem->op->structure;

    if (is_stored(problem, i, j))
        return stored_at(problem, i, j);
    if (structure == STRUCTURE_GENERAL || structure == STRUCTURE_TRIANGULAR)
        return i == j;
    return structure == STRUCTURE_HERMITIAN ? conjl(stored_at(problem, j, i))
                                            : stored_at(problem, j, i);
}

/* Row i of the matrix, as `trans` has it, times x. */
static number row_times(const struct problem *problem, int64_t i, const struct sample *x)
{
    int trans = problem->call.params.transa;
    int64_t before = trans == TRANS_N ? problem->below : problem->above;
    int64_t after = trans == TRANS_N ? problem->above : problem->below;
    number sum = 0;

    if (problem->op->structure == STRUCTURE_SYMMETRIC ||
        problem->op->structure == STRUCTURE_HERMITIAN)
        before = after = before + after;
    for (int64_t j = MAX(i - before, 0); j < MIN(i + after + 1, x->view.shape[0]); j++) {
        number entry = trans == TRANS_N ? entry_at(problem, i, j) : entry_at(problem, j, i);

        sum += (trans == TRANS_C ? conjl(entry) : entry) * sample_at(x, j, 0);
    }
    return sum;
}

/* Dividing by a triangular matrix's diagonal is exact, and a Hermitian one hides a NaN. */
static number random_entry(struct rig *rig, const struct problem *problem, bool is_diagonal)
{
    static const number divisors[] = {1, -2, 0.5, -I, 2 * I, 1 + I};
    number value = random_whole(rig, problem->dtype);

    if (is_diagonal && problem->op->structure == STRUCTURE_TRIANGULAR)
        return divisors[rig_random(rig, dtype_is_complex(problem->dtype) ? COUNT_OF(divisors) : 3)];
    if (is_diagonal && problem->op->structure == STRUCTURE_HERMITIAN)
        return complex_from((double)creall(value), NAN);
    return value;
}

static void make_matrix(struct rig *rig, struct problem *problem, enum arrangement arrangement)
{
    int64_t rows = problem->rows, columns = problem->columns;

    if (problem->op->storage == STORAGE_BAND)
        rows = problem->below + problem->above + 1;
    if (problem->op->storage == STORAGE_PACKED) {
        rows = rows * (rows + 1) / 2;
        columns = 1;
    }
    problem->a = sample_new(rig, problem->dtype, rows, columns, arrangement);
    sample_fill(&problem->a, complex_from(NAN, NAN));
    for (int64_t j = 0; j < problem->columns; j++)
        for (int64_t i = MAX(j - problem->above, 0); i < MIN(j + problem->below + 1, problem->rows);
             i++)
            if (is_stored(problem, i, j))
                store_at(problem, i, j, random_entry(rig, problem, i == j));
}

/* A band reaches up to `reach` from the diagonal. Choices that are not given are random. */
static struct problem problem_new(struct rig *rig, enum op_id id, enum dtype dtype, int64_t rows,
                                  int64_t columns, int64_t reach)
{
    const struct op *op = op_get(id);
    struct problem problem = {.op = op, .dtype = dtype, .rows = rows, .columns = rows};
    struct params *params = &problem.call.params;
    bool is_band = op->storage == STORAGE_BAND;

    call_init(&problem.call, id);
    if (op->structure == STRUCTURE_GENERAL) {
        problem.columns = columns;
        problem.below = params->kl = is_band ? rig_random(rig, reach + 1) : rows;
        problem.above = params->ku = is_band ? reach - problem.below : columns;
        params->m = rows;
    } else {
        params->uplo = (int)rig_random(rig, 2);
        params->k = is_band ? reach : rows;
        *(params->uplo == UPLO_U ? &problem.above : &problem.below) = params->k;
    }
    if (op->structure == STRUCTURE_TRIANGULAR)
        params->diag = (int)rig_random(rig, 2);
    if (op->structure == STRUCTURE_TRIANGULAR ||
        (op->structure == STRUCTURE_GENERAL && op->family == FAMILY_GEMV))
        params->transa = (int)rig_random(rig, 3);
    problem.scratch_bytes = rig_random(rig, 2) ? LEAST_SCRATCH_BYTES : 0;
    return problem;
}

static struct sample any_vector(struct rig *rig, enum dtype dtype, int64_t count, bool is_written)
{
    int64_t choices = is_written ? WRITABLE_ARRANGEMENTS : ARRANGEMENTS;

    return vector_new(rig, dtype, count, rig_random(rig, 3) ? rig_random(rig, choices) : BY_ROWS);
}

/* Leaves the problem's own call as it was stated. */
static void run(struct rig *rig, const struct problem *problem, struct sample *const *samples)
{
    struct call call = problem->call;
    struct launch launch = launch_for(rig, &call, samples);

    launch.scratch_bytes = problem->scratch_bytes;
    if (!call.is_idle)
        rig_launch(rig, &launch);
}

static struct phrase describe(const struct problem *problem)
{
    const struct params *params = &problem->call.params;
    struct phrase phrase = {""};

    text_append(phrase.text, sizeof phrase.text, "%s %dx%d %d,%d %c%c %d,%d", problem->op->name,
                (int)problem->rows, (int)problem->columns, (int)problem->below, (int)problem->above,
                "NTC"[params->transa], "NU"[params->diag], (int)problem -> a.view.strides[0],
                (int)problem->a.view.strides[1]);
    return phrase;
}

static void check_product(struct rig *rig, struct problem *problem)
{
    bool is_transposed = problem->call.params.transa != TRANS_N;
    int64_t rows = is_transposed ? problem->columns : problem->rows;
    struct sample x =
        any_vector(rig, problem->dtype, problem->rows + problem->columns - rows, false);
    struct sample y = any_vector(rig, problem->dtype, rows, true);
    number alpha = random_whole(rig, problem->dtype) + 4;
    number beta = rig_random(rig, 2) ? random_whole(rig, problem->dtype) : 0;

    if (beta == 0)
        sample_fill(&y, NAN);
    problem->call.params.alpha = scalar_of(alpha);
    problem->call.params.beta = scalar_of(beta);
    run(rig, problem, (struct sample *[]){&problem->a, &x, &y, NULL});
    for (int64_t i = 0; i < rows; i++)
        sample_set(&y, i, 0,
                   alpha * row_times(problem, i, &x) +
                       (beta != 0 ? beta * sample_at(&y, i, 0) : 0));
    sample_assert_equal(rig, &y, describe(problem).text);
    sample_free(&x);
    sample_free(&y);
}

/* A product goes from `small` to its image, and a solve goes back. */
static void check_triangular(struct rig *rig, struct problem *problem)
{
    bool solves = problem->op->family == FAMILY_TRSV;
    struct sample small = vector_new(rig, problem->dtype, problem->rows, BY_ROWS);
    struct sample x = any_vector(rig, problem->dtype, problem->rows, true);

    for (int64_t i = 0; i < problem->rows; i++)
        sample_set(&x, i, 0, solves ? row_times(problem, i, &small) : sample_at(&small, i, 0));
    run(rig, problem, (struct sample *[]){&problem->a, &x, NULL});
    for (int64_t i = 0; i < problem->rows; i++)
        sample_set(&x, i, 0, solves ? sample_at(&small, i, 0) : row_times(problem, i, &small));
    sample_assert_equal(rig, &x, describe(problem).text);
    sample_free(&small);
    sample_free(&x);
}

static number conjugate_if(bool conjugate, number value)
{
    return conjugate ? conjl(value) : value;
}

static void check_update(struct rig *rig, struct problem *problem)
{
    const struct op *op = problem->op;
    bool has_y = op->operand_count == 3, has_mirror = has_y && op->structure != STRUCTURE_GENERAL;
    bool conjugate = op->structure == STRUCTURE_HERMITIAN || problem->call.op == OP_GERC;
    struct sample x = any_vector(rig, problem->dtype, problem->rows, false);
    struct sample y = any_vector(rig, problem->dtype, problem->columns, false);
    number alpha = has_y ? random_whole(rig, problem->dtype) + 4 : -2;

    problem->call.params.alpha = scalar_of(alpha);
    run(rig, problem,
        (struct sample *[]){&x, has_y ? &y : &problem->a, has_y ? &problem->a : NULL, NULL});
    for (int64_t j = 0; j < problem->columns; j++) {
        for (int64_t i = MAX(j - problem->above, 0); i < MIN(j + problem->below + 1, problem->rows);
             i++) {
            number sum = alpha * sample_at(&x, i, 0) *
                         conjugate_if(conjugate, sample_at(has_y ? &y : &x, j, 0));

            if (has_mirror)
                sum += sample_at(&y, i, 0) * conjugate_if(conjugate, alpha * sample_at(&x, j, 0));
            store_at(problem, i, j, stored_at(problem, i, j) + sum);
        }
    }
    sample_assert_equal(rig, &problem->a, describe(problem).text);
    sample_free(&x);
    sample_free(&y);
}

static void check(struct rig *rig, struct problem *problem)
{
    if (problem->op->family == FAMILY_GEMV)
        check_product(rig, problem);
    else if (problem->op->family == FAMILY_GER)
        check_update(rig, problem);
    else
        check_triangular(rig, problem);
    sample_free(&problem->a);
}

/* Tries each operation in each type, `trials` times, with sides from `side` to twice that. */
static void check_all(struct rig *rig, int trials, int64_t side)
{
    int turn = 0;

    for (int t = 0; t < rig->type_count; t++) {
        for (enum op_id op = OP_GEMV; op <= OP_HPR2; op++) {
            for (int trial = 0; trial < trials && op_get(op)->dtypes & 1U << rig->types[t];
                 trial++) {
                int64_t rows = side + rig_random(rig, side), columns = side + rig_random(rig, side);
                int64_t reach = rig_random(rig, rig_random(rig, 4) ? 2 * side : 4);
                struct problem problem = problem_new(rig, op, rig->types[t], rows, columns, reach);

                make_matrix(rig, &problem, turn++ % WRITABLE_ARRANGEMENTS);
                check(rig, &problem);
            }
        }
        turn++;
    }
}

static void small_problems_match_the_reference(void **state)
{
    struct rig *rig = *state;

    check_all(rig, 1, 1);
    check_all(rig, (int)rig_size(rig, 1, 6, 6), 9);
}

static void tiled_problems_match_the_reference(void **state)
{
    struct rig *rig = *state;

    check_all(rig, (int)rig_size(rig, 1, 6, 6), 49);
    check_all(rig, (int)rig_size(rig, 0, 1, 2), 260);
}

/* Each is cut into slots, batches or windows, by rows and by columns. */
static void large_problems_match_the_reference(void **state)
{
    static const struct {
        enum op_id op;
        int64_t rows, columns, reach;
    } cases[] = {
        {OP_GEMV, 3, 70001, 0},     {OP_GEMV, 70001, 3, 0},   {OP_GEMV, 21, 20000, 0},
        {OP_GEMV, 20000, 21, 0},    {OP_GEMV, 1100, 1300, 0}, {OP_GERC, 5, 30001, 0},
        {OP_GERC, 30001, 5, 0},     {OP_HEMV, 1500, 0, 0},    {OP_HBMV, 9000, 0, 70},
        {OP_GBMV, 3000, 2500, 400}, {OP_TRMV, 1200, 0, 0},    {OP_TBMV, 70001, 0, 2},
        {OP_TBMV, 33001, 0, 50},    {OP_TRSV, 1100, 0, 0},    {OP_TBSV, 2000, 0, 300},
        {OP_TBSV, 9001, 0, 3},
    };
    struct rig *rig = *state;

    if (rig->scale == SCALE_SIMULATOR)
        skip();
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        struct problem problem =
            problem_new(rig, cases[i / 2].op, rig->types[rig_random(rig, rig->type_count)],
                        cases[i / 2].rows, cases[i / 2].columns, cases[i / 2].reach);

        problem.scratch_bytes = LEAST_SCRATCH_BYTES;
        make_matrix(rig, &problem, i % 2 ? BY_ROWS : BY_COLUMNS);
        check(rig, &problem);
    }
}

/* Runs a gemv's rows from `first` on as one task. */
static void run_rows(struct rig *rig, struct launch launch, int64_t first, int64_t count)
{
    struct call task = *launch.call;

    form_narrow(&task.form, &task.operands[GEMV_A].view, (struct range){first, count},
                (struct range){0, task.form.columns});
    view_narrow(&task.operands[GEMV_Y].view, 0, first, count);
    launch.call = &task;
    launch.scratch_bytes = first > 0 ? LEAST_SCRATCH_BYTES : 0;
    rig_launch(rig, &launch);
}

/* The whole product of an aligned matrix, or a product in three tasks of one that is not. */
static struct sample multiply_fractions(struct rig *rig, enum dtype dtype, int64_t rows,
                                        int64_t columns, enum arrangement arrangement,
                                        enum arrangement x_arrangement)
{
    bool is_whole = arrangement <= BY_COLUMNS;
    struct sample a = sample_new(rig, dtype, rows, columns, arrangement);
    struct sample x = sample_new(rig, dtype, columns, 1, x_arrangement);
    struct sample y = sample_new(rig, dtype, rows, 1, BY_ROWS);
    struct call call;
    struct launch launch;

    sample_fill_fractions(&a, 1);
    sample_fill_fractions(&x, 2);
    call_init(&call, OP_GEMV);
    launch = launch_for(rig, &call, (struct sample *[]){&a, &x, &y, NULL});
    run_rows(rig, launch, 0, is_whole ? rows : 1);
    if (!is_whole) {
        run_rows(rig, launch, 1, rows / 3);
        run_rows(rig, launch, 1 + rows / 3, rows - 1 - rows / 3);
    }
    sample_fetch(rig, &y);
    sample_free(&a);
    sample_free(&x);
    return y;
}

static void gemv_does_not_depend_on_alignment_or_on_cuts(void **state)
{
    struct rig *rig = *state;
    int64_t rows = rig_size(rig, 20, 100, 100), columns = rig_size(rig, 200, 6000, 6000);

    for (int t = 0; t < rig->type_count; t++) {
        for (int way = 0; way < 4; way++) {
            struct sample whole =
                multiply_fractions(rig, rig->types[t], rows, columns, BY_ROWS + way % 2, BY_ROWS);
            struct sample cut =
                multiply_fractions(rig, rig->types[t], rows, columns, PADDED_ROWS + way % 2,
                                   way / 2 ? REVERSED : PADDED_COLUMNS);

            assert_memory_equal(whole.bytes + sample_place(&whole, 0, 0),
                                cut.bytes + sample_place(&cut, 0, 0), view_bytes(&whole.view));
            sample_free(&whole);
            sample_free(&cut);
        }
    }
}

/* The blocks off a packed matrix's diagonal are general, but still packed. */
static void gemv_takes_a_block_of_a_packed_matrix(void **state)
{
    struct rig *rig = *state;
    struct problem problem = problem_new(rig, OP_SPMV, DTYPE_FLOAT32, 120, 0, 0);
    bool is_upper = problem.call.params.uplo == UPLO_U;
    struct range rows = {is_upper ? 3 : 61, 55}, columns = {is_upper ? 61 : 3, 55};
    struct sample x = vector_new(rig, DTYPE_FLOAT32, 120, BY_ROWS);
    struct sample y = vector_new(rig, DTYPE_FLOAT32, 120, BY_ROWS);
    struct call call = problem.call;
    struct launch launch;

    make_matrix(rig, &problem, PADDED_COLUMNS);
    launch = launch_for(rig, &call, (struct sample *[]){&problem.a, &x, &y, NULL});
    call.op = OP_GEMV;
    form_narrow(&call.form, &call.operands[GEMV_A].view, rows, columns);
    view_narrow(&call.operands[GEMV_X].view, 0, columns.start, columns.count);
    view_narrow(&call.operands[GEMV_Y].view, 0, rows.start, rows.count);
    rig_launch(rig, &launch);
    for (int64_t i = rows.start; i < rows.start + rows.count; i++) {
        number sum = 0;

        for (int64_t j = columns.start; j < columns.start + columns.count; j++)
            sum += stored_at(&problem, i, j) * sample_at(&x, j, 0);
        sample_set(&y, i, 0, sum);
    }
    sample_assert_equal(rig, &y, "y");
    sample_free(&problem.a);
    sample_free(&x);
    sample_free(&y);
}

/* The first unknown is no term of any other row of an upper triangle. */
static void an_inf_meets_only_referenced_entries(void **state)
{
    struct rig *rig = *state;

    for (enum arrangement way = BY_ROWS; way <= BY_COLUMNS; way++) {
        struct problem problem = {.op = op_get(OP_TRMV), DTYPE_FLOAT32, 70, 70, 0, 70};
        struct sample x = vector_new(rig, DTYPE_FLOAT32, 70, BY_ROWS);

        call_init(&problem.call, OP_TRMV);
        problem.call.params.uplo = UPLO_U;
        make_matrix(rig, &problem, way);
        for (int64_t i = 0; i < 3; i++)
            sample_set(&x, i, 0, INFINITY);
        run(rig, &problem, (struct sample *[]){&problem.a, &x, NULL});
        sample_fetch(rig, &x);
        for (int64_t i = 0; i < 70; i++)
            assert_int_equal(isfinite(creall(sample_at(&x, i, 0))) != 0, i >= 3);
        sample_free(&problem.a);
        sample_free(&x);
    }
}

/* y = alpha * [a] * [3] + beta * y. */
static void check_single(struct rig *rig, double alpha, number a, double beta, number y,
                         number expected)
{
    struct sample samples[] = {
        vector_of(rig, DTYPE_FLOAT32, &a, 1),
        vector_of(rig, DTYPE_FLOAT32, (number[]){3}, 1),
        vector_of(rig, DTYPE_FLOAT32, &y, 1),
    };
    struct problem problem = {0};

    call_init(&problem.call, OP_GEMV);
    problem.call.params.alpha.re = alpha;
    problem.call.params.beta.re = beta;
    run(rig, &problem, (struct sample *[]){&samples[0], &samples[1], &samples[2], NULL});
    sample_set(&samples[2], 0, 0, expected);
    sample_assert_equal(rig, &samples[2], "y");
    for (size_t i = 0; i < COUNT_OF(samples); i++)
        sample_free(&samples[i]);
}

static void a_zero_factor_reads_nothing(void **state)
{
    check_single(*state, 1, 2, 0, NAN, 6);
    check_single(*state, 0, NAN, 2, 3, 6);
}

static void syr2_keeps_its_increments_apart(void **state)
{
    struct rig *rig = *state;
    struct sample x = vector_of(rig, DTYPE_FLOAT32, (number[]){1, 2}, 2);
    struct sample y = vector_of(rig, DTYPE_FLOAT32, (number[]){3, NAN, 4}, 3);
    struct problem problem = {.a = sample_new(rig, DTYPE_FLOAT32, 2, 2, BY_COLUMNS)};

    y.view.shape[0] = y.view.strides[0] = 2;
    sample_fill(&problem.a, 0);
    call_init(&problem.call, OP_SYR2);
    problem.call.params.uplo = UPLO_U;
    run(rig, &problem, (struct sample *[]){&x, &y, &problem.a, NULL});
    sample_set(&problem.a, 0, 0, 6);
    sample_set(&problem.a, 0, 1, 10);
    sample_set(&problem.a, 1, 1, 16);
    sample_assert_equal(rig, &problem.a, "a");
    sample_free(&problem.a);
    sample_free(&x);
    sample_free(&y);
}

static void write_line(const struct rig *rig, cl_mem memory, float value, int64_t line, int64_t n)
{
    size_t bytes = (size_t)n * sizeof value;
    float *values = malloc(bytes);

    assert_non_null(values);
    for (int64_t i = 0; i < n; i++)
        values[i] = value;
    assert_int_equal(clEnqueueWriteBuffer(rig->device->compute, memory, CL_TRUE,
                                          (size_t)line * bytes, bytes, values, 0, NULL, NULL),
                     CL_SUCCESS);
    free(values);
}

/* Zeros, but for a last line of ones. Taken by rows it sums to n, and by columns it is copied. */
static void gemv_takes_more_than_2_to_the_31_elements(void **state)
{
    const int64_t n = 46400;
    struct rig *rig = *state;
    const struct device_info *info = &rig->device->info;
    uint64_t bytes = (uint64_t)(n * n) * sizeof(float);

    if (rig->scale != SCALE_GPU || bytes > MIN(info->max_allocation, info->memory_bytes / 4))
        skip();

    cl_mem memory = clCreateBuffer(rig->device->context, CL_MEM_READ_WRITE, bytes, NULL, NULL);
    struct sample x = vector_new(rig, DTYPE_FLOAT32, n, BY_ROWS);
    struct sample y = vector_new(rig, DTYPE_FLOAT32, n, BY_ROWS);

    assert_non_null(memory);
    write_line(rig, memory, NAN, n - 2, n);
    assert_int_equal(opencl_clear(rig->device->compute, memory, bytes), CL_SUCCESS);
    write_line(rig, memory, 1, n - 1, n);
    sample_fill(&x, 1);
    sample_upload(rig, &x);
    sample_upload(rig, &y);
    for (int trans = TRANS_N; trans <= TRANS_T; trans++) {
        struct call call;
        struct launch launch = {.call = &call, .memory = {memory, x.memory, y.memory}};
        struct error error;

        call_init(&call, OP_GEMV);
        call.params.transa = trans;
        call.operands[GEMV_A] = (struct operand){{DTYPE_FLOAT32, 2, 0, {n, n}, {n, 1}}, .array = 1};
        call.operands[GEMV_X] = (struct operand){x.view, .array = 2};
        call.operands[GEMV_Y] = (struct operand){y.view, .array = 3};
        assert_true(call_check(&call, &error));
        rig_launch(rig, &launch);
        sample_fill(&y, trans == TRANS_T);
        sample_set(&y, n - 1, 0, trans == TRANS_T ? 1 : n);
        sample_assert_equal(rig, &y, "y");
    }
    clReleaseMemObject(memory);
    sample_free(&x);
    sample_free(&y);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_problems_match_the_reference),
        cmocka_unit_test(tiled_problems_match_the_reference),
        cmocka_unit_test(large_problems_match_the_reference),
        cmocka_unit_test(gemv_does_not_depend_on_alignment_or_on_cuts),
        cmocka_unit_test(gemv_takes_a_block_of_a_packed_matrix),
        cmocka_unit_test(an_inf_meets_only_referenced_entries),
        cmocka_unit_test(a_zero_factor_reads_nothing),
        cmocka_unit_test(syr2_keeps_its_increments_apart),
        cmocka_unit_test(gemv_takes_more_than_2_to_the_31_elements),
    };

    return rig_run(tests, COUNT_OF(tests));
}
