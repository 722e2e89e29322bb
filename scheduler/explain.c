/* Puts into words what a job is waiting for. */
#include "scheduler/state.h"

#include <inttypes.h>

static void explain_prerequisites(const struct sched_job *job, char *text, size_t size)
{
    const struct edge *edge = list_first(&job->prerequisites, struct edge, to_link);
    const struct sched_job *earlier = edge->from;
    bool has_more = list_next(&job->prerequisites, edge, struct edge, to_link);

    if (earlier->client)
        text_append(text, size, "waiting for job %" PRIu64, earlier->id);
    else
        text_append(text, size, "waiting for a client to release an array");
    text_append(text, size, "%s%s",
                edge->needs_result ? ", whose result it needs" : ", which uses the same memory",
                has_more ? ", and for others" : "");
}

static void explain_drained(const struct scheduler *scheduler, const struct sched_job *job,
                            char *text, size_t size)
{
    text_append(text, size, "waiting for a drained device to be resumed:");
    for (int i = 0; i < scheduler->device_count; i++)
        if (job->devices & device_bit(scheduler->devices[i]))
            text_append(text, size, " %s", scheduler->devices[i]->info.id);
}

static void explain_seat(const struct seat *seat, char *text, size_t size)
{
    const struct sched_device *device = seat->flow->device;
    const char *id = device->info.id;

    if (!device->is_up)
        text_append(text, size, "waiting for the worker of %s to start", id);
    else if (seat->is_cramped)
        text_append(text, size, "waiting for memory that running programs hold on %s", id);
    else if (!list_empty(&seat->wait_link))
        text_append(text, size, "waiting for %s to build its programs", id);
    else if (device->stalled == seat)
        text_append(text, size, "waiting for memory or data on %s", id);
    else if (seat->job->has_begun)
        text_append(text, size, "running on %s", id);
    else
        text_append(text, size,
                    "waiting for its turn on %s, which has %zu in line and %.3g s of work", id,
                    device->seat_count, device->backlog_seconds + device->flight_seconds);
}

void scheduler_job_explain(const struct scheduler *scheduler, const struct sched_job *job,
                           char *text, size_t size)
{
    text[0] = '\0';
    for (size_t i = 0; i < job->seat_count; i++) {
        text_append(text, size, "%s", i ? "; " : "");
        explain_seat(&job->seats[i], text, size);
    }
    if (job->seat_count > 0)
        return;

    if (job->state >= JOB_FINISHED)
        text_append(text, size, "waiting for its result to be stored");
    else if (!list_empty(&job->prerequisites))
        explain_prerequisites(job, text, size);
    else if (job->state == JOB_LOADING)
        text_append(text, size, "waiting for its inputs to be loaded");
    else if (job->client && !place_has_device(scheduler, job))
        explain_drained(scheduler, job, text, size);
    else if (job->procedure && job->state == JOB_WAITING)
        text_append(text, size, "waiting for running programs to leave room on its device");
    else
        text_append(text, size, "waiting to be placed");
}
