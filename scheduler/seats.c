/* Seats: a job's places on its devices, and the backlog that they add up to. */
#include "scheduler/state.h"

#include <assert.h>
#include <stdlib.h>

static void add_backlog(struct seat *seat, double seconds)
{
    seat->backlog_seconds += seconds;
    seat->flow->backlog_seconds += seconds;
    seat->flow->device->backlog_seconds += seconds;
}

void seat_spend(struct seat *seat, double seconds)
{
    add_backlog(seat, -MIN(seconds, seat->backlog_seconds));
}

static void take_seat(struct seat *seat)
{
    list_append(&seat->flow->device->seats, &seat->device_link);
    seat->flow->device->seat_count++;
    seat->job->open_seats++;
}

void seat_open(struct scheduler *scheduler, struct seat *seat)
{
    if (!seat_is_open(seat))
        take_seat(seat);
    if (!seat->is_queued && list_empty(&seat->wait_link))
        shares_enqueue(scheduler, seat);
}

void seats_wake(struct scheduler *scheduler, struct list *waiting)
{
    list_for_each (seat, waiting, struct seat, wait_link) {
        list_remove(&seat->wait_link);
        shares_enqueue(scheduler, seat);
    }
}

static struct seat *make_seats(struct sched_job *job, const struct forecast *forecasts,
                               const double *shares, size_t count)
{
    struct seat *seats = calloc(count, sizeof *seats);

    for (size_t i = 0; seats && i < count; i++) {
        struct seat *seat = &seats[i];

        seat->job = job;
        list_init(&seat->wait_link);
        list_init(&seat->device_link);
        list_init(&seat->cut);
        notice_init(&seat->stay.notice, seat);
        seat->transfer_seconds = shares[i] * forecasts[i].transfer;
        seat->compute_seconds = shares[i] * forecasts[i].compute;
        seat->flow = client_flow(job->client, forecasts[i].device, job->priority);
        if (!seat->flow) {
            free(seats);
            return NULL;
        }
    }
    return seats;
}

static void start_plan(struct sched_job *job, const double *shares)
{
    struct lane *lanes[LIMIT_DEVICES];

    for (size_t i = 0; i < job->seat_count; i++)
        lanes[i] = &job->seats[i].lane;
    plan_start(&job->plan, lanes, shares, job->seat_count);
}

/* A procedure's seats get in line only with their errands. */
bool seats_open(struct scheduler *scheduler, struct sched_job *job,
                const struct forecast *forecasts, const double *shares, size_t count,
                struct error *error)
{
    struct seat *seats = make_seats(job, forecasts, shares, count);

    if (!seats)
        return error_no_memory(error);
    seats_close(scheduler, job);
    seats_free(job);
    job->seats = seats;
    job->seat_count = count;
    job->has_begun = false;
    job->work_done = 0;
    if (!job->procedure) {
        start_plan(job, shares);
    } else if (!errands_start(scheduler, job, shares, error)) {
        seats_free(job);
        return false;
    }

    for (struct seat *seat = seats; seat < seats + count; seat++) {
        if (job->procedure)
            take_seat(seat);
        else if (plan_has_next(&job->plan, &seat->lane))
            seat_open(scheduler, seat);
        if (seat_is_open(seat))
            add_backlog(seat, forecast_busy(seat->transfer_seconds, seat->compute_seconds));
    }
    return true;
}

void seat_close(struct scheduler *scheduler, struct seat *seat)
{
    struct sched_device *device = seat->flow->device;

    if (!seat_is_open(seat))
        return;
    list_for_each (flight, &seat->cut, struct flight, link)
        flight_free(flight);
    add_backlog(seat, -seat->backlog_seconds);
    shares_dequeue(seat);
    list_remove(&seat->device_link);
    seat->job->open_seats--;
    grants_set_cramped(scheduler, seat, false);
    stay_end(scheduler, seat);
    if (--device->seat_count == 0)
        device->backlog_seconds = 0; /* sheds the rounding errors */
    scheduler->stirred |= device_bit(device);
}

void seats_close(struct scheduler *scheduler, struct sched_job *job)
{
    for (size_t i = 0; i < job->seat_count; i++)
        seat_close(scheduler, &job->seats[i]);
}

void seats_free(struct sched_job *job)
{
    assert(job->open_seats == 0);
    for (size_t i = 0; i < job->seat_count; i++)
        list_remove(&job->seats[i].stay.notice.link);
    errands_end(job);
    free(job->seats);
    job->seats = NULL;
    job->seat_count = 0;
}
