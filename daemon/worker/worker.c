#include "daemon/worker/worker.h"

#include "daemon/worker/confine/confine.h"
#include "daemon/worker/link.h"
#include "daemon/worker/pipeline.h"
#include "kernels/runtime/cache.h"
#include "kernels/runtime/program.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

/* Chores wait for so long a pause, so that they never come between one job and the next. */
#define PAUSE_SECONDS 0.02
#define FOREVER (-1.0)

#define ASIDE_THREADS 8 /* at most; one for each stay that a device may have */

/* An overrun in a user's kernel then crashes at once, and not in some later job. */
#define SANDBOX_GUARD_BYTES (64 * MIB)

struct worker {
    struct channel *channel;
    struct worker_options options;
    int wake; /* an eventfd, for other threads */

    /* NULL until the daemon names a device. */
    struct device *device;
    struct memory *memory;
    struct pipeline *pipeline;
    struct chores *builds, *asides;
    struct guests guests;

    struct link_usage told; /* what the daemon last heard */
    double idle_seconds;    /* slept since it last had anything to do */
};

struct build {
    struct chore chore;
    struct device *device;
    struct call call;
    struct link_prepared answer;
    bool has_broken_device;
};

static bool find_device(const struct link_start *request, size_t *index, struct error *error)
{
    struct device_info infos[LIMIT_DEVICES];
    size_t count = device_list(infos, LIMIT_DEVICES);
    int twin = 0;

    for (*index = 0; *index < count; ++*index)
        if (link_are_twins(&infos[*index], &request->info) && twin++ == request->twin)
            return true;
    return error_set(error, ERROR_NO_DEVICE, "OpenCL no longer lists %s", request->info.name);
}

/* Oclgrind's compiler and interpreter share their state without a lock. */
static bool start_threads(struct worker *worker, struct error *error)
{
    bool can_share = strcmp(worker->device->info.platform, "Oclgrind") != 0;
    bool is_sandbox = worker->options.is_sandbox;
    int aside_threads = is_sandbox ? 1 : can_share ? ASIDE_THREADS : 0;

    return (worker->builds = chores_open(can_share && !is_sandbox, worker->wake, error)) &&
           (worker->asides = chores_open(aside_threads, worker->wake, error));
}

static bool open_device(struct worker *worker, const struct link_start *request,
                        struct error *error)
{
    bool is_sandbox = worker->options.is_sandbox;
    struct workshop *workshop;
    char home[PATH_MAX];
    char programs[PATH_MAX];
    size_t index;

    if (is_sandbox && !confine(worker->options.cache_dir, !request->is_host, home, error))
        return false;
    bool has_cache =
        cache_make_folder(programs, is_sandbox ? home : worker->options.cache_dir, "programs");
    if (!find_device(request, &index, error) ||
        !(worker->device = device_open(index, has_cache ? programs : NULL, error)))
        return false;
    worker->device->info = request->info;
    if (!(worker->memory = memory_open(worker->device, error)) ||
        !(worker->pipeline = pipeline_open(worker->device, worker->memory, worker->wake, error)) ||
        !(workshop = workshop_open(worker->device, !is_sandbox, error)) ||
        !start_threads(worker, error) ||
        (is_sandbox && !confine_memory(request->info.memory_bytes, request->host_memory, error)))
        return false;
    guests_init(&worker->guests, workshop, worker->memory);
    memory_guard_segments(worker->memory, is_sandbox ? SANDBOX_GUARD_BYTES : 0);
    link_send(worker->channel, LINK_READY, &worker->device->info);
    return true;
}

/*
 * A CPU driver's threads inherit the policy of the one that starts them. As batch threads they do
 * not preempt us each time we enqueue, which saves a third of the context switches of small tasks.
 */
static bool start(struct worker *worker, const struct link_start *request, struct error *error)
{
    static const struct sched_param no_priority;
    bool is_batch = request->info.class == CLASS_CPU && sched_getscheduler(0) == SCHED_OTHER &&
                    sched_setscheduler(0, SCHED_BATCH, &no_priority) == 0;
    bool is_open = open_device(worker, request, error);

    if (is_batch)
        sched_setscheduler(0, SCHED_OTHER, &no_priority);
    return is_open;
}

static struct link_usage measure_usage(const struct worker *worker)
{
    struct memory_usage memory = memory_usage(worker->memory);
    struct workshop_usage stays = workshop_usage(worker->guests.workshop);
    struct link_usage usage = {.pool_bytes = memory.pool_bytes,
                               .pinned_bytes = memory.pinned_bytes + stays.pinned_bytes};

    memcpy(usage.bytes, memory.bytes, sizeof usage.bytes);
    usage.bytes[MEMORY_BUFFER] += stays.stay_bytes + stays.shelf_bytes;
    programs_count(worker->device->programs, &usage.programs_built, &usage.programs_loaded);
    return usage;
}

static bool has_usage_changed(const struct worker *worker)
{
    struct link_usage usage = measure_usage(worker);

    return memcmp(&usage, &worker->told, sizeof usage) != 0;
}

/* Usage goes ahead of an answer, or in a pause: it is not worth waking the daemon for. */
static void send_usage(struct worker *worker)
{
    if (!has_usage_changed(worker))
        return;
    worker->told = measure_usage(worker);
    link_send(worker->channel, LINK_USAGE, &worker->told);
}

static void confirm_departures(struct worker *worker)
{
    for (; worker->options.is_sandbox && worker->guests.departures > 0;
         worker->guests.departures--) {
        worker->told = measure_usage(worker);
        link_send(worker->channel, LINK_ENDED, &worker->told);
    }
}

static bool take_order(struct worker *worker, const struct link_message *received,
                       struct error *error)
{
    const struct order *order = &received->body.order;
    struct transfer *transfers = NULL;

    if (received->tail_size / sizeof *transfers != order->transfer_count)
        return error_set(error, ERROR_BAD_MESSAGE, "an order came without its %zu transfers",
                         order->transfer_count);
    if (order->transfer_count > 0) {
        if (!(transfers = malloc(received->tail_size)))
            return error_no_memory(error);
        memcpy(transfers, received->tail, received->tail_size);
    }
    bool is_taken = pipeline_submit(worker->pipeline, order, transfers, NULL, error);
    free(transfers);
    return is_taken;
}

static bool take_errand(struct worker *worker, const struct link_message *received,
                        struct error *error)
{
    const struct order *order = &received->body.order;
    struct outing *outing = outing_open(&worker->guests, received, error);

    /* An engine may hold us up, or crash, and what is said by now must not go with it. */
    if (!outing || channel_flush(worker->channel, error) == CHANNEL_FAILED)
        return false;
    if (outing->is_in_line)
        return pipeline_submit(worker->pipeline, order, outing->transfers, outing, error);
    chores_submit(worker->asides, &outing->chore);
    return true;
}

static bool prepare(struct build *build, struct error *error)
{
    return launcher_get(build->call.op)->prepare(build->device, &build->call, error);
}

/* A failure bars such calls for this worker's life, so it must be neither a passing nor a fatal
 * one. */
static void run_build(struct chore *chore)
{
    struct build *build = CONTAINER_OF(chore, struct build, chore);
    struct error error;

    if (prepare(build, &error))
        return;
    programs_forgive(build->device->programs);
    if (prepare(build, &error))
        return;
    build->answer.failure = error;
    cl_command_queue queue = device_new_queue(build->device, &error);
    build->has_broken_device = !queue || !device_is_sound(build->device, queue);
    if (queue)
        clReleaseCommandQueue(queue);
}

static bool take_build(struct worker *worker, const struct call *call, struct error *error)
{
    struct build *build = malloc(sizeof *build);

    if (!build)
        return error_no_memory(error);
    *build = (struct build){.chore.run = run_build,
                            .device = worker->device,
                            .call = *call,
                            .answer.kind = call_kind(call)};
    chores_submit(worker->builds, &build->chore);
    return true;
}

static bool obey(struct worker *worker, const struct link_message *received, struct error *error)
{
    const union link_body *body = &received->body;
    const struct message *message = &received->message;

    if (!worker->device)
        return received->kind == LINK_START
                   ? start(worker, &body->start, error)
                   : error_set(error, ERROR_BAD_MESSAGE, "the daemon named no device");
    switch (received->kind) {
    case LINK_ORDER:
        return take_order(worker, received, error);
    case LINK_ERRAND:
        return take_errand(worker, received, error);
    case LINK_END:
        guests_end_stay(&worker->guests, body->stay);
        confirm_departures(worker);
        return true;
    case LINK_FREE:
        memory_free_block(worker->memory, body->block);
        return true;
    case LINK_SHARE:
        return memory_add_segment(worker->memory, body->segment,
                                  message->fd_count > 0 ? message->fds[0] : -1, error);
    case LINK_FORGET:
        workshop_forget_segment(worker->guests.workshop, body->segment);
        memory_forget_segment(worker->memory, body->segment);
        return true;
    case LINK_PREPARE:
        return take_build(worker, &body->call, error);
    case LINK_TRIM:
        workshop_trim(worker->guests.workshop);
        memory_trim(worker->memory);
        return true;
    default:
        return error_set(error, ERROR_BAD_MESSAGE, "unexpected message %d", received->kind);
    }
}

static enum channel_status receive(struct worker *worker, struct error *error)
{
    enum channel_status status = channel_receive(worker->channel, error);
    struct link_message received;

    while (status == CHANNEL_OK &&
           (status = link_next(worker->channel, &received, error)) == CHANNEL_OK) {
        if (!obey(worker, &received, error))
            status = CHANNEL_FAILED;
        message_close(&received.message);
    }
    return status;
}

static bool answer_asides(struct worker *worker, struct error *error)
{
    for (struct chore *chore; (chore = chores_collect(worker->asides));) {
        struct outing *outing = CONTAINER_OF(chore, struct outing, chore);

        if (outing->has_broken_device) {
            *error = outing->failure;
            return false;
        }
        send_usage(worker);
        outing_finish(&worker->guests, outing, outing->report, worker->channel);
        confirm_departures(worker);
    }
    return true;
}

static bool send_answers(struct worker *worker, struct error *error)
{
    enum pipeline_status status;
    struct report report;
    struct outing *outing;

    for (struct chore *chore; (chore = chores_collect(worker->builds));) {
        struct build *build = CONTAINER_OF(chore, struct build, chore);

        if (build->has_broken_device) {
            *error = build->answer.failure;
            return false;
        }
        send_usage(worker);
        link_send(worker->channel, LINK_PREPARED, &build->answer);
        free(build);
    }
    while ((status = pipeline_collect(worker->pipeline, &report, &outing, error)) ==
           PIPELINE_REPORTED) {
        send_usage(worker);
        if (outing)
            outing_finish(&worker->guests, outing, report, worker->channel);
        else
            link_send(worker->channel, LINK_REPORT, &report);
    }
    return status != PIPELINE_FAILED && answer_asides(worker, error);
}

static double patience(struct worker *worker)
{
    if (!worker->device || worker->options.is_sandbox)
        return FOREVER;
    if (!pipeline_is_empty(worker->pipeline))
        return pipeline_patience(worker->pipeline);
    return has_usage_changed(worker) || memory_wants_growth(worker->memory) ? PAUSE_SECONDS
                                                                            : FOREVER;
}

/* Sleeps until there is something to do. CHANNEL_OK means that the daemon has written. */
static enum channel_status await_work(struct worker *worker, bool is_sending, struct error *error)
{
    struct pollfd watched[] = {
        {.fd = worker->channel->socket, .events = is_sending ? POLLIN | POLLOUT : POLLIN},
        {.fd = worker->wake, .events = POLLIN},
    };
    double seconds = patience(worker);
    struct timespec timeout = {.tv_nsec = (long)(seconds * 1e9)};
    int ready = ppoll(watched, COUNT_OF(watched), seconds < 0 ? NULL : &timeout, NULL);
    eventfd_t wakings;

    if (ready < 0 && errno != EINTR) {
        error_format_errno(error, ERROR_SYSTEM, "waiting for work");
        return CHANNEL_FAILED;
    }
    if (watched[1].revents)
        eventfd_read(worker->wake, &wakings);

    bool was_idle = ready == 0 && worker->device && pipeline_is_empty(worker->pipeline);
    worker->idle_seconds = was_idle ? worker->idle_seconds + seconds : 0;
    if (was_idle) {
        memory_grow(worker->memory, worker->idle_seconds);
        send_usage(worker);
    }
    return watched[0].revents & ~POLLOUT ? CHANNEL_OK : CHANNEL_AGAIN;
}

/* Sends what is ready, waits for something to do, and does it. */
static enum channel_status take_turn(struct worker *worker, struct error *error)
{
    enum channel_status status = channel_flush(worker->channel, error);

    if (status != CHANNEL_OK && status != CHANNEL_AGAIN)
        return status;

    /* In a vigil, trying to read is as cheap as asking whether there is anything. */
    if (worker->device && pipeline_keeps_vigil(worker->pipeline))
        status = CHANNEL_OK;
    else
        status = await_work(worker, status == CHANNEL_AGAIN, error);
    if (status == CHANNEL_OK)
        status = receive(worker, error);
    if (status != CHANNEL_AGAIN || !worker->device)
        return status;
    return send_answers(worker, error) ? CHANNEL_AGAIN : CHANNEL_FAILED;
}

bool worker_run(struct channel *channel, const struct worker_options *options, struct error *error)
{
    struct worker worker = {
        .channel = channel, .options = *options, .wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    enum channel_status status = CHANNEL_AGAIN;

    if (worker.wake < 0)
        return error_errno(error, ERROR_SYSTEM, "making an eventfd");
    while (status == CHANNEL_AGAIN)
        status = take_turn(&worker, error);
    return status == CHANNEL_CLOSED;
}
