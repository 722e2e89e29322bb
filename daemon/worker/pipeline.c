#include "daemon/worker/pipeline.h"

#include "kernels/launch.h"
#include "proto/clock.h"
#include "proto/list.h"
#include "proto/vigil.h"

#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

/* Up to here, joining queues costs more than a task gains by overlapping its transfers. */
#define SMALL_TRANSFER_BYTES (128 * KIB)

/* An order of so little work takes less time than waking up for it. See call_work. */
#define BRIEF_WORK 1e5
#define BRIEF_RUN 32

/* Polling: without a pause at first, and then with naps that add a small part to the wait. */
#define SPIN_SECONDS 1e-3
#define NAP_FRACTION (1.0 / 32)
#define LONGEST_NAP_SECONDS 200e-6

/* Past this, polling all but stops, lest the daemon take it for a sign of life. */
#define OVERDUE_SECONDS 1.0
#define OVERDUE_NAP_SECONDS 0.02

/* Some drivers make no callback for a command that fails. */
#define CALLBACK_PATIENCE_SECONDS 0.05

/* First touches spoil an order's times if they take this part of them, unless they are the rule. */
#define COLD_FRACTION 0.25
#define COLD_STREAK 3

enum lane { LANE_UPLOAD, LANE_COMPUTE, LANE_DOWNLOAD, LANE_COUNT };

/* An order's uploads, or its downloads. */
struct stage {
    double enqueued;
    cl_event first, last; /* `last` is NULL if there is only one */
};

struct flight {
    struct list link;
    struct report report;
    struct admission admission;
    int64_t origin[LIMIT_AXES];
    struct stage upload, download;
    struct launch launch;
    double launched;
    struct outing *outing; /* or NULL */
    cl_event errand_end;
    cl_event final; /* its last command, which follows all its others; or NULL */
    int kind;       /* CALL_KIND_COUNT unless it is a call */
    bool is_brief, has_callback;
};

/* Orders of one kind in a row, none much colder than the one before. */
struct streak {
    double cold_seconds; /* of the last */
    int length;
};

struct pipeline {
    struct device *device;
    struct memory *memory;
    int wake;
    cl_command_queue queues[LANE_COUNT];
    cl_event tails[LANE_COUNT]; /* each queue's last command, while its flight lasts */
    struct list flights;
    double last_progress;
    struct vigil vigil;
    bool is_skipping;
    uint32_t skipped_epoch;
    struct streak streaks[CALL_KIND_COUNT + 1];
};

struct pipeline *pipeline_open(struct device *device, struct memory *memory, int wake,
                               struct error *error)
{
    struct pipeline *pipeline = malloc(sizeof *pipeline);

    if (!pipeline) {
        (void)error_no_memory(error);
        return NULL;
    }
    *pipeline = (struct pipeline){.device = device, .memory = memory, .wake = wake};
    list_init(&pipeline->flights);
    pipeline->queues[LANE_COMPUTE] = device->compute;
    if ((pipeline->queues[LANE_UPLOAD] = device_new_queue(device, error)) &&
        (pipeline->queues[LANE_DOWNLOAD] = device_new_queue(device, error)))
        return pipeline;
    free(pipeline);
    return NULL;
}

/* Enqueueing */

static void follow(const struct pipeline *pipeline, struct wait_list *after, enum lane lane)
{
    if (pipeline->tails[lane])
        after->events[after->count++] = pipeline->tails[lane];
}

/* Another queue may wait only for commands that have been flushed. */
static bool advance(struct pipeline *pipeline, struct flight *flight, enum lane lane, cl_event last,
                    struct error *error)
{
    flight->final = pipeline->tails[lane] = last;
    return opencl_check(clFlush(pipeline->queues[lane]), "starting commands", error);
}

static bool enqueue_transfers(struct pipeline *pipeline, struct flight *flight,
                              const struct transfer *transfers, size_t count, bool are_uploads,
                              enum lane lane, struct error *error)
{
    struct stage *stage = are_uploads ? &flight->upload : &flight->download;
    struct wait_list after = {0};

    while (count > 0 && transfers[count - 1].is_upload != are_uploads)
        count--;
    if (count == 0)
        return true;
    if (!are_uploads)
        follow(pipeline, &after, LANE_UPLOAD);
    if (lane == LANE_DOWNLOAD)
        follow(pipeline, &after, LANE_COMPUTE);

    stage->enqueued = clock_seconds();
    for (size_t i = 0; i < count; i++) {
        cl_event *event = !stage->first ? &stage->first : i == count - 1 ? &stage->last : NULL;

        if (transfers[i].is_upload != are_uploads)
            continue;
        if (!memory_transfer(pipeline->memory, &transfers[i], pipeline->queues[lane], &after, event,
                             error))
            return false;
        after.count = 0;
    }
    return advance(pipeline, flight, lane, stage->last ? stage->last : stage->first, error);
}

static void skip_followers(struct pipeline *pipeline, const struct order *order)
{
    pipeline->is_skipping = true;
    pipeline->skipped_epoch = order->epoch;
}

/* Returns false if the device can do nothing at all, for then the worker must go. */
static bool refuse(struct pipeline *pipeline, struct flight *flight, const struct order *order,
                   const struct error *reason)
{
    flight->report.outcome = ORDER_REFUSED;
    flight->report.error = *reason;
    skip_followers(pipeline, order);
    return device_is_sound(pipeline->device, pipeline->queues[LANE_COMPUTE]);
}

static bool run_errand(struct pipeline *pipeline, struct flight *flight, const struct order *order,
                       struct error *error)
{
    struct outing *outing = flight->outing;

    if (!outing_run(outing, &flight->launch, &flight->errand_end, error))
        return false;
    if (order->errand.is_sole && outing->failure.code == ERROR_NONE &&
        outing->call.answer.size > 0) {
        flight->report.outcome = ORDER_MISSED;
        skip_followers(pipeline, order);
    }
    return !flight->errand_end ||
           advance(pipeline, flight, LANE_COMPUTE, flight->errand_end, error);
}

/*
 * A launcher that fails before its first command only refuses the order. The uploads have gone
 * ahead, but those overwrite nothing that anyone counts on.
 */
static bool enqueue_task(struct pipeline *pipeline, struct flight *flight,
                         const struct order *order, struct error *error)
{
    struct launch *launch = &flight->launch;

    memcpy(flight->origin, order->origin, sizeof flight->origin);
    *launch = (struct launch){.device = pipeline->device,
                              .call = &flight->admission.call,
                              .job = order->job,
                              .origin = flight->origin,
                              .scratch_bytes = flight->admission.scratch_bytes};
    memcpy(launch->memory, flight->admission.operands, sizeof launch->memory);
    follow(pipeline, &launch->after, LANE_UPLOAD);
    if (order->after_downloads)
        follow(pipeline, &launch->after, LANE_DOWNLOAD);

    flight->launched = clock_seconds();
    if (flight->outing)
        return run_errand(pipeline, flight, order, error);
    if (launcher_get(order->call.op)->enqueue(launch, error))
        return !launch->last || advance(pipeline, flight, LANE_COMPUTE, launch->last, error);
    if (launch->first || !refuse(pipeline, flight, order, error))
        return false;
    memory_trim(pipeline->memory); /* the scratch's note may speak of panels that were never made */
    return true;
}

static bool enqueue(struct pipeline *pipeline, struct flight *flight, const struct order *order,
                    const struct transfer *transfers, struct error *error)
{
    size_t count = order->transfer_count;
    uint64_t bytes = 0;

    for (size_t i = 0; i < count; i++)
        bytes += transfers[i].region.width * transfers[i].region.rows;
    bool has_task = order->has_task || flight->outing;
    bool is_small = has_task && bytes <= SMALL_TRANSFER_BYTES;

    if (!enqueue_transfers(pipeline, flight, transfers, count, true,
                           is_small ? LANE_COMPUTE : LANE_UPLOAD, error) ||
        (has_task && !enqueue_task(pipeline, flight, order, error)))
        return false;
    if (flight->report.outcome != ORDER_DONE)
        return true;
    flight->is_brief = is_small && !flight->outing && !flight->launch.was_cold &&
                       call_work(&order->call) < BRIEF_WORK;

    bool is_alone = list_first(&pipeline->flights, struct flight, link) == flight;
    if (is_alone && flight->is_brief)
        vigil_renew(&pipeline->vigil);
    else
        vigil_end(&pipeline->vigil);

    /* In a run of long tasks, even a small download would keep the next one waiting. */
    return enqueue_transfers(
        pipeline, flight, transfers, count, false,
        is_small && (is_alone || flight->is_brief) ? LANE_COMPUTE : LANE_DOWNLOAD, error);
}

bool pipeline_submit(struct pipeline *pipeline, const struct order *order,
                     const struct transfer *transfers, struct outing *outing, struct error *error)
{
    struct flight *flight = calloc(1, sizeof *flight);

    if (!flight)
        return error_no_memory(error);
    flight->report.id = order->id;
    flight->outing = outing;
    flight->kind = order->has_task && !outing ? call_kind(&order->call) : CALL_KIND_COUNT;

    if (list_empty(&pipeline->flights))
        pipeline->last_progress = clock_seconds();
    list_append(&pipeline->flights, &flight->link);

    if (pipeline->is_skipping && order->epoch == pipeline->skipped_epoch) {
        flight->report.outcome = ORDER_SKIPPED;
        return true;
    }
    if (!memory_admit(pipeline->memory, order, transfers, &flight->admission, error))
        return refuse(pipeline, flight, order, error);
    return enqueue(pipeline, flight, order, transfers, error);
}

/* Reporting */

/* When a command started, on our clock: the device's tells how long it was queued. */
static double start_time(cl_event event, double enqueued)
{
    cl_ulong queued = 0;
    cl_ulong start = 0;

    clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_QUEUED, sizeof queued, &queued, NULL);
    clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL);
    return enqueued + (queued > 0 && start > queued ? (double)(start - queued) * 1e-9 : 0);
}

static void forget_tail(struct pipeline *pipeline, cl_event event)
{
    for (enum lane lane = 0; lane < LANE_COUNT; lane++)
        if (pipeline->tails[lane] == event)
            pipeline->tails[lane] = NULL;
}

static void finish_stage(struct pipeline *pipeline, const struct stage *stage,
                         struct interval *interval)
{
    cl_event last = stage->last ? stage->last : stage->first;

    if (!last)
        return;
    interval->start = start_time(stage->first, stage->enqueued);
    interval->seconds = opencl_seconds(stage->first, last);
    forget_tail(pipeline, last);
    clReleaseEvent(stage->first);
    if (stage->last)
        clReleaseEvent(stage->last);
}

static bool finish_task(struct pipeline *pipeline, struct flight *flight, struct error *error)
{
    struct launch *launch = &flight->launch;
    struct report *report = &flight->report;

    report->compute.start = flight->launched;
    if (launch->first) {
        report->compute.start = start_time(launch->first, flight->launched);
        forget_tail(pipeline, launch->last);
    }
    if (flight->errand_end) {
        forget_tail(pipeline, flight->errand_end);
        clReleaseEvent(flight->errand_end);
    }
    if (!launch_finish(launch, &report->compute.seconds, error))
        return false;
    launch_name_path(launch, report->path);
    return true;
}

/* When one order after another touches fresh memory, that is what such orders cost. */
static bool was_cold(struct pipeline *pipeline, const struct flight *flight)
{
    const struct report *report = &flight->report;
    double seconds = report->upload.seconds + report->compute.seconds + report->download.seconds;
    double cold_seconds = flight->admission.cold_seconds;
    struct streak *streak = &pipeline->streaks[flight->kind];
    bool is_alike = cold_seconds > 0 && cold_seconds <= 2 * streak->cold_seconds;

    *streak = (struct streak){cold_seconds, is_alike ? MIN(streak->length + 1, COLD_STREAK) : 0};
    return flight->launch.was_cold ||
           (cold_seconds > COLD_FRACTION * seconds && streak->length < COLD_STREAK);
}

static cl_int status_of(const struct flight *flight)
{
    cl_int status = CL_COMPLETE;

    if (!flight->final)
        return status;
    cl_int failure = clGetEventInfo(flight->final, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status,
                                    &status, NULL);
    return failure ? failure : status;
}

enum pipeline_status pipeline_collect(struct pipeline *pipeline, struct report *report,
                                      struct outing **outing, struct error *error)
{
    struct flight *flight = list_first(&pipeline->flights, struct flight, link);
    cl_int status = flight ? status_of(flight) : CL_QUEUED;

    if (status > CL_COMPLETE)
        return PIPELINE_PENDING;
    if (!opencl_check(status, "running a task", error) || !finish_task(pipeline, flight, error))
        return PIPELINE_FAILED;
    finish_stage(pipeline, &flight->upload, &flight->report.upload);
    finish_stage(pipeline, &flight->download, &flight->report.download);
    if (flight->report.outcome == ORDER_DONE)
        flight->report.was_cold = was_cold(pipeline, flight);
    *report = flight->report;
    *outing = flight->outing;

    admission_release(&flight->admission);
    list_remove(&flight->link);
    free(flight);
    pipeline->last_progress = clock_seconds();
    return PIPELINE_REPORTED;
}

/* Waiting */

bool pipeline_is_empty(const struct pipeline *pipeline)
{
    return list_empty(&pipeline->flights);
}

bool pipeline_keeps_vigil(struct pipeline *pipeline)
{
    return vigil_holds(&pipeline->vigil);
}

static void CL_CALLBACK on_complete(cl_event event, cl_int status, void *context)
{
    const struct pipeline *pipeline = context;

    (void)event;
    (void)status;
    eventfd_write(pipeline->wake, 1);
}

/* Asks to be woken for the oldest order, or just once for a run of brief ones. */
static bool request_callback(struct pipeline *pipeline)
{
    struct flight *flight = list_first(&pipeline->flights, struct flight, link);

    for (int run = 1; run < BRIEF_RUN && flight->is_brief && !flight->has_callback; run++) {
        struct flight *next = list_next(&pipeline->flights, flight, struct flight, link);
        if (!next || !next->is_brief || !next->final)
            break;
        flight = next;
    }
    if (!flight->has_callback && flight->final)
        flight->has_callback =
            !clSetEventCallback(flight->final, CL_COMPLETE, on_complete, pipeline);
    return flight->has_callback;
}

/*
 * On a CPU, polling would take a core from the kernels, and callbacks are prompt. A GPU's driver
 * may make its callbacks milliseconds late, and its own wait spins without watching our socket.
 */
double pipeline_patience(struct pipeline *pipeline)
{
    if (pipeline->device->type & CL_DEVICE_TYPE_CPU && request_callback(pipeline))
        return CALLBACK_PATIENCE_SECONDS;
    double waited = clock_seconds() - pipeline->last_progress;
    if (waited > OVERDUE_SECONDS)
        return OVERDUE_NAP_SECONDS;
    return waited < SPIN_SECONDS ? 0 : MIN(waited * NAP_FRACTION, LONGEST_NAP_SECONDS);
}
