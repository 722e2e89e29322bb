/* BLAS level 1 on every device, against a long double reference. */
#include "tests/unit/vector_rig.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#define SB 0.5

static const enum op_id maps[] = {OP_SWAP, OP_SCAL, OP_COPY, OP_AXPY, OP_ROT, OP_ROTM};
static const enum op_id reductions[] = {OP_DOTU,  OP_DOTC,  OP_NRM2,  OP_ASUM,
                                        OP_IAMAX, OP_DSDOT, OP_SDSDOT};

static bool takes(const struct rig *rig, enum op_id op, enum dtype dtype)
{
    return (op_get(op)->dtypes & 1U << dtype) &&
           (rig->device->info.has_doubles || (op != OP_DSDOT && op != OP_SDSDOT));
}

static void expect_map(const struct call *call, struct sample *x, struct sample *y)
{
    number alpha = complex_from(call->params.alpha.re, call->params.alpha.im);
    double c = call->params.c, s = call->params.s;
    const double *h = call->params.param;

    for (int64_t i = 0; i < x->view.shape[0]; i++) {
        number a = sample_at(x, i, 0), b = sample_at(y, i, 0);
        const number results[OP_COUNT][2] = {
            [OP_SWAP] = {b, a},
            [OP_SCAL] = {alpha * a, b},
            [OP_COPY] = {a, a},
            [OP_AXPY] = {a, alpha * a + b},
            [OP_ROT] = {c * a + s * b, c * b - s * a},
            [OP_ROTM] = {h[1] * a + h[3] * b, h[2] * a + h[4] * b},
        };

        sample_set(x, i, 0, results[call->op][0]);
        sample_set(y, i, 0, results[call->op][1]);
    }
}

static void check_map(struct rig *rig, enum op_id op, struct sample x, struct sample y)
{
    struct call call;
    struct launch launch;

    call_init(&call, op);
    call.params.alpha = (struct scalar){-2, dtype_is_complex(x.view.dtype) ? 3 : 0};
    call.params.c = 0.5;
    call.params.s = -2;
    memcpy(call.params.param, (double[]){-1, 2, 3, -4, 5}, sizeof call.params.param);
    launch = launch_for(rig, &call, (struct sample *[]){&x, op == OP_SCAL ? NULL : &y, NULL});
    rig_launch(rig, &launch);
    expect_map(&call, &x, &y);
    sample_assert_equal(rig, &x, op_get(op)->name);
    sample_assert_equal(rig, &y, op_get(op)->name);
    sample_free(&x);
    sample_free(&y);
}

/* The first trial is long and aligned; the others are shorter and shorter, and lie anyhow. */
#define TRIALS 6

static struct sample vector_for(struct rig *rig, enum dtype dtype, int64_t count, int trial,
                                bool is_written)
{
    int64_t choices = is_written ? WRITABLE_ARRANGEMENTS : ARRANGEMENTS;

    return vector_new(rig, dtype, count, trial == 0 ? BY_ROWS : rig_random(rig, choices));
}

static int64_t count_for(struct rig *rig, int trial)
{
    int64_t limit = MAX(rig_size(rig, 500, 50000, 200000) >> (trial > 1 ? 3 * trial - 3 : 0), 1);

    return limit + rig_random(rig, limit);
}

static void maps_match_the_reference(void **state)
{
    struct rig *rig = *state;

    for (int t = 0; t < rig->type_count; t++) {
        for (size_t o = 0; o < COUNT_OF(maps); o++) {
            bool writes_x = maps[o] != OP_COPY && maps[o] != OP_AXPY;

            for (int trial = 0; trial < TRIALS && takes(rig, maps[o], rig->types[t]); trial++) {
                int64_t count = count_for(rig, trial);
                struct sample x = vector_for(rig, rig->types[t], count, trial, writes_x);

                check_map(rig, maps[o], x, vector_for(rig, rig->types[t], count, trial, true));
            }
        }
    }
}

static void swap_keeps_every_bit(void **state)
{
    struct rig *rig = *state;
    int64_t count = count_for(rig, 0);
    struct sample x = sample_new(rig, DTYPE_FLOAT32, count, 1, BY_ROWS);
    struct sample y = sample_new(rig, DTYPE_FLOAT32, count, 1, BY_ROWS);
    struct call call;
    struct launch launch;

    call_init(&call, OP_SWAP);
    launch = launch_for(rig, &call, (struct sample *[]){&x, &y, NULL});
    rig_launch(rig, &launch);
    sample_fetch(rig, &y);
    assert_memory_equal(x.bytes + sample_place(&x, 0, 0), y.bytes + sample_place(&y, 0, 0),
                        view_bytes(&x.view));
    sample_free(&x);
    sample_free(&y);
}

static void a_real_factor_scales_part_by_part(void **state)
{
    struct rig *rig = *state;
    struct sample x = vector_of(rig, DTYPE_COMPLEX64, (number[]){complex_from(INFINITY, 1)}, 1);
    struct call call;
    struct launch launch;

    call_init(&call, OP_SCAL);
    call.params.alpha.re = 2;
    launch = launch_for(rig, &call, (struct sample *[]){&x, NULL});
    rig_launch(rig, &launch);
    sample_set(&x, 0, 0, complex_from(INFINITY, 2));
    sample_assert_held(rig, &x, "x");
    sample_free(&x);
}

/* Runs a reduction as two tasks, or as one if `cut` is 0. `y` is NULL unless it is a dot. */
static number reduce(struct rig *rig, enum op_id op, struct sample *x, struct sample *y,
                     int64_t cut)
{
    int64_t bounds[] = {0, cut, x->view.shape[0]};
    struct call call;

    call_init(&call, op);
    call.params.sb = op == OP_SDSDOT ? SB : 0;

    struct launch whole = launch_for(rig, &call, (struct sample *[]){x, y, NULL});
    int output = call_output(&call);
    struct view *view = &call.operands[output].view;
    struct sample value = sample_new(rig, view->dtype, view->shape[0], 1, PADDED_COLUMNS);

    sample_upload(rig, &value);
    view->offset = value.view.offset;
    whole.memory[output] = value.memory;
    for (int i = cut == 0; i < 2; i++) {
        struct call task = call;
        struct launch launch = whole;
        int64_t origin[LIMIT_AXES] = {bounds[i]};

        for (int operand = 0; operand < output; operand++)
            view_narrow(&task.operands[operand].view, 0, bounds[i], bounds[i + 1] - bounds[i]);
        task.operands[output].access = bounds[i] > 0 ? ACCESS_UPDATE : ACCESS_WRITE;
        launch.call = &task;
        launch.origin = origin;
        launch.scratch_bytes = LEAST_SCRATCH_BYTES;
        rig_launch(rig, &launch);
    }

    unsigned char *held = sample_download(rig, &value);
    size_t place = sample_place(&value, 0, 0);

    memcpy(value.bytes + place, held + place, VALUE_BYTES);
    free(held);
    sample_assert_held(rig, &value, "the value's surroundings");

    number result = sample_at(&value, 0, 0);

    sample_free(&value);
    return result;
}

static long double magnitude(number value)
{
    return fabsl(creall(value)) + fabsl(cimagl(value));
}

static number expected_value(enum op_id op, const struct sample *x, const struct sample *y)
{
    number sum = op == OP_SDSDOT ? SB : 0;
    int64_t largest = -1;

    for (int64_t i = 0; i < x->view.shape[0]; i++) {
        number a = sample_at(x, i, 0), b = op == OP_NRM2 ? a : sample_at(y, i, 0);

        sum += op == OP_ASUM ? magnitude(a) : op == OP_DOTC || op == OP_NRM2 ? conjl(a) * b : a * b;
        if (i == 0 || magnitude(a) > magnitude(sample_at(x, largest, 0)))
            largest = i;
    }
    return op == OP_IAMAX ? largest : op == OP_NRM2 ? sqrtl(creall(sum)) : sum;
}

/* Allows for a square root and a few roundings. */
static void assert_near(number got, number expected, enum dtype dtype, int ulps, const char *what)
{
    long double epsilon = dtype_is_double(dtype) ? DBL_EPSILON : FLT_EPSILON;

    if (got != expected && !(cabsl(got - expected) <= ulps * epsilon * cabsl(expected)))
        fail_msg("%s in %s gave %Lg%+Lgi, not %Lg%+Lgi", what, dtype_name(dtype), creall(got),
                 cimagl(got), creall(expected), cimagl(expected));
}

static bool is_dot(enum op_id op)
{
    return op_get(op)->operand_count == 3;
}

static void check_reduction(struct rig *rig, enum op_id op, struct sample x, struct sample y)
{
    int64_t count = x.view.shape[0];
    enum dtype dtype = x.view.dtype;

    /* The largest magnitude, twice. */
    for (int i = 0; i < 2 && count > 0; i++)
        sample_set(&x, rig_random(rig, count), 0, i ? -7 : dtype_is_complex(dtype) ? 3 - 4 * I : 7);

    number expected = expected_value(op, &x, &y);

    for (int tasks = 1; tasks <= 2; tasks++) {
        number got = reduce(rig, op, &x, is_dot(op) ? &y : NULL, tasks == 2 ? count / 3 : 0);

        assert_near(got, expected, dtype, op == OP_NRM2 ? 4 : 0, op_get(op)->name);
    }
    sample_free(&x);
    sample_free(&y);
}

static void reductions_match_the_reference(void **state)
{
    struct rig *rig = *state;

    for (int t = 0; t < rig->type_count; t++) {
        for (size_t o = 0; o < COUNT_OF(reductions); o++) {
            for (int trial = 0; trial <= TRIALS && takes(rig, reductions[o], rig->types[t]);
                 trial++) {
                int64_t count = trial < TRIALS ? count_for(rig, trial) : 0;
                struct sample x = vector_for(rig, rig->types[t], count, trial, false);

                check_reduction(rig, reductions[o], x,
                                vector_for(rig, rig->types[t], count, trial, false));
            }
        }
    }
}

static number reduce_values(struct rig *rig, enum op_id op, enum dtype dtype, const number *values,
                            int64_t count, int64_t cut)
{
    struct sample x = vector_of(rig, dtype, values, count);
    number result = reduce(rig, op, &x, NULL, cut);

    sample_free(&x);
    return result;
}

static void nrm2_neither_overflows_nor_underflows(void **state)
{
    struct rig *rig = *state;

    assert_near(reduce_values(rig, OP_NRM2, DTYPE_FLOAT32, (number[]){3e30, 4e30}, 2, 0), 5e30,
                DTYPE_FLOAT32, 4, "nrm2");
    for (int t = 0; t < rig->type_count; t++) {
        int limit = dtype_is_double(rig->types[t]) ? DBL_MAX_EXP - 6 : FLT_MAX_EXP - 6;

        /* 5 and 12 lie on either side of every threshold in turn. */
        for (int power = -limit; power <= limit; power += rig->scale == SCALE_SIMULATOR ? 23 : 1) {
            number values[] = {ldexpl(5, power), ldexpl(-12, power)};

            assert_near(reduce_values(rig, OP_NRM2, rig->types[t], values, 2, power & 1),
                        ldexpl(13, power), rig->types[t], 4, "nrm2");
        }
        assert_true(reduce_values(rig, OP_NRM2, rig->types[t], (number[]){1, -INFINITY}, 2, 0) ==
                    INFINITY);
        assert_true(isnan(
            creall(reduce_values(rig, OP_NRM2, rig->types[t], (number[]){INFINITY, NAN}, 2, 0))));
    }
}

static void iamax_treats_ties_and_nan_as_the_reference_does(void **state)
{
    static const struct {
        number values[3];
        int index;
    } cases[] = {
        {{1, -5, 2}, 1},      {{0, 0, 0}, 0},   {{1, -5, 5}, 1},
        {{NAN, 1, 2}, 0},     {{1, NAN, 2}, 2}, {{1, NAN, NAN}, 0},
        {{NAN, NAN, NAN}, 0}, {{0, NAN, 0}, 0}, {{1, INFINITY, -INFINITY}, 1},
    };
    struct rig *rig = *state;

    for (int t = 0; t < rig->type_count; t++)
        for (size_t i = 0; i < COUNT_OF(cases); i++)
            for (int cut = 0; cut < 3; cut++)
                assert_near(reduce_values(rig, OP_IAMAX, rig->types[t], cases[i].values, 3, cut),
                            cases[i].index, rig->types[t], 0, "iamax");
}

static void wide_dots_sum_in_double_precision(void **state)
{
    struct rig *rig = *state;

    if (!rig->device->info.has_doubles)
        skip();

    struct sample x = vector_of(rig, DTYPE_FLOAT32, (number[]){4097, 1, -4096}, 3);
    struct sample y = vector_of(rig, DTYPE_FLOAT32, (number[]){4097, 1, 4098}, 3);

    assert_near(reduce(rig, OP_DSDOT, &x, &y, 1), 2, DTYPE_FLOAT64, 0, "dsdot");
    assert_near(reduce(rig, OP_SDSDOT, &x, &y, 1), 2 + SB, DTYPE_FLOAT32, 0, "sdsdot");
    sample_free(&x);
    sample_free(&y);
}

static void sums_do_not_depend_on_where_vectors_lie(void **state)
{
    static const enum op_id ops[] = {OP_DOTC, OP_NRM2, OP_ASUM};
    struct rig *rig = *state;
    int64_t count = rig_size(rig, 9001, 100003, 300007);

    for (int t = 0; t < rig->type_count; t++) {
        number first[COUNT_OF(ops)];

        for (enum arrangement way = BY_COLUMNS; way < WRITABLE_ARRANGEMENTS; way++) {
            struct sample x = sample_new(rig, rig->types[t], count, 1, way);
            struct sample y = sample_new(rig, rig->types[t], count, 1, way);

            sample_fill_fractions(&x, 1);
            sample_fill_fractions(&y, 2);
            for (size_t o = 0; o < COUNT_OF(ops); o++) {
                number got = reduce(rig, ops[o], &x, is_dot(ops[o]) ? &y : NULL, 0);

                first[o] = way == BY_COLUMNS ? got : first[o];
                assert_near(got, first[o], rig->types[t], 0, op_get(ops[o])->name);
            }
            sample_free(&x);
            sample_free(&y);
        }
    }
}

static void indices_hold_past_2_to_the_31(void **state)
{
    struct rig *rig = *state;
    struct sample x = vector_new(rig, DTYPE_FLOAT32, 1001, REVERSED);

    if (!sample_move_far(rig, &x)) {
        sample_free(&x);
        skip();
    }
    assert_near(reduce(rig, OP_ASUM, &x, NULL, 0), expected_value(OP_ASUM, &x, &x), DTYPE_FLOAT32,
                0, "asum");
    check_map(rig, OP_SWAP, x, vector_new(rig, DTYPE_FLOAT32, 1001, BY_ROWS));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(maps_match_the_reference),
        cmocka_unit_test(swap_keeps_every_bit),
        cmocka_unit_test(a_real_factor_scales_part_by_part),
        cmocka_unit_test(reductions_match_the_reference),
        cmocka_unit_test(nrm2_neither_overflows_nor_underflows),
        cmocka_unit_test(iamax_treats_ties_and_nan_as_the_reference_does),
        cmocka_unit_test(wide_dots_sum_in_double_precision),
        cmocka_unit_test(sums_do_not_depend_on_where_vectors_lie),
        cmocka_unit_test(indices_hold_past_2_to_the_31),
    };

    return rig_run(tests, COUNT_OF(tests));
}
