/* Dispatch: keeping a device fed, and emptying one that has nothing to do. */
#include "scheduler/nominal.h"
#include "scheduler/state.h"

#include <math.h>

/* One runs while the next is readied. More would only keep newcomers and cancels waiting. */
#define LONG_FLIGHTS 2

/* Short ones go in batches, to share the cost of reaching the worker. */
#define BATCH_FLIGHTS 64
#define BATCH_SECONDS 5e-3

/* A job whose transfers take long is cut into at least this many tasks, so that they overlap. */
#define OVERLAPPING_TASKS 4

/* Once a job has run this long, its own times count too. */
#define TELLING_SECONDS (10 * SLICE_SECONDS)

/* A sandbox cannot be interrupted. If its errand takes longer than this, others run beside it. */
#define TURN_SECONDS (3 * SLICE_SECONDS)

static bool has_room(const struct sched_device *device)
{
    return device->flight_count - device->write_backs < LONG_FLIGHTS ||
           (device->flight_count < BATCH_FLIGHTS && device->flight_seconds < BATCH_SECONDS);
}

/* A job that may have killed a worker has the next one to itself, so that the blame is clear. */
static bool may_join(const struct sched_device *device, const struct sched_job *job)
{
    const struct flight *last = list_last(&device->flights, struct flight, link);
    const struct sched_job *neighbour = last && last->seat ? last->seat->job : NULL;

    return !neighbour || neighbour == job || (job->strikes == 0 && neighbour->strikes == 0);
}

/* The part of a task's time that is no transfer. A long job may show its forecast too gloomy. */
static double computing_part(const struct seat *seat)
{
    const struct job_facts *facts = &seat->job->facts;
    double predicted = seat->compute_seconds / (seat->compute_seconds + seat->transfer_seconds);
    double measured = facts->compute_seconds + facts->transfer_seconds;

    return measured > TELLING_SECONDS ? MAX(predicted, facts->compute_seconds / measured)
                                      : predicted;
}

static struct offer make_offer(const struct seat *seat, const struct kind *kind, uint64_t number)
{
    const struct sched_device *device = seat->flow->device;
    double nominal = nominal_compute(&device->info, job_call(seat->job));
    double seconds = SLICE_SECONDS;

    if (seat->transfer_seconds > OVERLAP_SECONDS)
        seconds = MIN(seconds * computing_part(seat), seat->compute_seconds / OVERLAPPING_TASKS);
    return (struct offer){&device->info, grants_leave(device),
                          seconds / curve_ratio(&kind->curve, nominal), number};
}

/* The seat's next flight, which is cut now unless one is left from before. */
static struct flight *next_flight(struct scheduler *scheduler, struct seat *seat)
{
    struct sched_device *device = seat->flow->device;
    struct flight *flight = list_first(&seat->cut, struct flight, link);

    if (flight)
        return flight;

    struct kind *kind = device_kind(device, call_kind(job_call(seat->job)));
    flight = kind ? flight_make(scheduler, device) : NULL;
    if (!flight)
        return NULL;

    struct offer offer = make_offer(seat, kind, flight->number);
    plan_next(&seat->job->plan, &seat->lane, &offer, &flight->task);
    flight->seat = seat;
    flight->kind = device_kind(device, call_kind(&flight->task.call));
    flight->nominal_seconds = nominal_compute(&device->info, &flight->task.call);
    list_append(&seat->cut, &flight->link);
    return flight->kind ? flight : NULL;
}

/* Taking the last of a plan may leave any of the job's seats with nothing to do. */
static void close_spent_seats(struct scheduler *scheduler, struct sched_job *job)
{
    for (size_t i = 0; i < job->seat_count && !job->procedure; i++) {
        struct seat *seat = &job->seats[i];

        if (list_empty(&seat->cut) && !plan_has_next(&job->plan, &seat->lane))
            seat_close(scheduler, seat);
    }
}

static void send_task(struct scheduler *scheduler, struct flight *flight)
{
    struct seat *seat = flight->seat;
    struct sched_job *job = seat->job;

    if (job->facts.started == 0) {
        job->facts.started = scheduler->now;
        notice_post(scheduler, &job->start_notice, DECIDE_JOB_STARTED);
    }
    job->has_begun = true;
    job->flight_count++;
    flight_send(scheduler, flight);
    shares_sent(flight);
    seat_spend(seat, flight->predicted_seconds);
    grants_set_cramped(scheduler, seat, false);
    if (job->procedure) {
        seat->stay.has_begun = seat->stay.is_away = true;
        shares_dequeue(seat);
    }
    if (seat->stay.is_sole)
        seat_close(scheduler, seat);
    close_spent_seats(scheduler, job);
    if (job->open_seats == 0)
        job_review_dependants(scheduler, job);
}

static void stop_for_memory(struct scheduler *scheduler, struct sched_job *job)
{
    struct error error;

    error_no_memory(&error);
    scheduler_job_stop(scheduler, job, &error);
}

/* What the job's later tasks need is built meanwhile, rather than each in its turn. */
static void build_ahead(struct scheduler *scheduler, const struct seat *seat)
{
    struct call calls[2] = {*job_call(seat->job)};
    size_t count = 1 + plan_companion(&seat->job->plan, &seat->lane, &calls[1]);

    for (size_t i = 0; i < count; i++) {
        struct kind *kind = device_kind(seat->flow->device, call_kind(&calls[i]));

        if (kind)
            device_build(scheduler, kind, &calls[i]);
    }
}

/* Whether the programs are there. If not, the seat has left the line. */
static bool await_programs(struct scheduler *scheduler, struct seat *seat, struct kind *kind,
                           const struct call *call)
{
    if (kind->programs == PROGRAM_READY)
        return true;
    if (kind->programs == PROGRAM_BROKEN) {
        job_strike(scheduler, seat->job, kind->device, &kind->failure);
        return false;
    }
    device_build(scheduler, kind, call);
    build_ahead(scheduler, seat);
    shares_dequeue(seat);
    list_append(&kind->seats, &seat->wait_link);
    return false;
}

static void await_grants(struct scheduler *scheduler, struct seat *seat)
{
    shares_dequeue(seat);
    list_append(&seat->flow->device->cramped, &seat->wait_link);
    grants_set_cramped(scheduler, seat, true);
}

/* Gives a seat its turn. False if the device must wait for something before it serves another. */
static bool serve(struct scheduler *scheduler, struct seat *seat)
{
    struct sched_device *device = seat->flow->device;
    struct flight *flight = next_flight(scheduler, seat);
    struct kind *kind = flight ? flight->kind : NULL;

    if (!kind) {
        stop_for_memory(scheduler, seat->job);
        return true;
    }
    close_spent_seats(scheduler, seat->job);
    if (!await_programs(scheduler, seat, kind, &flight->task.call))
        return true;
    flight->compute_seconds =
        flight->nominal_seconds * curve_ratio(&kind->curve, flight->nominal_seconds);
    if (!device->stalled && shares_hold_back(scheduler, seat, flight->compute_seconds))
        return false;

    /* Holding the turn keeps later tasks from taking the memory being freed for this one. */
    enum staged staged =
        may_join(device, seat->job) ? stage_task(scheduler, flight) : STAGED_NOT_YET;
    device->stalled = staged == STAGED_NOT_YET ? seat : NULL;
    if (staged == STAGED)
        send_task(scheduler, flight);
    else if (staged == STAGED_CRAMPED)
        await_grants(scheduler, seat);
    else if (staged == STAGED_NO_MEMORY)
        stop_for_memory(scheduler, seat->job);
    return !device->stalled;
}

/* Whether it did anything. */
static bool feed(struct scheduler *scheduler, struct sched_device *device)
{
    if (!device->is_up || device->is_skipping || !has_room(device))
        return false;
    if (device->turn_holder && scheduler->now < device->turn_holder->sent + TURN_SECONDS) {
        device->wake_at = device->turn_holder->sent + TURN_SECONDS;
        return false;
    }

    struct seat *seat = device->stalled ? device->stalled : shares_next(device);
    if (seat)
        return serve(scheduler, seat);
    return device->seat_count == 0 && device->drain == DRAIN_NONE && !device->is_failing &&
           place_by_stealing(scheduler, device);
}

static void give_back_memory(struct scheduler *scheduler, struct sched_device *device)
{
    double due = device->last_task + scheduler->options.idle_seconds;

    if (device->drain == DRAIN_NONE && scheduler->now < due) {
        device->wake_at = due;
    } else if (copies_evict(scheduler, device, 0)) {
        device->budget_bytes = device->info.memory_bytes;
        device->holds_memory = false;
        device_trim(scheduler, device);
    }
}

/* One step at a time, since a task that leaves may let in a job that deserves the next turn. */
void dispatch(struct scheduler *scheduler, struct sched_device *device)
{
    device->wake_at = INFINITY;
    if (feed(scheduler, device))
        return;
    scheduler->stirred &= ~device_bit(device);
    if (device->seat_count > 0 || device->flight_count > 0 || !list_empty(&device->errands))
        return;

    if (device->holds_memory)
        give_back_memory(scheduler, device);
    if (device->drain == DRAIN_UNDER_WAY && !device->holds_memory) {
        device->drain = DRAIN_DONE;
        notice_post(scheduler, &device->drained_notice, DECIDE_DRAINED);
    }
}
