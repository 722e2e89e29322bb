/* The scheduler's life cycle, and the loop that turns events into decisions. */
#include "scheduler/state.h"

#include <math.h>
#include <stdlib.h>

struct scheduler *scheduler_open(const struct scheduler_options *options, struct error *error)
{
    struct scheduler *scheduler = calloc(1, sizeof *scheduler);

    if (!scheduler) {
        error_no_memory(error);
        return NULL;
    }
    scheduler->options = *options;
    scheduler->retry_at = INFINITY;
    list_init(&scheduler->notices);
    list_init(&scheduler->users);
    list_init(&scheduler->clients);
    list_init(&scheduler->arrays);
    list_init(&scheduler->jobs);
    list_init(&scheduler->to_review);
    list_init(&scheduler->waiting_for_data);
    list_init(&scheduler->waiting_for_device);
    list_init(&scheduler->waiting_for_room);
    list_init(&scheduler->starved_lines);
    return scheduler;
}

static void drop_flights(struct scheduler *scheduler, struct list *flights)
{
    list_for_each (flight, flights, struct flight, link) {
        flight_land(scheduler, flight);
        flight_free(flight);
    }
}

void scheduler_close(struct scheduler *scheduler)
{
    if (!scheduler)
        return;
    for (int i = 0; i < scheduler->device_count; i++) {
        drop_flights(scheduler, &scheduler->devices[i]->flights);
        drop_flights(scheduler, &scheduler->devices[i]->errands);
    }
    list_for_each (job, &scheduler->jobs, struct sched_job, link)
        seats_close(scheduler, job);
    list_for_each (job, &scheduler->jobs, struct sched_job, link)
        job_free(job);
    list_for_each (client, &scheduler->clients, struct sched_client, link)
        client_free(client);
    for (int i = 0; i < scheduler->device_count; i++)
        device_free(scheduler->devices[i]);
    list_for_each (array, &scheduler->arrays, struct sched_array, link)
        array_free(array);
    list_for_each (user, &scheduler->users, struct sched_user, link)
        free(user);
    free(scheduler);
}

void scheduler_set_time(struct scheduler *scheduler, double now)
{
    bool retries = scheduler->retry_at <= now;

    scheduler->now = now;
    for (int i = 0; i < scheduler->device_count; i++)
        if (retries || scheduler->devices[i]->wake_at <= now)
            scheduler->stirred |= device_bit(scheduler->devices[i]);
    if (retries) {
        scheduler->retry_at = INFINITY;
        job_review_all(scheduler, &scheduler->waiting_for_data);
    }
}

double scheduler_deadline(const struct scheduler *scheduler)
{
    double deadline = scheduler->retry_at;

    for (int i = 0; i < scheduler->device_count; i++)
        deadline = MIN(deadline, scheduler->devices[i]->wake_at);
    return deadline;
}

void notice_init(struct notice *notice, void *subject)
{
    list_init(&notice->link);
    notice->subject = subject;
}

void notice_post(struct scheduler *scheduler, struct notice *notice, enum decision_kind kind)
{
    list_remove(&notice->link);
    notice->kind = kind;
    list_append(&scheduler->notices, &notice->link);
}

static struct decision deliver(struct notice *notice)
{
    struct decision decision = {.kind = notice->kind};

    list_remove(&notice->link);
    switch (notice->kind) {
    case DECIDE_PREPARE: {
        const struct kind *kind = notice->subject;
        decision.device = kind->device->index;
        decision.call = &kind->example;
        break;
    }
    case DECIDE_ORDER: {
        const struct flight *flight = notice->subject;
        decision.device = flight->device->index;
        decision.order = &flight->order;
        decision.transfers = flight->transfers;
        decision.baggage = (struct errand_baggage){flight->visits, flight->brief};
        break;
    }
    case DECIDE_FREE_BLOCK: {
        const struct copy *copy = notice->subject;
        decision.device = copy->device->index;
        decision.block = copy->block.id;
        break;
    }
    case DECIDE_END_STAY: {
        const struct seat *seat = notice->subject;
        decision.device = seat->flow->device->index;
        decision.stay = seat->stay.id;
        break;
    }
    case DECIDE_TRIM:
    case DECIDE_DRAINED: {
        struct sched_device *device = notice->subject;
        decision.device = device->index;
        device->is_up &= notice->kind != DECIDE_DRAINED;
        break;
    }
    case DECIDE_JOB_LOAD:
    case DECIDE_JOB_STARTED:
    case DECIDE_JOB_GRANTED:
    case DECIDE_JOB_FINISHED:
        decision.owner = ((const struct sched_job *)notice->subject)->owner;
        break;
    case DECIDE_ARRAY_CLOSED:
        decision.owner = ((const struct sched_array *)notice->subject)->owner;
        array_free(notice->subject);
        break;
    }
    return decision;
}

/* Jobs are reviewed before devices are served, so each device chooses among all that can run. */
bool scheduler_next(struct scheduler *scheduler, struct decision *decision)
{
    while (list_empty(&scheduler->notices)) {
        struct sched_job *job = list_first(&scheduler->to_review, struct sched_job, review_link);

        if (job) {
            list_remove(&job->review_link);
            job_review(scheduler, job);
        } else if (scheduler->stirred) {
            dispatch(scheduler, scheduler->devices[__builtin_ctzll(scheduler->stirred)]);
        } else {
            return false;
        }
    }
    *decision = deliver(list_first(&scheduler->notices, struct notice, link));
    return true;
}
