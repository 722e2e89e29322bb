/* Devices: their workers' comings and goings, programs, draining, and stored history. */
#include "scheduler/state.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *const curve_keys[CURVE_COUNT] = {
    [CURVE_UPLOAD] = "upload",
    [CURVE_DOWNLOAD] = "download",
    [CURVE_BARE_TRIP] = "trip",
    [CURVE_LADEN_TRIP] = "trip with transfers",
};

bool scheduler_device_add(struct scheduler *scheduler, const struct device_info *info,
                          struct error *error)
{
    if (scheduler->device_count == LIMIT_DEVICES)
        return error_set(error, ERROR_TOO_LARGE, "there are more than %d devices", LIMIT_DEVICES);

    struct sched_device *device = calloc(1, sizeof *device);
    if (!device)
        return error_no_memory(error);
    device->index = scheduler->device_count;
    device->info = *info;
    device->budget_bytes = info->memory_bytes;
    device->wake_at = INFINITY;
    notice_init(&device->trim_notice, device);
    notice_init(&device->drained_notice, device);
    list_init(&device->seats);
    list_init(&device->expected);
    list_init(&device->flights);
    list_init(&device->errands);
    list_init(&device->cramped);
    list_init(&device->copies);
    list_init(&device->spare_copies);
    scheduler->devices[scheduler->device_count++] = device;
    return true;
}

void device_free(struct sched_device *device)
{
    copies_perish(device);
    for (int i = 0; i < KIND_COUNT; i++) {
        if (device->kinds[i])
            list_remove(&device->kinds[i]->notice.link);
        free(device->kinds[i]);
    }
    list_remove(&device->trim_notice.link);
    list_remove(&device->drained_notice.link);
    free(device);
}

bool device_can_run(const struct sched_device *device, const struct sched_job *job,
                    struct error *error)
{
    const struct call *call = job_call(job);

    if (job->procedure)
        return grant_size(job, device, &(struct grant){0}, error);
    if (call_needs_doubles(call) && !device->info.has_doubles)
        return error_set(error, ERROR_NO_DEVICE, "%s has no double precision, which %s in %s needs",
                         device->info.id, op_get(call->op)->name, dtype_name(call->dtype));
    return plan_fits(call, &device->info, error);
}

/* Memory */

/* What built-in stays hold is mostly on the shelf too. */
uint64_t device_used_bytes(const struct sched_device *device)
{
    return device->copy_bytes + device->scratch_bytes + device->granted_bytes[true] +
           MAX(device->granted_bytes[false], device->shelf_bytes);
}

void device_clear_shelf(struct scheduler *scheduler, struct sched_device *device)
{
    /* What stays hold now will be left there when they end. */
    device->shelf_bytes = MIN(device->shelf_bytes, device->granted_bytes[false]);
    list_for_each (array, &scheduler->arrays, struct sched_array, link)
        array->shelved_on &= ~device_bit(device);
}

/* No flight may be in line. */
void device_trim(struct scheduler *scheduler, struct sched_device *device)
{
    device->scratch_bytes = 0;
    if (device->shelf_bytes > 0)
        device_clear_shelf(scheduler, device);
    notice_post(scheduler, &device->trim_notice, DECIDE_TRIM);
}

/* Programs */

struct kind *device_kind(struct sched_device *device, int index)
{
    struct kind *kind = device->kinds[index];

    if (kind)
        return kind;
    kind = device->kinds[index] = calloc(1, sizeof *kind);
    if (kind) {
        kind->device = device;
        if (index >= CALL_KIND_COUNT)
            kind->programs = PROGRAM_READY; /* an engine builds its own */
        notice_init(&kind->notice, kind);
        list_init(&kind->seats);
    }
    return kind;
}

void device_build(struct scheduler *scheduler, struct kind *kind, const struct call *call)
{
    if (kind->programs != PROGRAM_ABSENT || !kind->device->is_up)
        return;
    kind->programs = PROGRAM_BUILDING;
    kind->example = *call;
    notice_post(scheduler, &kind->notice, DECIDE_PREPARE);
}

static void end_build(struct scheduler *scheduler, struct kind *kind, enum program_state programs)
{
    kind->programs = programs;
    list_remove(&kind->notice.link);
    seats_wake(scheduler, &kind->seats);
    scheduler->stirred |= device_bit(kind->device);
}

void scheduler_device_prepared(struct scheduler *scheduler, int index, int kind,
                               const struct error *failure)
{
    struct kind *built = scheduler->devices[index]->kinds[kind];

    if (!built || built->programs != PROGRAM_BUILDING)
        return;
    if (failure)
        built->failure = *failure;
    end_build(scheduler, built, failure ? PROGRAM_BROKEN : PROGRAM_READY);
}

/* Workers */

void scheduler_device_up(struct scheduler *scheduler, int index, const struct device_info *info)
{
    struct sched_device *device = scheduler->devices[index];

    device->info = *info;
    device->budget_bytes = info->memory_bytes;
    device->is_up = true;
    scheduler->stirred |= device_bit(device);
}

/* Sends jobs that have not begun back to be placed again. A failure is held against them all. */
static void unseat(struct scheduler *scheduler, struct sched_device *device,
                   const struct error *failure)
{
    list_for_each (job, &scheduler->jobs, struct sched_job, link) {
        for (size_t i = 0; i < job->seat_count; i++) {
            if (job->seats[i].flow->device != device || !seat_is_open(&job->seats[i]))
                continue;
            if (failure)
                job_strike(scheduler, job, device, failure);
            else if (!job->has_begun)
                job_cut_off(scheduler, job);
        }
    }
}

void scheduler_device_down(struct scheduler *scheduler, int index, const struct error *reason,
                           bool is_failing)
{
    static const struct error stopped = {ERROR_DEVICE_FAILED, "the worker was stopped"};
    struct sched_device *device = scheduler->devices[index];

    if (!reason)
        reason = &stopped;
    device->is_up = false;
    device->is_failing |= is_failing;
    list_remove(&device->trim_notice.link);
    if (device->is_failing)
        unseat(scheduler, device, reason); /* while a job with a lost output still has its seat */
    device_lose_worker(scheduler, device, reason);
    unseat(scheduler, device, NULL);
    for (int i = 0; i < CALL_KIND_COUNT; i++)
        if (device->kinds[i])
            end_build(scheduler, device->kinds[i], PROGRAM_ABSENT);
}

void scheduler_device_drain(struct scheduler *scheduler, int index)
{
    struct sched_device *device = scheduler->devices[index];

    if (device->drain != DRAIN_NONE)
        return;
    device->drain = DRAIN_UNDER_WAY;
    unseat(scheduler, device, NULL);
    scheduler->stirred |= device_bit(device);
}

void scheduler_device_resume(struct scheduler *scheduler, int index)
{
    struct sched_device *device = scheduler->devices[index];

    list_remove(&device->drained_notice.link);
    device->drain = DRAIN_NONE;
    scheduler->stirred |= device_bit(device);
    job_review_all(scheduler, &scheduler->waiting_for_device);
}

/* Reporting */

static enum device_state state_of(const struct sched_device *device)
{
    if (device->drain != DRAIN_NONE)
        return device->drain == DRAIN_DONE ? DEVICE_DRAINED : DEVICE_DRAINING;
    if (device->is_failing)
        return DEVICE_FAILING;
    return device->is_up ? DEVICE_READY : DEVICE_STARTING;
}

const char *device_state_name(enum device_state state)
{
    static const char *const names[] = {
        [DEVICE_STARTING] = "starting", [DEVICE_READY] = "ready",     [DEVICE_FAILING] = "failing",
        [DEVICE_DRAINING] = "draining", [DEVICE_DRAINED] = "drained",
    };

    return names[state];
}

struct device_facts scheduler_device_facts(const struct scheduler *scheduler, int index)
{
    const struct sched_device *device = scheduler->devices[index];
    struct device_facts facts = device->totals;

    facts.state = state_of(device);
    facts.queued_jobs = device->seat_count;
    facts.running_orders = device->flight_count;
    list_for_each (errand, (struct list *)&device->errands, struct flight, link)
        facts.running_orders++;
    facts.backlog_seconds = MAX(device->backlog_seconds, 0) + forecast_flights(scheduler, device);
    facts.used_bytes = device_used_bytes(device);
    return facts;
}

/* History */

typedef void save_function(void *context, const char *key, const void *bytes, size_t size);

static void save_curve(struct curve *curve, const char *key, save_function *save, void *context)
{
    unsigned char bytes[CURVE_STORED_BYTES];

    if (!curve->has_changed)
        return;
    curve->has_changed = false;
    curve_store(curve, bytes);
    save(context, key, bytes, sizeof bytes);
}

void scheduler_history_save(struct scheduler *scheduler, int index, save_function *save,
                            void *context)
{
    struct sched_device *device = scheduler->devices[index];

    for (int i = 0; i < CURVE_COUNT; i++)
        save_curve(&device->curves[i], curve_keys[i], save, context);
    for (int i = 0; i < KIND_COUNT; i++)
        if (device->kinds[i])
            save_curve(&device->kinds[i]->curve, work_kind_name(i).text, save, context);
}

void scheduler_history_load(struct scheduler *scheduler, int index, const char *key,
                            const void *bytes, size_t size)
{
    struct sched_device *device = scheduler->devices[index];

    for (int i = 0; i < CURVE_COUNT; i++)
        if (strcmp(key, curve_keys[i]) == 0)
            curve_restore(&device->curves[i], bytes, size);
    for (int i = 0; i < KIND_COUNT; i++)
        if (strcmp(key, work_kind_name(i).text) == 0 && device_kind(device, i))
            curve_restore(&device->kinds[i]->curve, bytes, size);
}
