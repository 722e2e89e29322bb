/*
 * The planners: seeded random calls of every operation, cut for small and slow devices and split
 * between them, must give exactly what the whole call gives, and touch nothing else.
 *
 * HCD_SEEDS sets how many calls of each operation run.
 */
#include "scheduler/nominal.h"
#include "scheduler/plans/fit.h"
#include "scheduler/region.h"
#include "tests/unit/plan_rig.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define LARGEST 28
#define ELEMENTS 8192 /* in each array */
#define LANES 3

struct trial {
    uint64_t seed;
    struct call call;
    struct plan plan;
    struct device_info devices[LANES];
    struct lane lanes[LANES];
    size_t lane_count;
    int homes[PLAN_ARRAYS]; /* where each of the plan's arrays is in `memory` */
    struct number memory[PLAN_ARRAYS][ELEMENTS], expected[PLAN_ARRAYS][ELEMENTS];
    uint8_t writers[PLAN_ARRAYS][ELEMENTS]; /* a bit for each lane whose regions covered it */
    bool is_unsent[PLAN_ARRAYS][ELEMENTS];  /* written, but not by a final task */
};

static void check(struct call *call)
{
    struct error error;

    if (!call_check(call, &error))
        fail_msg("%s", error.message);
}

static bool is_used(const struct call *call, int operand, int64_t nth)
{
    if (operand != call_matrix(call))
        return call->operands[operand].access & ACCESS_READ;
    return !call->params.fills_both && view_count(&call->operands[operand].view) > 0 &&
           form_references(&call->form, nth / call->form.columns, nth % call->form.columns);
}

/* Everything is poison but what the call may read. */
static void fill(struct trial *trial)
{
    const struct call *call = &trial->call;

    for (int i = 0; i < PLAN_ARRAYS; i++) {
        bool is_given = i < LIMIT_OPERANDS && call->operands[i].array;

        trial->homes[i] = is_given ? (int)call->operands[i].array - 1 : i;
        for (int64_t at = 0; at < ELEMENTS; at++)
            trial->memory[i][at] = NUMBER_POISON;
    }
    for (int i = 0; i <= call_output(call); i++) {
        const struct view *view = &call->operands[i].view;
        struct layout layout = form_layout(&call->form, view);
        bool has_form = i == call_matrix(call);
        int64_t columns = call->form.columns;

        /* One that goes through a temporary is copied whole. */
        bool is_copied = trial->homes[i] != i;
        for (int64_t nth = 0; is_copied && nth < view_count(view); nth++)
            trial->memory[trial->homes[i]][rig_index(view, nth)] =
                rig_number(&trial->seed, call->dtype);
        for (int64_t nth = 0; nth < (has_form ? call->form.rows * columns : view_count(view));
             nth++)
            if (is_used(call, i, nth))
                trial->memory[trial->homes[i]]
                             [has_form ? layout_at(&layout, nth / columns, nth % columns)
                                       : rig_index(view, nth)] =
                    rig_number(&trial->seed, call->dtype);
    }
    memcpy(trial->expected, trial->memory, sizeof trial->memory);
}

/* A device writes an output's whole region back, so no other may have any of it. */
static void note_write(struct trial *trial, const struct task *task, int operand, size_t lane)
{
    const struct view *view = &task->call.operands[operand].view;
    struct region region = region_of_view(view);
    int home = trial->homes[task->arrays[operand]];
    uint64_t size = dtype_size(view->dtype);

    for (uint64_t at = 0; at < region_bytes(region); at += size) {
        uint64_t index =
            (region.offset + at / region.width * region.pitch + at % region.width) / size;

        trial->writers[home][index] |= 1U << lane;
        assert_int_equal(trial->writers[home][index], 1U << lane);
        trial->is_unsent[home][index] = !task->is_final;
    }
}

/* The task sees only what its views hold, as on a device. */
static void run_task(struct trial *trial, const struct task *task, size_t lane)
{
    static struct number staged[LIMIT_OPERANDS][ELEMENTS];
    struct number *memory[LIMIT_OPERANDS];
    const struct call *call = &task->call;
    uint64_t bytes = task->scratch_bytes;

    for (int i = 0; i <= call_output(call); i++) {
        const struct view *view = &call->operands[i].view;

        memory[i] = staged[i];
        bytes += region_bytes(region_of_view(view));
        for (int64_t nth = 0; nth < view_count(view); nth++)
            staged[i][rig_index(view, nth)] =
                call->operands[i].access & ACCESS_READ
                    ? trial->memory[trial->homes[task->arrays[i]]][rig_index(view, nth)]
                    : NUMBER_POISON;
    }
    assert_true(bytes <= trial->devices[lane].memory_bytes);
    rig_compute(call, memory, task->origin[0]);
    for (int i = 0; i <= call_output(call); i++) {
        const struct view *view = &call->operands[i].view;
        bool writes = call->operands[i].access & ACCESS_WRITE;

        if (writes)
            note_write(trial, task, i, lane);
        for (int64_t nth = 0; nth < view_count(view); nth++) {
            if (writes)
                trial->memory[trial->homes[task->arrays[i]]][rig_index(view, nth)] =
                    staged[i][rig_index(view, nth)];
            staged[i][rig_index(view, nth)] = NUMBER_POISON;
        }
    }
}

static void start(struct trial *trial)
{
    struct lane *lanes[LANES];
    double shares[LANES];

    trial->lane_count = plan_can_split(&trial->plan) ? 1 + rig_below(&trial->seed, LANES) : 1;
    for (size_t i = 0; i < trial->lane_count; i++) {
        uint64_t bytes = 256U << rig_below(&trial->seed, 9);

        trial->devices[i] =
            (struct device_info){.class = rig_below(&trial->seed, 4) ? CLASS_DSP : CLASS_GPU,
                                 .memory_mode = MEMORY_BUFFER,
                                 .memory_bytes = bytes,
                                 .max_allocation = bytes / 2};
        lanes[i] = &trial->lanes[i];
        shares[i] = 2.0 * (double)(i + 1) / (double)(trial->lane_count * (trial->lane_count + 1));
    }
    plan_start(&trial->plan, lanes, shares, trial->lane_count);
}

/* Lanes take turns at random, and ask for tasks of any length. Returns how many there were. */
static uint64_t run_plan(struct trial *trial)
{
    uint64_t count = 0;

    start(trial);
    for (size_t idle = 0, lane = 0; idle < trial->lane_count;
         lane = (lane + 1) % trial->lane_count) {
        const struct device_info *device = &trial->devices[lane];
        double seconds = SLICE_SECONDS / (double)(1 << rig_below(&trial->seed, 8));
        struct task task = {0};

        idle = plan_has_next(&trial->plan, &trial->lanes[lane]) ? 0 : idle + 1;
        if (idle > 0 || rig_below(&trial->seed, 2))
            continue;
        plan_next(&trial->plan, &trial->lanes[lane],
                  &(struct offer){device, device->memory_bytes, seconds, ++count}, &task);
        run_task(trial, &task, lane);
    }
    return count;
}

static uint64_t run_trial(struct trial *trial, enum op_id op, uint64_t seed)
{
    struct number *expected[LIMIT_OPERANDS];
    struct error error;
    uint64_t tasks = 0;

    memset(trial, 0, sizeof *trial);
    trial->seed = seed * OP_COUNT + op;
    trial->call = rig_call(&trial->seed, op, LARGEST);
    check(&trial->call);
    if (!trial->call.operands[call_output(&trial->call)].array)
        trial->call.operands[call_output(&trial->call)].array = call_output(&trial->call) + 1;
    fill(trial);
    assert_true(plan_open(&trial->plan, &trial->call, &error));
    for (int i = 0; i < LIMIT_OPERANDS; i++)
        expected[i] = trial->expected[trial->homes[i]];
    if (!plan_is_empty(&trial->plan)) {
        rig_compute(&trial->call, expected, 0);
        tasks = run_plan(trial);
    }
    plan_close(&trial->plan);
    if (memcmp(trial->memory, trial->expected, LIMIT_OPERANDS * sizeof trial->memory[0]) != 0 ||
        memchr(trial->is_unsent, true, LIMIT_OPERANDS * sizeof trial->is_unsent[0]))
        fail_msg("%s went wrong with seed %ju", op_get(op)->name, (uintmax_t)seed);
    return tasks;
}

static void cut_calls_give_what_whole_ones_give(void **state)
{
    const char *setting = getenv("HCD_SEEDS");
    uint64_t seeds = setting ? strtoull(setting, NULL, 10) : 200;
    struct trial *trial = test_malloc(sizeof *trial);

    (void)state;
    for (enum op_id op = 0; op < OP_COUNT; op++) {
        uint64_t most = 0;

        for (uint64_t seed = 1; seed <= seeds; seed++) {
            uint64_t tasks = run_trial(trial, op, seed);

            most = MAX(most, tasks);
        }
        if (most < 2)
            fail_msg("%s was never cut", op_get(op)->name);
    }
    test_free(trial);
}

/* Large calls, of which only the tasks' shapes are looked at */

static const struct device_info processor = {.class = CLASS_CPU,
                                             .compute_units = 2,
                                             .clock_mhz = 2500,
                                             .vector_floats = 16,
                                             .memory_mode = MEMORY_BUFFER,
                                             .memory_bytes = GIB,
                                             .max_allocation = GIB / 4};

/* Each operand is dense, and has `side` for all of its sizes but a band's 9 rows. */
static struct call large_call(enum op_id id, int64_t side)
{
    const struct op *op = op_get(id);
    struct error error;
    struct call call;

    call_init(&call, id);
    call.params.uplo = UPLO_L;
    for (int i = 0; i < op->operand_count && !op->operands[i].is_value; i++) {
        bool has_form = i == call_matrix(&call);
        int64_t shape[] = {side, side};
        int rank =
            has_form ? 2 - (op->storage == STORAGE_PACKED) : (int)strlen(op->operands[i].axes);

        if (has_form && op->storage != STORAGE_FULL)
            shape[0] = op->storage == STORAGE_BAND ? 9 : side * (side + 1) / 2;
        call.operands[i].array = i + 1;
        assert_true(
            view_dense(&call.operands[i].view, DTYPE_FLOAT32, rank, shape, ORDER_F, &error));
    }
    check(&call);
    return call;
}

/* Returns a digest of where the sums were cut. */
static uint64_t check_large_tasks(const struct call *call, double seconds)
{
    struct lane lane;
    struct plan plan;
    struct error error;
    double work = 0;
    uint64_t count = 0;
    uint64_t digest = 0;

    assert_true(plan_open(&plan, call, &error));
    plan_start(&plan, (struct lane *[]){&lane}, (double[]){1}, 1);
    while (plan_has_next(&plan, &lane)) {
        struct task task;

        plan_next(&plan, &lane, &(struct offer){&processor, GIB, seconds, ++count}, &task);
        assert_true(nominal_compute(&processor, &task.call) < 2 * SLICE_SECONDS);
        work += call_work(&task.call);
        digest = 31 * digest + (uint64_t)task.origin[0];
    }
    plan_close(&plan);
    assert_true(work > 0.999 * call_work(call) && work < 1.001 * call_work(call));
    assert_true((double)count * seconds < 6 * nominal_compute(&processor, call));
    return digest;
}

static void large_calls_are_cut_into_slices(void **state)
{
    static const struct {
        enum op_id op;
        int64_t side;
    } cases[] = {{OP_AXPY, 5000000000}, {OP_DOT, 5000000000}, {OP_GEMV, 70000},
                 {OP_SYMV, 70000},      {OP_TPSV, 70000},     {OP_SPR2, 70000},
                 {OP_TBMV, 3000000000}, {OP_SYMM, 8192},      {OP_SYRK, 8192},
                 {OP_SYR2K, 8192},      {OP_TRMM, 8192},      {OP_TRSM, 8192}};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct call call = large_call(cases[i].op, cases[i].side);

        check_large_tasks(&call, SLICE_SECONDS);
    }
}

static void measurements_do_not_move_the_cuts_of_a_reduction(void **state)
{
    struct call call = large_call(OP_NRM2, 3000000000);

    (void)state;
    assert_int_equal(check_large_tasks(&call, SLICE_SECONDS),
                     check_large_tasks(&call, SLICE_SECONDS / 8));
}

static void a_sum_into_16_bits_is_never_cut(void **state)
{
    struct device_info device = processor;
    struct error error;
    struct call call;
    int64_t size[LIMIT_AXES];

    (void)state;
    call_init(&call, OP_GEMM);
    call.operands[GEMM_A] =
        (struct operand){{DTYPE_BFLOAT16, 2, 0, {4096, 1 << 20}, {1 << 20, 1}}, .array = 1};
    call.operands[GEMM_B] =
        (struct operand){view_transposed(&call.operands[GEMM_A].view), .array = 1};
    check(&call);
    fit_largest(&call, &(struct offer){&device, GIB, SLICE_SECONDS, 1}, size);
    assert_true(size[GEMM_M] < 4096 && size[GEMM_K] == 1 << 20);
    assert_true(plan_fits(&call, &device, &error));
    device.memory_bytes = 4 * MIB;
    assert_false(plan_fits(&call, &device, &error));
    assert_non_null(strstr(error.message, "pass a float32 c"));
}

static void outputs_that_overlap_are_refused(void **state)
{
    struct error error;
    struct plan plan;
    struct call call;

    (void)state;
    call_init(&call, OP_SWAP);
    call.operands[VECTOR_X] = (struct operand){{DTYPE_FLOAT32, 1, 0, {9}, {2}}, .array = 1};
    call.operands[VECTOR_Y] = (struct operand){{DTYPE_FLOAT32, 1, 1, {9}, {2}}, .array = 1};
    check(&call);
    assert_true(plan_open(&plan, &call, &error));
    plan_close(&plan);
    call.operands[VECTOR_Y].view.offset = 2;
    assert_false(plan_open(&plan, &call, &error));
    assert_non_null(strstr(error.message, "x may overlap y"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cut_calls_give_what_whole_ones_give),
        cmocka_unit_test(large_calls_are_cut_into_slices),
        cmocka_unit_test(measurements_do_not_move_the_cuts_of_a_reduction),
        cmocka_unit_test(a_sum_into_16_bits_is_never_cut),
        cmocka_unit_test(outputs_that_overlap_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
