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

void seat_open(struct scheduler *scheduler, struct seat *seat)
{
    if (seat_is_open(seat))
        return;
    list_append(&seat->flow->device->seats, &seat->device_link);
    seat->flow->device->seat_count++;
    seat->job->open_seats++;
    shares_enqueue(scheduler, seat);
}

bool seats_open(struct scheduler *scheduler, struct sched_job *job,
                const struct forecast *forecasts, const double *shares, size_t count)
{
    struct seat *seats = calloc(count, sizeof *seats);
    struct lane *lanes[LIMIT_DEVICES];

    if (!seats)
        return false;
    for (size_t i = 0; i < count; i++) {
        lanes[i] = &seats[i].lane;
        seats[i].flow = client_flow(job->client, forecasts[i].device, job->priority);
        if (!seats[i].flow) {
            free(seats);
            return false;
        }
    }

    seats_close(scheduler, job);
    seats_free(job);
    job->seats = seats;
    job->seat_count = count;
    job->has_begun = false;
    job->work_done = 0;
    plan_start(&job->plan, lanes, shares, count);
    for (size_t i = 0; i < count; i++) {
        struct seat *seat = &seats[i];

        seat->job = job;
        list_init(&seat->build_link);
        list_init(&seat->device_link);
        list_init(&seat->cut);
        seat->transfer_seconds = shares[i] * forecasts[i].transfer;
        seat->compute_seconds = shares[i] * forecasts[i].compute;
        if (plan_has_next(&job->plan, &seat->lane)) {
            add_backlog(seat, forecast_busy(seat->transfer_seconds, seat->compute_seconds));
            seat_open(scheduler, seat);
        }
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
    free(job->seats);
    job->seats = NULL;
    job->seat_count = 0;
}
