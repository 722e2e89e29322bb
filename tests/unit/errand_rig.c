#include "tests/unit/errand_rig.h"

#include <stdlib.h>
#include <string.h>

#define FIRST_ID (1ULL << 32) /* apart from those of rig_send */

static struct trip *trips[RIG_REPORTS];

static void on_answer(const struct report *report, const void *answer, size_t size)
{
    assert_true(report->id >= FIRST_ID);
    struct trip *trip = trips[report->id % RIG_REPORTS];
    trips[report->id % RIG_REPORTS] = NULL;
    assert_non_null(trip);

    trip->is_answered = true;
    trip->report = *report;
    memset(trip->log, 0, sizeof trip->log);
    if (size == sizeof trip->number)
        memcpy(&trip->number, answer, size);
    else if (size > 0)
        memcpy(trip->log, answer, MIN(size, sizeof trip->log - 1));
}

void puppets_open(struct rig *rig)
{
    static char program[PATH_MAX];
    const char *id = getenv("HCD_TEST_DEVICE");

    assert_non_null(realpath("/proc/self/exe", program));
    strrchr(program, '/')[1] = '\0';
    text_append(program, sizeof program, "puppet-worker");
    rig->program = program;
    rig->on_answer = on_answer;
    if (!rig->id)
        rig->id = id ? id : "cpu0";
    rig_open(rig);
}

void trip_start(struct rig *rig, struct trip *trip)
{
    static uint64_t next_id = FIRST_ID;
    struct order order = trip->order;

    order.id = next_id++;
    order.epoch = rig->epoch;
    trip->stay = trip->stay ? trip->stay : order.id;
    order.errand = (struct errand){
        .stay = trip->stay,
        .user = trip->user,
        .is_aside = trip->way == WAY_ASIDE,
        .is_sandboxed = trip->way == WAY_SANDBOX,
        .grant_bytes = trip->grant_bytes ? trip->grant_bytes : 256 * MIB,
        .kept_bytes = trip->kept_bytes ? trip->kept_bytes : GIB,
        .seconds = 0.015,
        .visit_count =
            (trip->visits[0].access != ACCESS_NONE) + (trip->visits[1].access != ACCESS_NONE),
        .brief_size = sizeof trip->script,
    };
    trip->is_answered = false;
    trips[order.id % RIG_REPORTS] = trip;
    fleet_send_errand(rig->fleet, 0, &order, trip->transfers,
                      &(struct errand_baggage){trip->visits, &trip->script});
    assert_false(trip->is_answered);
}

void trip_await(struct rig *rig, const struct trip *trip)
{
    int downs = rig->downs;

    rig_await(rig, trip->is_answered || (trip->way != WAY_SANDBOX && rig->downs > downs));
    if (!trip->is_answered)
        fail_msg("the worker went down: %s", rig->reason.message);
}

void trip_make(struct rig *rig, struct trip *trip, enum error_code code)
{
    trip_start(rig, trip);
    trip_await(rig, trip);
    if (trip->report.error.code != code)
        fail_msg("expected %s, but got %s: %s\n%s", error_code_name(code),
                 error_code_name(trip->report.error.code), trip->report.error.message, trip->log);
    assert_int_equal(trip->report.outcome, ORDER_DONE);
}

uint64_t trip_make_last(struct rig *rig, struct trip *trip, enum error_code code)
{
    trip_make(rig, trip, code);
    fleet_end_stay(rig->fleet, 0, trip->stay);
    trip->stay = 0;
    return trip->number;
}

struct visit visit_of(const struct shared *shared, enum access access)
{
    struct visit visit = {
        .access = access, .home = {.segment = shared->fd}, .stamp = {shared->fd, 1}};
    int64_t count = (int64_t)(shared->size / sizeof(float));
    struct error error;

    assert_true(view_dense(&visit.view, DTYPE_FLOAT32, 1, &count, ORDER_C, &error));
    return visit;
}

void assert_mentions(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" is not in \"%s\"", part, text);
}
