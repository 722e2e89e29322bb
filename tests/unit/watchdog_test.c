/* When a worker counts as hung, on made-up vitals. */
#include "daemon/fleet/watchdog.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define PATIENCE 10
#define NEVER 100000

enum conduct { IDLE, POLLING, STARVED, BUSY, STOPPED, UNKNOWN };

static const struct link_start cpu = {.info = {.compute_units = 4, .clock_mhz = 1000},
                                      .is_host = true};
static const struct link_start gpu = {.info = {.compute_units = 4, .clock_mhz = 1000}};

/* Owed an order that moves 20 seconds' worth on the slowest of buses. */
static struct watchdog owed_an_upload(const struct link_start *start)
{
    struct watchdog watchdog;

    watchdog_init(&watchdog, start, PATIENCE);
    watchdog_owe_order(&watchdog, &(struct order){.transfer_count = 1},
                       &(struct transfer){.region = {.width = 2000000000, .rows = 1}}, NULL);
    return watchdog;
}

/* The second at which it is found to hang. */
static int verdict_time(struct watchdog *watchdog, enum conduct conduct, bool is_crowded_out,
                        int limit)
{
    struct vitals vitals = {.is_known = conduct != UNKNOWN,
                            .processor_seconds = watchdog->processor_seconds,
                            .is_stopped = conduct == STOPPED,
                            .is_active = conduct == STARVED};
    struct error error;

    for (int second = 1; second <= limit; second++) {
        vitals.processor_seconds += conduct == BUSY ? 1 : conduct == POLLING ? 0.01 : 0;
        if (!watchdog_tick(watchdog, 1, &vitals, is_crowded_out, &error))
            return second;
    }
    return NEVER;
}

static void the_deadline_follows_the_device_and_the_conduct(void **state)
{
    const struct {
        const struct link_start *start;
        enum conduct conduct;
        bool is_crowded_out;
        int second;
    } cases[] = {
        {&cpu, IDLE, false, 12},      {&cpu, STOPPED, false, 12},   {&cpu, IDLE, true, 12},
        {&cpu, BUSY, false, 1201},    {&cpu, STARVED, false, 1201}, {&cpu, UNKNOWN, false, 1201},
        {&gpu, POLLING, false, 32},   {&gpu, BUSY, false, 241},     {&gpu, STOPPED, true, 12},
        {&gpu, POLLING, true, NEVER},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct watchdog watchdog = owed_an_upload(cases[i].start);

        assert_int_equal(verdict_time(&watchdog, cases[i].conduct, cases[i].is_crowded_out, NEVER),
                         cases[i].second);
    }
}

static void each_answer_starts_the_wait_anew(void **state)
{
    struct watchdog watchdog = owed_an_upload(&cpu);

    (void)state;
    for (int i = 0; i < 200; i++) {
        watchdog_owe_order(&watchdog, &(struct order){0}, NULL, NULL);
        assert_int_equal(verdict_time(&watchdog, IDLE, false, PATIENCE), NEVER);
        watchdog_settle(&watchdog, DEBT_LINE);
    }
    watchdog_settle(&watchdog, DEBT_LINE);
    assert_false(watchdog_is_owed(&watchdog));
    assert_int_equal(verdict_time(&watchdog, STOPPED, false, NEVER), NEVER);
}

static void other_answers_do_not_cover_for_a_build(void **state)
{
    struct watchdog watchdog;
    int second = 1;

    (void)state;
    watchdog_init(&watchdog, &gpu, PATIENCE);
    watchdog_owe_build(&watchdog);
    for (; second < NEVER && verdict_time(&watchdog, BUSY, false, 1) == NEVER; second++) {
        watchdog_owe_order(&watchdog, &(struct order){0}, NULL, NULL);
        watchdog_settle(&watchdog, DEBT_LINE);
    }
    assert_int_equal(second, 401);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_deadline_follows_the_device_and_the_conduct),
        cmocka_unit_test(each_answer_starts_the_wait_anew),
        cmocka_unit_test(other_answers_do_not_cover_for_a_build),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
