#include "daemon/durable/loader.h"

#include "daemon/durable/dormant.h"
#include "daemon/durable/durable.h"
#include "daemon/server.h"
#include "daemon/user.h"

#include <inttypes.h>

/* Enough small jobs to share a commit, and enough large ones to keep the devices busy. */
#define WINDOW_PLACES 256
#define LARGE_JOB_PLACES 8 /* its arrays take descriptors */
#define WINDOW_SHARE_OF_MEMORY 8

void loader_init(struct loader *loader)
{
    for (int priority = 0; priority < PRIORITY_COUNT; priority++)
        list_init(&loader->windows[priority].queue);
    list_init(&loader->parked);
    list_init(&loader->stopped);
    list_init(&loader->unstored);
}

void loader_enqueue(struct loader *loader, struct durable *durable)
{
    durable->obstacle = "it waits behind earlier stored jobs";
    list_append(&loader->windows[durable->job->priority].queue, &durable->link);
}

void loader_unpark(struct loader *loader)
{
    struct durable *durable;

    while ((durable = list_last(&loader->parked, struct durable, link))) {
        list_remove(&durable->link);
        list_prepend(&loader->windows[durable->job->priority].queue, &durable->link);
    }
}

static bool is_persistent(const struct job_operand *operand)
{
    return operand->array && operand->array->kind == ARRAY_PERSISTENT;
}

/* A second reference keeps the homes of its persistent arrays from being shed. */
static void pin(const struct job *job)
{
    operands_for_each (operand, &job->operands)
        if (is_persistent(operand))
            array_hold(operand->array);
}

static void unpin(const struct job *job)
{
    operands_for_each (operand, &job->operands)
        if (is_persistent(operand))
            array_drop(operand->array);
}

void loader_leave(struct loader *loader, struct durable *durable)
{
    const struct job *job = durable->job;
    struct window *window = &loader->windows[job->priority];

    if (durable->window_places == 0)
        return;
    unpin(job);
    window->places -= durable->window_places;
    window->bytes -= durable->window_bytes;
    operands_for_each (operand, &job->operands) {
        if (durable_written_array(operand)) {
            operand->array->writer = NULL;
            loader_unpark(loader);
        }
    }
}

/* Loading one job */

static void end_step(void *context, const struct error *error)
{
    struct durable *durable = context;

    if (error) {
        durable->has_failed_to_load = true;
        job_stop(durable->job, error);
    }
    if (--durable->loading_steps == 0)
        durable_on_loaded(durable);
}

static bool copy_literal(struct array *array, struct error *error)
{
    if (!backing_map(array->backing, error))
        return false;
    memcpy(backing_bytes(array->backing), array->literal, array->backing->size);
    array->needs_load = false;
    scheduler_array_restored(array->sched);
    return true;
}

static bool read_inputs(struct durable *durable, struct error *error)
{
    const struct job *job = durable->job;

    operands_for_each (operand, &job->operands) {
        struct array *array = operand->array;

        if (!array || !array->needs_load)
            continue;
        if (array->literal ? !copy_literal(array, error)
                           : !fetch_load(array, end_step, durable, error))
            return false;
        durable->loading_steps += !array->literal;
    }
    return true;
}

/* A prerequisite that is open by now is none that the scheduler has had this job wait for. */
static bool check_order(const struct after *after, struct error *error)
{
    if (after->count > 0)
        return error_set(error, ERROR_DEPENDENCY_FAILED,
                         "it needs job %" PRIu64 ", which had failed and was retried only after it",
                         after->ids[0]);
    return true;
}

/* The scheduler never saw the prerequisites that ended before a restart. */
static void on_resolved(struct after *after, const struct error *failure)
{
    struct durable *durable = CONTAINER_OF(after, struct durable, after);
    struct error error;

    if (!failure && (!check_order(after, &error) || !read_inputs(durable, &error)))
        failure = &error;
    end_step(durable, failure);
}

static void load(struct durable *durable)
{
    durable->stage = DURABLE_LOADING;
    durable->obstacle = "its inputs are being read from the store";
    durable->loading_steps = 1;
    after_resolve(&durable->after, on_resolved);
}

void loader_reload(struct durable *durable)
{
    operands_for_each (operand, &durable->job->operands)
        if (operand->array && (operand->array->blob || operand->array->literal) &&
            operand_is_written(operand))
            operand->array->needs_load = true;
    load(durable);
}

static void start_loading(struct window *window, struct durable *durable, uint64_t bytes)
{
    struct job *job = durable->job;
    bool is_large = bytes > LIMIT_SMALL_ARRAY_BYTES || job->operands.procedure;

    list_remove(&durable->link);
    durable->window_places = is_large ? LARGE_JOB_PLACES : 1;
    durable->window_bytes = bytes;
    window->places += durable->window_places;
    window->bytes += bytes;
    operands_for_each (operand, &job->operands)
        if (durable_written_array(operand))
            operand->array->writer = job;
    load(durable);
}

/* Choosing */

/* An array is committed whole, so two jobs must not be writing it, even to different parts. */
static const char *reason_to_park(const struct durable *durable)
{
    const struct job *job = durable->job;

    if (!(durable->devices & ~job->user->server->devices.drained))
        return "its devices are drained";
    operands_for_each (operand, &job->operands)
        if (durable_written_array(operand) && operand->array->writer)
            return "another job is writing to its persistent array";
    return NULL;
}

static uint64_t missing_bytes(const struct job *job)
{
    uint64_t bytes = 0;

    operands_for_each (operand, &job->operands)
        if (operand->array && !backing_has_home(operand->array->backing) &&
            operands_first_use(&job->operands, operand) == operand)
            bytes += operand->array->backing->size;
    return bytes;
}

static bool make_homes(const struct job *job, uint64_t bytes, struct error *error)
{
    if (!memory_admit(job->user, bytes, error))
        return false;
    operands_for_each (operand, &job->operands)
        if (operand->array && !operands_house(&job->operands, operand, error))
            return false;
    return true;
}

static bool writes_array_in_memory(const struct job *job)
{
    operands_for_each (operand, &job->operands)
        if (durable_written_array(operand) && backing_has_home(operand->array->backing))
            return true;
    return false;
}

/*
 * A client that waits to read a persistent array keeps it in memory until the array's writers are
 * done. So when the first job finds no memory, such a writer goes ahead of it.
 */
static bool promote_writer(struct window *window)
{
    const struct durable *first = list_first(&window->queue, struct durable, link);
    int left = WINDOW_PLACES;

    list_for_each (durable, &window->queue, struct durable, link) {
        if (left-- == 0)
            break;
        if (!writes_array_in_memory(durable->job))
            continue;
        list_remove(&durable->link);
        list_prepend(&window->queue, &durable->link);
        return durable != first;
    }
    return false;
}

/* A job that finds no memory tries again in each turn of the loop, as any may have freed some. */
static bool fill_window(struct user *user, struct window *window)
{
    uint64_t room =
        MIN(user->limits.memory_bytes, user->server->config->host_memory) / WINDOW_SHARE_OF_MEMORY;
    bool has_started = false;
    struct durable *durable;

    while (window->places < WINDOW_PLACES &&
           (durable = list_first(&window->queue, struct durable, link))) {
        const char *reason = reason_to_park(durable);

        if (reason) {
            durable->obstacle = reason;
            list_remove(&durable->link);
            list_append(&user->loader.parked, &durable->link);
            continue;
        }
        if (durable->dormancy && !dormant_wake(durable)) {
            has_started = true; /* it is stopped, for the next round to finish */
            continue;
        }

        uint64_t bytes = missing_bytes(durable->job);
        if (window->places > 0 && window->bytes + bytes > room)
            break;
        pin(durable->job);
        if (!make_homes(durable->job, bytes, &window->shortage)) {
            unpin(durable->job);
            error_format_context(&window->shortage, "it waits for memory");
            durable->obstacle = window->shortage.message;
            if (window->places == 0 && promote_writer(window))
                continue;
            break;
        }
        start_loading(window, durable, bytes);
        has_started = true;
    }
    return has_started;
}

static bool finish_stopped(struct loader *loader)
{
    bool has_any = !list_empty(&loader->stopped);
    struct durable *durable;

    while ((durable = list_first(&loader->stopped, struct durable, link))) {
        list_remove(&durable->link);
        job_on_finished(durable->job);
    }
    return has_any;
}

bool loaders_run(struct server *server)
{
    bool has_finished = false, has_started = false;

    list_for_each (user, &server->users, struct user, link)
        has_finished |= finish_stopped(&user->loader);
    if (has_finished || server->phase == SERVER_STARTING || server->phase >= SERVER_STOPPING)
        return has_finished;
    list_for_each (user, &server->users, struct user, link)
        for (int priority = PRIORITY_COUNT - 1; priority >= 0; priority--)
            has_started |= fill_window(user, &user->loader.windows[priority]);

    /* When memory is short, the users take turns at being served first. */
    if (has_started) {
        struct list *first = server->users.next;

        list_remove(first);
        list_append(&server->users, first);
    }
    return has_started;
}
