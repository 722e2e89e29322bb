/* The drop-in's predictor, against machines whose true times are made up. */
#include "client/blas/predict.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

struct machine {
    struct predictor predictor;
    double device_flops;
    bool has_staging;
    double seconds; /* that its calls have taken */
};

static struct machine *machine_new(size_t cores, const char *class, uint64_t units)
{
    struct machine *machine = calloc(1, sizeof *machine);

    assert_non_null(machine);
    machine->predictor.cores = cores;
    machine->device_flops = predict_device_flops(class, units);
    return machine;
}

/* Makes float32 products of order n, which take those times. Returns how many it offloaded. */
static int multiply(struct machine *machine, int count, int64_t n, double local, double daemon)
{
    struct blas_arguments given = {.routine = GEMM, .dtype = HCD_FLOAT32};
    struct blocks blocks;
    int offloaded = 0;

    given.transa = given.transb = 'N';
    given.m = given.n = given.k = given.lda = given.ldb = given.ldc = n;
    given.beta.address = &(float){0};
    assert_int_equal(arguments_describe(&given, &blocks), VERDICT_OFFLOADED);
    while (count--) {
        struct offer offer = {machine->device_flops, machine->has_staging ? 0 : 12 * n * n};
        struct prediction prediction;
        bool goes =
            predict_has_hope(&machine->predictor, &given, &blocks, n * n * n, &prediction) &&
            predict_accepts(&prediction, offer);

        predict_learn(&machine->predictor, &prediction, goes ? PLACE_DAEMON : PLACE_LOCAL,
                      goes ? daemon : local);
        machine->seconds += goes ? daemon : local;
        machine->has_staging |= goes;
        offloaded += goes;
    }
    return offloaded;
}

static void a_plainly_faster_gpu_gets_the_first_call_and_outlives_a_cold_start(void **state)
{
    struct machine *machine = *state = machine_new(16, "gpu", 132);

    assert_int_equal(multiply(machine, 2, 8192, 0.7, 2.0), 2);
    assert_int_equal(multiply(machine, 50, 8192, 0.7, 0.08), 50);
}

static void one_modest_call_does_not_pay_for_staging(void **state)
{
    struct machine *machine = *state = machine_new(16, "gpu", 132);

    assert_int_equal(multiply(machine, 1, 2560, 0.025, 0.008), 0);
    assert_in_range(multiply(machine, 20, 2560, 0.025, 0.008), 15, 20);
}

static void the_same_cpu_never_costs_more_than_a_few_percent(void **state)
{
    struct machine *machine = *state = machine_new(2, "cpu", 2);

    for (int64_t n = 128; n <= 8192; n *= 2) {
        double local = 2.0 * (double)(n * n * n) / 100e9;

        machine->seconds = 0;
        for (int calls = 1; calls <= 2000; calls++) {
            multiply(machine, 1, n, local, 3 * local + 1e-3);
            assert_true(machine->seconds <= 1.03 * calls * local);
        }
    }
}

static void a_slow_blas_loses_to_the_same_cpu(void **state)
{
    struct machine *machine = *state = machine_new(2, "cpu", 2);

    assert_int_equal(multiply(machine, 10, 1024, 0.6, 0.03), 9);
}

static void a_busy_daemon_is_left_and_later_tried_again(void **state)
{
    struct machine *machine = *state = machine_new(16, "gpu", 132);

    assert_int_equal(multiply(machine, 20, 8192, 0.7, 1.5), PREDICT_MEMORY);
    multiply(machine, 150, 8192, 0.7, 0.08);
    assert_int_equal(multiply(machine, 20, 8192, 0.7, 0.08), 20);
}

static void a_blas_that_beats_its_nominal_rate_is_found_out(void **state)
{
    struct machine *machine = *state = machine_new(16, "gpu", 132);

    multiply(machine, 150, 8192, 0.2, 0.5);
    assert_in_range(multiply(machine, 100, 8192, 0.2, 0.5), 0, 1);
}

static int free_machine(void **state)
{
    free(*state);
    return 0;
}

#define TEST(name) cmocka_unit_test_teardown(name, free_machine)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_plainly_faster_gpu_gets_the_first_call_and_outlives_a_cold_start),
        TEST(one_modest_call_does_not_pay_for_staging),
        TEST(the_same_cpu_never_costs_more_than_a_few_percent),
        TEST(a_slow_blas_loses_to_the_same_cpu),
        TEST(a_busy_daemon_is_left_and_later_tried_again),
        TEST(a_blas_that_beats_its_nominal_rate_is_found_out),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
