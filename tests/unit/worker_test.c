/* Orders through a real worker, on every device and in every memory mode. */
#include "tests/unit/fleet_rig.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#define DEVICE_BYTES (32 * MIB)
#define SIDE 24
#define SQUARE (SIDE * SIDE)
#define SQUARE_BYTES (SQUARE * sizeof(float))
#define NO_TASK ((struct order){0})

static enum memory_mode mode_of(const struct rig *rig)
{
    return fleet_info(rig->fleet, 0)->memory_mode;
}

static uint64_t block_bytes(const struct rig *rig)
{
    const struct worker_status *status = fleet_status(rig->fleet, 0);

    return status->bytes[MEMORY_SVM] + status->bytes[MEMORY_BUFFER];
}

static void assert_transposed(const float *a, const float *b, size_t side)
{
    for (size_t i = 0; i < side; i++)
        for (size_t j = 0; j < side; j++)
            if (b[j * side + i] != a[i * side + j])
                fail_msg("element %zu, %zu is %g", j, i, b[j * side + i]);
}

static void assert_refused(struct rig *rig, const struct report *report, enum error_code code)
{
    rig_settle(rig);
    assert_int_equal(report->outcome, ORDER_REFUSED);
    assert_int_equal(report->error.code, code);
    rig->epoch++;
}

/* Sends the task as the scheduler would: on the arrays themselves, or on blocks from `first_id`. */
static const struct report *send_task(struct rig *rig, struct order order,
                                      const struct shared *arrays, uint32_t first_id)
{
    struct transfer transfers[LIMIT_OPERANDS];
    size_t count = 0;

    for (int i = 0; i < op_get(order.call.op)->operand_count; i++) {
        struct block block = {first_id + i, arrays[i].size};
        bool is_input = order.call.operands[i].access == ACCESS_READ;

        if (mode_of(rig) == MEMORY_ZERO_COPY) {
            order_bind_home(&order, i, &arrays[i], 0);
            continue;
        }
        order.bindings[i].block = block;
        transfers[count++] = transfer_run(is_input, &arrays[i], block, block.bytes);
    }
    return rig_send(rig, order, transfers, count);
}

/* After each test, all that it used must come back. */
static int free_blocks(void **state)
{
    struct rig *rig = *state;
    const struct worker_status *status = fleet_status(rig->fleet, 0);

    for (uint32_t id = 1; id < RIG_REPORTS; id++)
        fleet_free_block(rig->fleet, 0, id);
    fleet_trim(rig->fleet, 0);
    rig_run(rig, NO_TASK, NULL, 0);
    assert_int_equal(block_bytes(rig), 0);
    assert_int_equal(status->bytes[MEMORY_ZERO_COPY], 0);
    assert_int_equal(status->pool_bytes, 0);
    assert_int_equal(status->pinned_bytes, 0);
    return 0;
}

static void test_the_mode_is_the_one_asked_for_if_the_device_has_it(void **state)
{
    struct rig *rig = *state;
    const struct device_info *info = fleet_info(rig->fleet, 0);

    if (rig->mode == MEMORY_AUTO && info->class == CLASS_CPU)
        assert_int_equal(info->memory_mode, MEMORY_ZERO_COPY);
    else if (rig->mode != MEMORY_AUTO)
        assert_int_equal(info->memory_mode, info->has_svm ? rig->mode : MEMORY_BUFFER);
    assert_int_equal(info->memory_bytes, DEVICE_BYTES);
}

static void test_a_download_follows_an_earlier_upload(void **state)
{
    struct rig *rig = *state;
    struct shared from = shared_new(MIB, 1);
    struct shared to = shared_new(MIB, 0);
    struct block block = {1, from.size};
    struct transfer up = transfer_run(true, &from, block, from.size);
    struct transfer down = transfer_run(false, &to, block, to.size);

    const struct report *first = rig_send(rig, NO_TASK, &up, 1);
    const struct report *second = rig_run(rig, NO_TASK, &down, 1);
    assert_memory_equal(to.values, from.values, from.size);
    assert_true(first->upload.seconds > 0 && first->download.seconds == 0);
    assert_true(second->download.seconds > 0 && second->upload.seconds == 0);
    assert_int_equal(block_bytes(rig), block.bytes);
    if (rig->mode != MEMORY_AUTO)
        assert_int_equal(fleet_status(rig->fleet, 0)->bytes[mode_of(rig)], block.bytes);
    assert_int_equal(fleet_status(rig->fleet, 0)->pinned_bytes,
                     fleet_info(rig->fleet, 0)->shares_host_memory ? 0 : 2 * from.size);
    shared_free(rig, &from);
    shared_free(rig, &to);
}

/* Each rectangle ends on the last byte of the block, with its last row short of a whole pitch. */
static void test_rectangles_leave_their_gaps_alone(void **state)
{
    struct rig *rig = *state;
    struct shared from = shared_new(1000, 1);
    struct shared to = shared_new(1000, 0);
    struct block block = {1, 4 * (13 + 6 * 9 + 5)};
    struct transfer transfers[] = {
        transfer_run(true, &to, block, block.bytes),
        {true, {from.fd, 4 * 8}, {4 * 3, 4 * 5, 7, 4 * 20}, block, 4 * 13, 4 * 9},
        {false, {to.fd, 4 * 100}, {4 * 2, 4 * 5, 7, 4 * 11}, block, 4 * 13, 4 * 9},
        {false, {to.fd, 4 * 500}, {0, block.bytes, 1, block.bytes}, block, 0, block.bytes},
    };
    float expected[1000] = {0};

    for (size_t row = 0; row < 7; row++)
        for (size_t i = 0; i < 5; i++)
            expected[102 + row * 11 + i] = expected[513 + row * 9 + i] =
                from.values[11 + row * 20 + i];
    rig_run(rig, NO_TASK, transfers, COUNT_OF(transfers));
    assert_memory_equal(to.values, expected, sizeof expected);
    shared_free(rig, &from);
    shared_free(rig, &to);
}

static void test_a_product_names_its_path(void **state)
{
    struct rig *rig = *state;
    struct shared arrays[] = {shared_new(SQUARE, 1), shared_new(SQUARE, 0), shared_new(SQUARE, 9)};
    struct order order = order_square(OP_GEMM, SIDE);

    for (size_t i = 0; i < SIDE; i++)
        arrays[GEMM_B].values[i * SIDE + i] = 2;
    order.call.params.precision = PRECISION_IEEE;
    rig_prepare(rig, &order.call);
    const struct report *report = send_task(rig, order, arrays, 1);
    rig_settle(rig);
    assert_int_equal(report->outcome, ORDER_DONE);
    assert_string_equal(report->path, "ieee");
    assert_true(report->compute.seconds > 0);
    for (size_t i = 0; i < SQUARE; i++)
        assert_true(arrays[GEMM_C].values[i] == 2 * arrays[GEMM_A].values[i]);
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        shared_free(rig, &arrays[i]);
}

/* The second round reuses the descriptors' numbers and the blocks, with other values. */
static void test_a_stream_of_fresh_arrays_gets_results_and_timings(void **state)
{
    struct rig *rig = *state;
    struct order order = order_square(OP_TRANSPOSE, SIDE);
    struct shared arrays[40][2];
    const struct report *last = NULL;

    rig_prepare(rig, &order.call);
    int descriptors = count_descriptors(fleet_status(rig->fleet, 0)->pid);
    for (int round = 1; round <= 2; round++) {
        for (uint32_t i = 0; i < COUNT_OF(arrays); i++) {
            arrays[i][0] = shared_new(SQUARE, (float)(1000 * round + i));
            arrays[i][1] = shared_new(SQUARE, 0);
            last = send_task(rig, order, arrays[i], 1 + 2 * i);
        }
        rig_settle(rig);
        for (uint32_t i = 0; i < 2 * COUNT_OF(arrays); i++) {
            if (i % 2 == 0)
                assert_transposed(arrays[i / 2][0].values, arrays[i / 2][1].values, SIDE);
            shared_free(rig, &arrays[i / 2][i % 2]);
            fleet_free_block(rig->fleet, 0, 1 + i);
        }
    }
    assert_false(last->was_cold);
    assert_int_equal(count_descriptors(fleet_status(rig->fleet, 0)->pid), descriptors);
}

/* Each stage is an order of its own, so only the events between the queues keep them in turn. */
static void test_the_queues_wait_for_each_other(void **state)
{
    struct rig *rig = *state;
    size_t side = fleet_info(rig->fleet, 0)->class == CLASS_DSP ? SIDE : 1024;
    struct shared from = shared_new(side * side, 1);
    struct shared to = shared_new(side * side, 0);
    struct block blocks[] = {{1, from.size}, {2, from.size}, {3, from.size}};
    struct transfer up = transfer_run(true, &from, blocks[0], from.size);
    struct transfer down = transfer_run(false, &to, blocks[1], to.size);
    struct order order = order_square(OP_TRANSPOSE, (int64_t)side);

    rig_prepare(rig, &order.call);
    rig_send(rig, NO_TASK, &up, 1);
    order.bindings[TRANSPOSE_A].block = blocks[0];
    order.bindings[TRANSPOSE_B].block = blocks[1];
    rig_send(rig, order, NULL, 0);
    rig_send(rig, NO_TASK, &down, 1);
    order.bindings[TRANSPOSE_A].block = blocks[2];
    order.after_downloads = true;
    rig_run(rig, order, NULL, 0);
    assert_transposed(from.values, to.values, side);
    shared_free(rig, &from);
    shared_free(rig, &to);
}

static void test_a_refusal_skips_the_rest_of_its_epoch(void **state)
{
    struct rig *rig = *state;
    struct shared array = shared_new(SQUARE, 1);
    struct transfer transfers[] = {
        transfer_run(false, &array, (struct block){1, array.size}, array.size),
        transfer_run(true, &array, (struct block){2, DEVICE_BYTES}, array.size),
    };

    const struct report *refused = rig_send(rig, NO_TASK, transfers, 2);
    const struct report *skipped = rig_send(rig, NO_TASK, transfers, 1);
    assert_refused(rig, refused, ERROR_OUT_OF_MEMORY);
    assert_non_null(strstr(refused->error.message, "32.0 MiB"));
    assert_int_equal(skipped->outcome, ORDER_SKIPPED);
    for (size_t i = 0; i < SQUARE; i++)
        assert_true(array.values[i] == (float)(i + 1));

    fleet_free_block(rig->fleet, 0, 1);
    rig_run(rig, NO_TASK, &transfers[1], 1);
    shared_free(rig, &array);
}

static void test_what_reaches_out_of_bounds_is_refused(void **state)
{
    struct rig *rig = *state;
    struct shared array = shared_new(SQUARE, 1);
    struct transfer good = transfer_run(true, &array, (struct block){1, array.size}, array.size);
    struct transfer bad[] = {good, good, good, good};
    struct order order = order_square(OP_TRANSPOSE, SIDE + 1);

    rig_run(rig, NO_TASK, &good, 1);
    bad[0].home.base = 1;
    bad[1].block_offset = 1;
    bad[2].region.rows = UINT64_MAX / 2;
    bad[3].block.bytes++;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_refused(rig, rig_send(rig, NO_TASK, &bad[i], 1), ERROR_BAD_SHAPE);
    order.bindings[TRANSPOSE_A].block = order.bindings[TRANSPOSE_B].block = good.block;
    assert_refused(rig, rig_send(rig, order, NULL, 0), ERROR_BAD_SHAPE);
    shared_free(rig, &array);
}

static void test_a_read_only_array_is_read_but_not_written(void **state)
{
    struct rig *rig = *state;
    struct shared arrays[] = {shared_new(SQUARE, 1), shared_new(SQUARE, 0)};
    struct order order = order_square(OP_TRANSPOSE, SIDE);

    assert_int_equal(fcntl(arrays[0].fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE), 0);
    rig_prepare(rig, &order.call);
    send_task(rig, order, arrays, 1);
    assert_refused(rig, send_task(rig, order, (struct shared[]){arrays[1], arrays[0]}, 3),
                   ERROR_DENIED);
    assert_transposed(arrays[0].values, arrays[1].values, SIDE);
    shared_free(rig, &arrays[0]);
    shared_free(rig, &arrays[1]);
}

/* Whatever is freed, and wherever it lay, a block of that much fits next. */
static void test_all_the_memory_can_be_used_again_and_again(void **state)
{
    struct rig *rig = *state;
    struct shared array = shared_new(1, 1);
    uint64_t part = DEVICE_BYTES / 16;

    for (uint32_t id = 1; id <= 16; id++)
        rig_send(rig, NO_TASK,
                 (struct transfer[]){transfer_run(true, &array, (struct block){id, part}, 4)}, 1);
    rig_settle(rig);
    for (uint32_t id = 1; id <= 16; id += 2)
        fleet_free_block(rig->fleet, 0, id);
    rig_run(rig, NO_TASK,
            (struct transfer[]){transfer_run(true, &array, (struct block){1, 8 * part}, 4)}, 1);
    assert_int_equal(block_bytes(rig), DEVICE_BYTES);
    assert_true(fleet_status(rig->fleet, 0)->pool_bytes <= DEVICE_BYTES);
    shared_free(rig, &array);
}

/* First far apart, then on one page, where their spans overlap. The array is a hole elsewhere. */
static void test_zero_copy_reaches_into_an_array_beyond_the_largest_allocation(void **state)
{
    struct rig *rig = *state;

    if (mode_of(rig) != MEMORY_ZERO_COPY)
        skip();
    size_t far = fleet_info(rig->fleet, 0)->max_allocation / sizeof(float) + MIB + 3;
    struct shared array = shared_new(far + 2 * SQUARE, 0);
    struct order order = order_square(OP_TRANSPOSE, SIDE);
    size_t outputs[] = {5, far + SQUARE};

    for (size_t i = 0; i < SQUARE; i++)
        array.values[far + i] = (float)i;
    rig_prepare(rig, &order.call);
    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        order_bind_home(&order, TRANSPOSE_A, &array, far * sizeof(float));
        order_bind_home(&order, TRANSPOSE_B, &array, 0);
        order.call.operands[TRANSPOSE_B].view.offset = (int64_t)outputs[i];
        order.bindings[TRANSPOSE_B].span_offset = outputs[i] * sizeof(float);
        order.bindings[TRANSPOSE_B].span_bytes = SQUARE_BYTES;
        rig_run(rig, order, NULL, 0);
        assert_transposed(array.values + far, array.values + outputs[i], SIDE);
    }
    shared_free(rig, &array);
}

static int test_worker(struct rig *rig)
{
#define TEST(function) cmocka_unit_test_prestate_setup_teardown(function, NULL, free_blocks, rig)
    const struct CMUnitTest tests[] = {
        TEST(test_the_mode_is_the_one_asked_for_if_the_device_has_it),
        TEST(test_a_download_follows_an_earlier_upload),
        TEST(test_rectangles_leave_their_gaps_alone),
        TEST(test_a_product_names_its_path),
        TEST(test_a_stream_of_fresh_arrays_gets_results_and_timings),
        TEST(test_the_queues_wait_for_each_other),
        TEST(test_a_refusal_skips_the_rest_of_its_epoch),
        TEST(test_what_reaches_out_of_bounds_is_refused),
        TEST(test_a_read_only_array_is_read_but_not_written),
        TEST(test_all_the_memory_can_be_used_again_and_again),
        TEST(test_zero_copy_reaches_into_an_array_beyond_the_largest_allocation),
    };

    printf("%s, asked for %s memory\n", fleet_info(rig->fleet, 0)->name,
           memory_mode_name(rig->mode));
    return cmocka_run_group_tests(tests, NULL, NULL);
}

int main(void)
{
    static const enum memory_mode modes[] = {MEMORY_AUTO, MEMORY_SVM, MEMORY_BUFFER};
    char folder[PATH_MAX];
    int failures = 0;

    rig_make_folder(folder);
    rig_add_oclgrind(folder);
    for (int device = 0, count = 1; device < count; device++)
        for (size_t i = 0; i < COUNT_OF(modes); i++) {
            struct rig rig = {.only = device,
                              .mode = modes[i],
                              .memory_bytes = DEVICE_BYTES,
                              .cache_dir = folder};

            rig_open(&rig);
            count = rig.named;
            failures += test_worker(&rig);
            rig_close(&rig);
        }
    rig_remove_folder(folder);
    return failures > 0;
}
