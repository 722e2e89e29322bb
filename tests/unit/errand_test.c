/* Errands through a real fleet: in line, aside and in a sandbox. */
#include "tests/unit/errand_rig.h"

#include <stdio.h>
#include <string.h>

static char folder[PATH_MAX];
static struct rig natural, discrete; /* in the device's own memory mode, and with buffers */
static struct rig *const rigs[] = {&natural, &discrete};

static int open_rigs(void **state)
{
    (void)state;
    rig_make_folder(folder);
    natural = (struct rig){.mode = MEMORY_AUTO, .cache_dir = folder};
    discrete = (struct rig){.mode = MEMORY_BUFFER, .cache_dir = folder};
    puppets_open(&natural);
    puppets_open(&discrete);
    return 0;
}

static int close_rigs(void **state)
{
    (void)state;
    assert_int_equal(natural.downs + discrete.downs, 0);
    rig_close(&natural);
    rig_close(&discrete);
    rig_remove_folder(folder);
    return 0;
}

static uint64_t shelf_bytes(void)
{
    struct trip trip = {0};

    trip_make_last(&natural, &trip, ERROR_NONE);
    return trip.report.shelf_bytes;
}

static void a_stay_keeps_its_state_until_it_ends(void **state)
{
    (void)state;
    for (enum way way = 0; way < WAY_COUNT; way++) {
        struct trip first = {.way = way};
        struct trip second = {.way = way};

        trip_make(&natural, &first, ERROR_NONE);
        trip_make(&natural, &second, ERROR_NONE);
        trip_make(&natural, &first, ERROR_NONE);
        assert_int_equal(trip_make_last(&natural, &first, ERROR_NONE), 3);
        assert_int_equal(trip_make_last(&natural, &second, ERROR_NONE), 2);
        assert_int_equal(trip_make_last(&natural, &first, ERROR_NONE), 1);
    }
    fleet_end_stay(natural.fleet, 0, 12345); /* which nobody knows */
}

static void a_failing_engine_fails_only_its_job(void **state)
{
    (void)state;
    for (enum way way = 0; way < WAY_COUNT; way++) {
        struct trip trip = {.way = way,
                            .script = {ACT_FAIL, .number = ERROR_BAD_INDEX, .text = "one\ntwo"}};

        trip_make_last(&natural, &trip, ERROR_BAD_INDEX);
        assert_string_equal(trip.log, "one\ntwo");
        trip.script.number = ERROR_DEVICE_FAILED; /* though the device is sound */
        trip_make_last(&natural, &trip,
                       way == WAY_SANDBOX ? ERROR_KERNEL_FAILED : ERROR_DEVICE_FAILED);
    }
}

static void a_visit_past_its_array_fails_the_job(void **state)
{
    struct shared x = shared_new(16, 1);

    (void)state;
    for (enum way way = 0; way < WAY_COUNT; way++) {
        struct trip trip = {.way = way, .visits = {visit_of(&x, ACCESS_READ)}};

        trip.visits[0].view.offset = 1;
        trip_make_last(&natural, &trip, ERROR_BAD_SHAPE);
    }
    shared_free(&natural, &x);
}

static void memory_stays_within_the_grant(void **state)
{
    (void)state;
    for (enum way way = 0; way < WAY_COUNT; way++) {
        struct trip trip = {
            .way = way, .grant_bytes = 5 * MIB, .script = {ACT_ALLOCATE, .number = 2 * MIB}};

        trip_make(&discrete, &trip, ERROR_NONE);
        trip_make(&discrete, &trip, ERROR_NONE);
        assert_int_equal(trip.number, MIB);
        const struct worker_status *status = fleet_status(discrete.fleet, 0);
        assert_int_equal(way == WAY_SANDBOX ? status->sandboxes[0].device_bytes
                                            : status->bytes[MEMORY_BUFFER],
                         4 * MIB);
        trip_make_last(&discrete, &trip, ERROR_OUT_OF_MEMORY);
        assert_mentions(trip.report.error.message, "left of its 5");
        rig_await(&discrete, status->bytes[MEMORY_BUFFER] + status->sandboxes[0].device_bytes == 0);
    }
}

static void transfers_of_any_size_arrive_whole(void **state)
{
    /* Direct; in two steps; past the ring in short steps; and in full slabs. */
    const size_t counts[] = {1, 100003, 2 * MIB / 4, 9 * MIB / 4 + 5, 101 * MIB / 4 + 1};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        struct shared x = shared_new(counts[i], 0);

        for (uint32_t at = 0; at < counts[i]; at++)
            memcpy(&x.values[at], &at, sizeof at);
        for (enum way way = i + 1 < COUNT_OF(counts) ? 0 : WAY_SANDBOX; way < WAY_COUNT; way++) {
            struct shared y = shared_new(counts[i], 0);
            struct trip trip = {.way = way,
                                .script = {ACT_RELAY, .number = (i + way) % 2},
                                .visits = {visit_of(&x, ACCESS_READ), visit_of(&y, ACCESS_WRITE)}};

            y.values[0] = -1;
            trip_make_last(&discrete, &trip, ERROR_NONE);
            assert_true(memcmp(x.values, y.values, x.size) == 0);
            assert_true(counts[i] < MIB || trip.report.compute.seconds > 0);
            shared_free(&discrete, &y);
        }
        shared_free(&discrete, &x);
    }
}

static void kernels_work_on_visited_arrays(void **state)
{
    (void)state;
    for (size_t r = 0; r < COUNT_OF(rigs); r++)
        for (enum way way = 0; way < WAY_COUNT; way++) {
            struct shared x = shared_new(3000, 1);
            struct shared y = shared_new(1000, 0);
            struct trip trip = {.way = way,
                                .script = {ACT_LAUNCH, .number = 1000, .text = INCREMENT_SOURCE},
                                .visits = {visit_of(&x, ACCESS_READ), visit_of(&y, ACCESS_WRITE)}};

            trip.visits[0].home.base = 4;
            view_narrow(&trip.visits[0].view, 0, 1500, 1000);
            trip_make_last(rigs[r], &trip, ERROR_NONE);
            for (int i = 0; i < 1000; i++)
                assert_true(y.values[i] == x.values[1501 + i] + 1);
            trip_make_last(rigs[r], &trip, ERROR_NONE);
            assert_false(trip.report.was_cold);
            assert_true(trip.report.compute.seconds > 0);
            shared_free(rigs[r], &x);
            shared_free(rigs[r], &y);
        }
}

static void placed_operands_travel_with_the_order(void **state)
{
    const size_t count = 100000; /* enough for a queue of their own */
    struct shared arrays[] = {shared_new(count, 1), shared_new(count, 0)};
    struct transfer transfers[2];
    struct trip trip = {.script = {ACT_LAUNCH, .number = count, .text = INCREMENT_SOURCE},
                        .order.transfer_count = 2,
                        .transfers = transfers};

    (void)state;
    for (uint32_t i = 0; i < 2; i++) {
        struct block block = {i + 1, arrays[i].size};
        enum access access = i == 0 ? ACCESS_READ : ACCESS_WRITE;

        trip.order.call.operands[i] =
            (struct operand){.view = visit_of(&arrays[i], access).view, .access = access};
        trip.order.bindings[i].block = block;
        transfers[i] = transfer_run(i == 0, &arrays[i], block, block.bytes);
    }
    trip_make_last(&discrete, &trip, ERROR_NONE);
    for (size_t i = 0; i < count; i++)
        assert_true(arrays[1].values[i] == arrays[0].values[i] + 1);
    for (uint32_t i = 0; i < 2; i++) {
        fleet_free_block(discrete.fleet, 0, i + 1);
        shared_free(&discrete, &arrays[i]);
    }
}

static void a_program_is_built_once(void **state)
{
    struct trip trip = {
        .way = WAY_ASIDE,
        .script = {ACT_BUILD, .text = "kernel void once(global int *x) { *x = 1; }"}};
    const struct worker_status *first = fleet_status(natural.fleet, 0);
    const struct worker_status *second = fleet_status(discrete.fleet, 0);
    uint64_t built = first->programs_built + second->programs_built;
    uint64_t loaded = first->programs_loaded + second->programs_loaded;

    (void)state;
    for (int i = 0; i < 4; i++)
        trip_make_last(rigs[i / 2], &trip, ERROR_NONE);
    assert_int_equal(first->programs_built + second->programs_built, built + 1);
    assert_int_equal(first->programs_loaded + second->programs_loaded, loaded + 1);
}

static void a_build_error_comes_with_its_log(void **state)
{
    (void)state;
    for (enum way way = WAY_ASIDE; way < WAY_COUNT; way++) {
        struct trip trip = {
            .way = way,
            .script = {ACT_BUILD, .text = "#line 7 \"mine.cl\"\nkernel void go() { oops; }"}};

        trip_make_last(&natural, &trip, ERROR_BUILD_FAILED);
        assert_mentions(trip.report.error.message, "oops");
        assert_mentions(trip.log, "mine.cl:7");
    }
}

static void errands_aside_hold_nobody_up(void **state)
{
    struct trip lingering[3];
    struct trip quick = {0};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(lingering); i++) {
        lingering[i] = (struct trip){.way = WAY_ASIDE, .script = {.act = ACT_LINGER}};
        trip_start(&natural, &lingering[i]);
    }
    fleet_trim(natural.fleet, 0);
    for (quick.way = WAY_IN_LINE; quick.way <= WAY_ASIDE; quick.way++)
        trip_make_last(&natural, &quick, ERROR_NONE);
    for (size_t i = COUNT_OF(lingering); i-- > 0;) {
        assert_false(lingering[i].is_answered);
        fleet_end_stay(natural.fleet, 0, lingering[i].stay);
        trip_await(&natural, &lingering[i]);
    }
}

static void goods_last_while_their_array_does(void **state)
{
    struct shared a = shared_new(16, 1);
    struct shared x = shared_new(16, 1);
    struct trip trip = {.script = {ACT_SHELVE, .number = MIB},
                        .visits = {visit_of(&a, ACCESS_READ), visit_of(&x, ACCESS_READ)}};

    (void)state;
    assert_false(trip_make_last(&natural, &trip, ERROR_NONE));
    shared_free(&natural, &x); /* which is not in the key */
    trip.visits[1].access = ACCESS_NONE;
    assert_true(trip_make_last(&natural, &trip, ERROR_NONE));
    trip.visits[0].stamp.version++;
    assert_false(trip_make_last(&natural, &trip, ERROR_NONE));
    assert_int_equal(shelf_bytes(), MIB);
    shared_free(&natural, &a);
    assert_int_equal(shelf_bytes(), 0);
}

static void only_unheld_goods_make_way(void **state)
{
    struct shared a = shared_new(16, 1);
    struct trip trips[3];

    (void)state;
    for (size_t i = 0; i < COUNT_OF(trips); i++) {
        trips[i] = (struct trip){.script = {ACT_SHELVE, .number = MIB},
                                 .visits = {visit_of(&a, ACCESS_READ)}};
        trips[i].visits[0].stamp.array = 1000 + i;
        trip_make(&natural, &trips[i], ERROR_NONE);
        if (i > 0)
            trip_make_last(&natural, &trips[i], ERROR_NONE);
    }
    struct trip greedy = {.kept_bytes = 3 * MIB, .script = {ACT_ALLOCATE, .number = MIB}};
    trip_make_last(&natural, &greedy, ERROR_NONE);
    assert_int_equal(greedy.report.shelf_bytes, 2 * MIB);
    assert_true(trip_make_last(&natural, &trips[2], ERROR_NONE));

    fleet_trim(natural.fleet, 0);
    assert_int_equal(shelf_bytes(), MIB);
    trips[0].script = (struct script){ACT_ALLOCATE, .number = MIB};
    assert_int_equal(trip_make_last(&natural, &trips[0], ERROR_NONE), 254 * MIB);
    shared_free(&natural, &a);
}

static void the_shelf_keeps_the_goods_that_are_used(void **state)
{
    struct shared a = shared_new(16, 1);
    struct trip favourite = {.script = {ACT_SHELVE, .number = KIB},
                             .visits = {visit_of(&a, ACCESS_READ)}};
    struct trip other = favourite;

    (void)state;
    for (int i = 0; i < 100; i++) {
        assert_int_equal(trip_make_last(&natural, &favourite, ERROR_NONE), i > 0);
        other.visits[0].stamp.array = 2000 + i;
        trip_make_last(&natural, &other, ERROR_NONE);
    }
    assert_int_equal(shelf_bytes(), 64 * KIB);
    shared_free(&natural, &a);
}

int main(int count, char **arguments)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stay_keeps_its_state_until_it_ends),
        cmocka_unit_test(a_failing_engine_fails_only_its_job),
        cmocka_unit_test(a_visit_past_its_array_fails_the_job),
        cmocka_unit_test(memory_stays_within_the_grant),
        cmocka_unit_test(transfers_of_any_size_arrive_whole),
        cmocka_unit_test(kernels_work_on_visited_arrays),
        cmocka_unit_test(placed_operands_travel_with_the_order),
        cmocka_unit_test(a_program_is_built_once),
        cmocka_unit_test(a_build_error_comes_with_its_log),
        cmocka_unit_test(errands_aside_hold_nobody_up),
        cmocka_unit_test(goods_last_while_their_array_does),
        cmocka_unit_test(only_unheld_goods_make_way),
        cmocka_unit_test(the_shelf_keeps_the_goods_that_are_used),
    };

    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    return cmocka_run_group_tests(tests, open_rigs, close_rigs);
}
