/*
 * Grants: the device memory that a procedure holds from its first errand to its last.
 *
 * A job gets its grants on all of its devices at once or waits without any, so none can deadlock.
 * A grant's size depends on the job and the device, never on load. Each client's jobs wait in lines
 * of which only the first is ever looked at, so that the cost does not grow with the queue.
 */
#include "scheduler/state.h"

#include <inttypes.h>

/* Stays of one user on one device, each perhaps a process. All users may have twice that. */
#define MOST_SANDBOXED_STAYS 4
#define MOST_BUILT_IN_STAYS 16

/* This part of a device's memory is never granted, so that calls can always stream through. */
#define UNGRANTED_FRACTION 16

/* The part of the rest for a job that can make do with less than it wants. */
#define MODEST_FRACTION 3

static uint64_t capacity(const struct sched_device *device)
{
    return device->info.memory_bytes - device->info.memory_bytes / UNGRANTED_FRACTION;
}

bool grant_size(const struct sched_job *job, const struct sched_device *device, struct grant *grant,
                struct error *error)
{
    struct demand demand = {0};

    if (!job->director->demand(job->procedure, &device->info, &demand, error))
        return false;

    uint64_t placed = device->info.memory_mode == MEMORY_ZERO_COPY ? 0 : demand.placed_bytes;
    if (demand.least_bytes + placed > capacity(device))
        return error_set(error, ERROR_TOO_LARGE,
                         "it needs %" PRIu64 " bytes of %s at once, and a job may have %" PRIu64,
                         demand.least_bytes + placed, device->info.id, capacity(device));

    uint64_t room = capacity(device) - placed;
    if (job->procedure->is_sandboxed || demand.wanted_bytes > room)
        room /= MODEST_FRACTION;
    grant->bytes = MAX(demand.least_bytes, MIN(demand.wanted_bytes, room));
    grant->reserved_bytes = grant->bytes + placed;
    return true;
}

uint64_t grants_leave(const struct sched_device *device)
{
    uint64_t granted = device->granted_bytes[false] + device->granted_bytes[true];

    return MAX(device->budget_bytes - MIN(granted, device->budget_bytes),
               device->budget_bytes / UNGRANTED_FRACTION);
}

static int *user_stays(const struct sched_job *job, const struct sched_device *device)
{
    return &job->client->user->stays[device->index][job->procedure->is_sandboxed];
}

static bool has_place(const struct sched_job *job, const struct sched_device *device)
{
    bool is_sandboxed = job->procedure->is_sandboxed;
    int most = is_sandboxed ? MOST_SANDBOXED_STAYS : MOST_BUILT_IN_STAYS;

    return *user_stays(job, device) < most && device->stays[is_sandboxed] < 2 * most;
}

/* Whatever has waited longer for a device's memory has it first, or small jobs would starve it. */
static bool must_give_way(struct scheduler *scheduler, const struct sched_job *job,
                          const struct sched_device *device)
{
    list_for_each (line, &scheduler->starved_lines, struct line, starved_link)
        if (line->first->number < job->number && (line->starved_on & device_bit(device)))
            return true;
    return device->cramped_count > 0;
}

static struct line *line_of(const struct sched_job *job)
{
    return &job->client->lines[job->procedure->is_sandboxed][job->priority];
}

static void set_starved(struct scheduler *scheduler, struct line *line, uint64_t devices)
{
    if (line->starved_on & ~devices)
        job_review_all(scheduler, &scheduler->waiting_for_room);
    line->starved_on = devices;
    list_remove(&line->starved_link);
    if (devices)
        list_append(&scheduler->starved_lines, &line->starved_link);
}

static bool lacks_memory(const struct sched_job *job, const struct sched_device *device)
{
    struct grant grant;
    struct error ignored;

    return grant_size(job, device, &grant, &ignored) &&
           device->reserved_bytes + grant.reserved_bytes > capacity(device);
}

/* For a job that must not get in line, since its prerequisites might come to wait behind it. */
bool grant_is_spare(struct scheduler *scheduler, const struct sched_job *job,
                    const struct sched_device *device)
{
    return !grants_line_ahead(job) && has_place(job, device) &&
           !must_give_way(scheduler, job, device) && !lacks_memory(job, device);
}

bool grants_are_free(struct scheduler *scheduler, struct sched_job *job,
                     const struct forecast *forecasts, size_t count)
{
    uint64_t starved_on = 0;
    bool are_free = true;

    for (size_t i = 0; i < count; i++) {
        const struct sched_device *device = forecasts[i].device;

        if (!has_place(job, device) || must_give_way(scheduler, job, device))
            are_free = false;
        else if (lacks_memory(job, device))
            starved_on |= device_bit(device);
    }
    if (are_free && !starved_on)
        return true;
    line_of(job)->first = job;
    set_starved(scheduler, line_of(job), starved_on);
    return false;
}

struct list *grants_line_ahead(const struct sched_job *job)
{
    struct line *line = job->procedure ? line_of(job) : NULL;

    return line && line->first && line->first != job ? &line->rest : NULL;
}

void grants_leave_line(struct scheduler *scheduler, const struct sched_job *job)
{
    struct line *line = job->procedure ? line_of(job) : NULL;

    if (!line || line->first != job)
        return;
    set_starved(scheduler, line, 0);
    line->first = list_first(&line->rest, struct sched_job, review_link);
    if (line->first)
        job_queue_review(scheduler, line->first);
}

void grant_take(const struct sched_job *job, struct sched_device *device, struct grant grant)
{
    device->granted_bytes[job->procedure->is_sandboxed] += grant.bytes;
    device->reserved_bytes += grant.reserved_bytes;
    device->stays[job->procedure->is_sandboxed]++;
    ++*user_stays(job, device);
}

void grant_give_back(struct scheduler *scheduler, const struct sched_job *job,
                     struct sched_device *device, struct grant grant)
{
    device->granted_bytes[job->procedure->is_sandboxed] -= grant.bytes;
    device->reserved_bytes -= grant.reserved_bytes;
    device->stays[job->procedure->is_sandboxed]--;
    --*user_stays(job, device);
    seats_wake(scheduler, &device->cramped);
    job_review_all(scheduler, &scheduler->waiting_for_room);
    scheduler->stirred |= device_bit(device);
}

void grants_set_cramped(struct scheduler *scheduler, struct seat *seat, bool is_cramped)
{
    struct sched_device *device = seat->flow->device;

    device->cramped_count += is_cramped - seat->is_cramped;
    if (seat->is_cramped && device->cramped_count == 0)
        job_review_all(scheduler, &scheduler->waiting_for_room);
    seat->is_cramped = is_cramped;
}
