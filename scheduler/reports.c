/* What comes back from a device: the reports of its orders, or the news that its worker is gone. */
#include "scheduler/nominal.h"
#include "scheduler/state.h"

#include <stdlib.h>
#include <string.h>

static void learn_transfer(struct sched_device *device, int direction, uint64_t bytes,
                           double seconds)
{
    if (bytes > 0)
        curve_record(&device->curves[direction], nominal_transfer(&device->info, bytes), seconds);
}

static double stage_seconds(const struct report *report)
{
    return report->upload.seconds + report->compute.seconds + report->download.seconds;
}

/* A user's code could report anything, so a sandbox is timed from outside. */
static double device_seconds(const struct scheduler *scheduler, const struct flight *flight,
                             const struct report *report)
{
    if (flight->errand.is_aside || report->outcome != ORDER_DONE)
        return 0;
    return flight->errand.is_sandboxed ? scheduler->now - flight->sent : stage_seconds(report);
}

static bool is_instructive(const struct flight *flight, const struct report *report)
{
    const struct procedure *procedure = flight->seat ? flight->seat->job->procedure : NULL;

    return !report->was_cold && report->error.code == ERROR_NONE &&
           !(procedure && procedure->is_user_code);
}

static void learn(const struct scheduler *scheduler, const struct flight *flight,
                  const struct report *report)
{
    struct sched_device *device = flight->device;

    learn_transfer(device, CURVE_UPLOAD, flight->uploaded_bytes, report->upload.seconds);
    learn_transfer(device, CURVE_DOWNLOAD, flight->downloaded_bytes, report->download.seconds);
    if (flight->nominal_seconds == 0)
        return;
    curve_record(&flight->kind->curve, flight->nominal_seconds, report->compute.seconds);

    /* The trip matters only to short orders, and long ones have costs of their own in it. */
    if (flight->was_alone && !flight->errand.stay && stage_seconds(report) < OVERLAP_SECONDS)
        curve_record(
            &device->curves[flight->order.transfer_count ? CURVE_LADEN_TRIP : CURVE_BARE_TRIP],
            NOMINAL_TRIP_SECONDS, scheduler->now - flight->sent - stage_seconds(report));
}

/* Adds the names in a '+'-separated list that are not there yet. */
static void add_paths(struct job_facts *facts, const char *path)
{
    for (size_t length; *path; path += length + (path[length] == '+')) {
        const char *known = facts->paths;

        length = strcspn(path, "+");
        while (*known && (strcspn(known, "+") != length || strncmp(known, path, length) != 0)) {
            known += strcspn(known, "+");
            known += *known == '+';
        }
        if (!*known)
            text_append(facts->paths, sizeof facts->paths, "%s%.*s", facts->paths[0] ? "+" : "",
                        (int)length, path);
    }
}

/* A timeline that there is no memory for is merely incomplete. */
static void add_span(struct sched_job *job, int device, const struct report *report)
{
    struct job_facts *facts = &job->facts;

    if (facts->span_count == job->span_capacity) {
        size_t capacity = MAX(2 * job->span_capacity, 8);
        struct span *spans = realloc(facts->spans, capacity * sizeof *spans);

        if (!spans)
            return;
        facts->spans = spans;
        job->span_capacity = capacity;
    }
    facts->spans[facts->span_count++] =
        (struct span){device, report->upload, report->compute, report->download};
}

static bool writes_output(const struct flight *flight, int operand)
{
    return flight->uses[operand].writes &&
           (size_t)flight->task.arrays[operand] < flight->seat->job->claim_count;
}

static void credit_job(const struct flight *flight, const struct report *report)
{
    struct sched_job *job = flight->seat->job;
    struct job_facts *facts = &job->facts;

    for (int i = 0; i < LIMIT_OPERANDS; i++) {
        if (writes_output(flight, i)) {
            facts->has_written = true;
            job->work_done += job->procedure ? 0 : call_work(&flight->task.call);
        }
    }
    if (!job->procedure)
        facts->progress = MIN(job->work_done / call_work(job_call(job)), 1);
    facts->transfer_seconds += report->upload.seconds + report->download.seconds;
    facts->compute_seconds += report->compute.seconds;
    facts->devices |= device_bit(flight->device);
    facts->tasks++;
    facts->uploaded_bytes += flight->uploaded_bytes;
    facts->downloaded_bytes += flight->downloaded_bytes;
    add_paths(facts, report->path);
    if (job->wants_trace)
        add_span(job, flight->device->index, report);
}

static void take_done(struct scheduler *scheduler, const struct flight *flight,
                      const struct report *report)
{
    struct sched_device *device = flight->device;

    for (int i = 0; i < LIMIT_OPERANDS; i++) {
        const struct use *use = &flight->uses[i];

        if (!use->writes || !use->copy)
            continue;
        if (use->reaches_home)
            copy_clean(use->copy, use->region);
        else if (!region_set_add(&use->copy->dirty, use->region))
            array_lose(use->array, use->region);
    }
    if (is_instructive(flight, report))
        learn(scheduler, flight, report);
    if (flight->errand.stay && !flight->errand.is_sandboxed)
        device->shelf_bytes = report->shelf_bytes;
    device->is_failing &= flight->errand.is_sandboxed;
    device->totals.busy_seconds += device_seconds(scheduler, flight, report);
    device->totals.uploaded_bytes += flight->uploaded_bytes;
    device->totals.downloaded_bytes += flight->downloaded_bytes;
    if (flight->seat) {
        device->totals.tasks++;
        credit_job(flight, report);
    }
}

/* Jobs that were relying on data that has just been lost start over, and then find out. */
static void cut_off_losers(struct scheduler *scheduler)
{
    list_for_each (job, &scheduler->jobs, struct sched_job, link) {
        for (size_t i = 0; i < job->array_count && job->state == JOB_PLACED; i++) {
            const struct sched_array *array = job->arrays[i];

            if (array &&
                array_is_lost(array, i < job->claim_count ? job->claims[i].region
                                                          : region_contiguous(0, array->bytes)))
                job_cut_off(scheduler, job);
        }
    }
}

static void take_refusal(struct scheduler *scheduler, const struct flight *flight,
                         const struct report *report)
{
    struct sched_device *device = flight->device;
    uint64_t asked_bytes = device->copy_bytes + device->scratch_bytes;

    device->epoch += flight_is_in_line(flight);
    device->is_skipping |= flight_is_in_line(flight);

    /* Other software has taken some of the device's memory. */
    if (report->error.code == ERROR_OUT_OF_MEMORY && flight_is_in_line(flight))
        device->budget_bytes = MIN(device->budget_bytes, MAX(asked_bytes / 2, MIB));
    if (flight->seat) {
        job_strike(scheduler, flight->seat->job, device, &report->error);
    } else {
        array_abandon(flight->uses[0].array, flight->uses[0].region);
        cut_off_losers(scheduler);
    }
}

static void take_miss(struct scheduler *scheduler, const struct flight *flight)
{
    flight->device->epoch++;
    flight->device->is_skipping = true;
    flight->seat->job->has_missed = true;
    job_cut_off(scheduler, flight->seat->job);
}

/* Puts a skipped flight back in its seat, or returns false if its job starts over instead. */
static bool take_back(struct scheduler *scheduler, struct flight *flight)
{
    struct seat *seat = flight->seat;
    struct sched_job *job = seat->job;
    struct list *next = seat->cut.next;

    if (job->facts.error.code != ERROR_NONE || !list_empty(&job->prerequisites) ||
        seat->stay.is_sole)
        job_cut_off(scheduler, job);
    list_for_each (edge, &job->dependants, struct edge, from_link)
        job_cut_off(scheduler, edge->to);
    if (job->is_cut_off)
        return false;

    while (next != &seat->cut && CONTAINER_OF(next, struct flight, link)->number < flight->number)
        next = next->next;
    list_append(next, &flight->link);
    seat_open(scheduler, seat);
    return true;
}

static void leave_job(struct scheduler *scheduler, const struct flight *flight, double seconds)
{
    struct sched_job *job = flight->seat->job;

    shares_landed(scheduler, flight, seconds);
    flight->device->last_task = scheduler->now;
    flight->seat->stay.is_away = false;
    stay_settle(scheduler, flight->seat);
    if (--job->flight_count == 0)
        job_queue_review(scheduler, job);
}

/* A landing may be what a stalled device waits for, and shows idle ones how busy this one is. */
static void stir_after_landing(struct scheduler *scheduler, const struct sched_device *landed)
{
    for (int i = 0; i < scheduler->device_count; i++) {
        const struct sched_device *device = scheduler->devices[i];
        bool is_idle = device->seat_count + device->flight_count == 0;

        if (device == landed || device->stalled || (is_idle && landed->seat_count > 0))
            scheduler->stirred |= device_bit(device);
    }
    job_review_all(scheduler, &scheduler->waiting_for_data);
}

static struct flight *reported_flight(struct sched_device *device, uint64_t id)
{
    struct flight *first = list_first(&device->flights, struct flight, link);

    if (first && first->order.id == id)
        return first;
    list_for_each (flight, &device->errands, struct flight, link)
        if (flight->order.id == id)
            return flight;
    return NULL;
}

void scheduler_device_report(struct scheduler *scheduler, int index, const struct report *report)
{
    scheduler_device_answer(scheduler, index, report, NULL, 0);
}

void scheduler_device_answer(struct scheduler *scheduler, int index, const struct report *report,
                             const void *answer, size_t size)
{
    struct sched_device *device = scheduler->devices[index];
    struct flight *flight = reported_flight(device, report->id);

    if (!flight)
        return;
    if (report->outcome == ORDER_DONE)
        take_done(scheduler, flight, report);
    if (report->outcome == ORDER_REFUSED)
        take_refusal(scheduler, flight, report);
    if (report->outcome == ORDER_MISSED && flight->errand.is_sole)
        take_miss(scheduler, flight);
    for (int i = 0; i < LIMIT_OPERANDS && report->outcome != ORDER_DONE; i++)
        if (flight->seat && flight->uses[i].copy)
            copy_distrust(flight->uses[i].copy);

    flight_land(scheduler, flight);
    if (flight->seat)
        leave_job(scheduler, flight, device_seconds(scheduler, flight, report));
    if (flight->errand.stay && report->outcome == ORDER_DONE)
        errands_take_answer(scheduler, flight->seat, &report->error, answer, size);
    if (!flight->seat || report->outcome != ORDER_SKIPPED || !take_back(scheduler, flight))
        flight_free(flight);
    device->is_skipping &= device->flight_count > 0;
    stir_after_landing(scheduler, device);
}

/* Nobody knows how far a lost flight came, so all it could have written at home is lost too. */
static void lose_flight(struct scheduler *scheduler, struct flight *flight,
                        const struct error *reason)
{
    for (int i = 0; i < LIMIT_OPERANDS && flight->seat; i++) {
        if (flight->uses[i].reaches_home) {
            array_lose(flight->uses[i].array, flight->uses[i].region);
            flight->seat->job->facts.has_written |= writes_output(flight, i);
        }
    }
    flight_land(scheduler, flight);
    if (flight->seat) {
        leave_job(scheduler, flight, 0);
        job_strike(scheduler, flight->seat->job, flight->device, reason);
    }
    flight_free(flight);
}

static void cut_off_stays(struct scheduler *scheduler, const struct sched_device *device)
{
    list_for_each (job, &scheduler->jobs, struct sched_job, link)
        for (size_t i = 0; i < job->seat_count; i++)
            if (job->seats[i].flow->device == device && seat_is_open(&job->seats[i]) &&
                job->seats[i].stay.has_begun && !job->procedure->is_sandboxed)
                job_cut_off(scheduler, job);
}

void device_lose_worker(struct scheduler *scheduler, struct sched_device *device,
                        const struct error *reason)
{
    list_for_each (flight, &device->flights, struct flight, link)
        lose_flight(scheduler, flight, reason);
    list_for_each (flight, &device->errands, struct flight, link)
        if (!flight->errand.is_sandboxed)
            lose_flight(scheduler, flight, reason);
    device->is_skipping = false;
    copies_perish(device);
    device_clear_shelf(scheduler, device);
    device->shelf_bytes = 0;
    cut_off_stays(scheduler, device);
    cut_off_losers(scheduler);
    stir_after_landing(scheduler, device);
}
