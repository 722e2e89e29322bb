/* How an engine gets at host memory, and at its queue. */
#include "kernels/runtime/segment.h"
#include "kernels/runtime/staging.h"
#include "kernels/stay/holdings.h"

#include <stdlib.h>

/* Below this, the driver's own copy is done before porters are awake. */
#define LEAST_STAGED_BYTES (2 * MIB)

static const struct segment *segment_around(const struct engine_call *call, const void *bytes,
                                            uint64_t size)
{
    for (size_t i = 0; i < call->visit_count; i++) {
        const struct segment *segment = call->visits[i].segment;
        uint64_t start = segment ? (uintptr_t)bytes - (uintptr_t)segment->bytes : 0;

        if (segment && start <= segment->size && size <= segment->size - start)
            return segment;
    }
    return NULL;
}

static bool is_worth_staging(const struct engine_call *call, const struct shipment *shipment)
{
    const struct segment *segment = segment_around(call, shipment->host, shipment->bytes);

    return call->stay->device->info.memory_mode != MEMORY_ZERO_COPY &&
           shipment->bytes >= LEAST_STAGED_BYTES && !(segment && segment->pinning);
}

/* Leaves the dock locked if it returns its staging. Rather than wait for it, we go without. */
static struct staging *claim_staging(struct engine_call *call, struct dock *dock)
{
    struct error ignored;

    if (pthread_mutex_trylock(&dock->lock))
        return NULL;
    if (!dock->staging) {
        dock->staging = staging_open(call->stay->device, &ignored);
        dock->is_pinned = dock->staging;
        call->launch->was_cold = true;
    }
    if (dock->staging)
        return dock->staging;
    pthread_mutex_unlock(&dock->lock);
    return NULL;
}

static bool move_directly(const struct shipment *shipment, struct error *error)
{
    cl_event event;
    cl_event *wanted = shipment->launch ? &event : NULL;
    cl_int status =
        shipment->is_upload
            ? clEnqueueWriteBuffer(shipment->queue, shipment->memory, CL_TRUE, shipment->offset,
                                   shipment->bytes, shipment->host, 0, NULL, wanted)
            : clEnqueueReadBuffer(shipment->queue, shipment->memory, CL_TRUE, shipment->offset,
                                  shipment->bytes, shipment->host, 0, NULL, wanted);

    if (status == CL_SUCCESS && wanted)
        launch_keep_event(shipment->launch, event);
    return opencl_check(status, shipment->is_upload ? "uploading" : "downloading", error);
}

static bool move(struct engine_call *call, const struct shipment *shipment, struct error *error)
{
    struct dock *dock = &call->stay->holdings->workshop->dock;

    if (!shipment->queue || shipment->bytes == 0)
        return shipment->queue;
    struct staging *staging = is_worth_staging(call, shipment) ? claim_staging(call, dock) : NULL;
    if (!staging)
        return move_directly(shipment, error);
    bool is_moved = staging_move(staging, shipment, error);
    pthread_mutex_unlock(&dock->lock);
    return is_moved;
}

/* Has all later commands follow the order's uploads. */
static cl_command_queue open_queue(struct engine_call *call, struct error *error)
{
    struct launch *launch = call->launch;
    cl_command_queue queue = launch_queue(launch);

    if (launch->after.count > 0 &&
        !opencl_check(
            clEnqueueBarrierWithWaitList(queue, launch->after.count, launch->after.events, NULL),
            "waiting for uploads", error))
        return NULL;
    launch->after.count = 0;
    return queue;
}

cl_command_queue engine_queue(struct engine_call *call, struct error *error)
{
    call->stay->holdings->has_lent_queue = true;
    return open_queue(call, error);
}

bool engine_upload(struct engine_call *call, cl_mem to, uint64_t offset, const void *from,
                   uint64_t bytes, struct error *error)
{
    struct shipment shipment = {call->launch, open_queue(call, error), true, to, offset, bytes,
                                (char *)from};

    return move(call, &shipment, error);
}

bool engine_upload_ahead(struct engine_call *call, cl_mem to, uint64_t offset, const void *from,
                         uint64_t bytes, struct error *error)
{
    cl_command_queue side = stay_side_queue(call->stay, error);
    struct shipment shipment = {NULL, side, true, to, offset, bytes, (char *)from};

    return opencl_check(clFlush(launch_queue(call->launch)), "starting commands", error) &&
           move(call, &shipment, error) && opencl_check(clFinish(side), "uploading", error);
}

bool engine_download(struct engine_call *call, void *to, cl_mem from, uint64_t offset,
                     uint64_t bytes, struct error *error)
{
    struct shipment shipment = {
        call->launch, open_queue(call, error), false, from, offset, bytes, to};

    return move(call, &shipment, error);
}

cl_mem engine_wrap(struct engine_call *call, const void *bytes, uint64_t size, uint64_t *offset,
                   struct error *error)
{
    const struct device *device = call->stay->device;
    const struct segment *segment = segment_around(call, bytes, size);

    if (!segment || device->info.memory_mode != MEMORY_ZERO_COPY) {
        error_format(error, ERROR_BAD_ARGUMENT, "%s cannot work on that host memory in place",
                     device->info.id);
        return NULL;
    }
    if (size > device->info.max_allocation) {
        error_format(error, ERROR_TOO_LARGE, "%s are needed in one piece, but %s takes at most %s",
                     text_bytes(size).text, device->info.id,
                     text_bytes(device->info.max_allocation).text);
        return NULL;
    }
    struct buffer *wrap = calloc(1, sizeof *wrap);
    if (!wrap) {
        (void)error_no_memory(error);
        return NULL;
    }
    uint64_t start = (const char *)bytes - segment->bytes;
    *offset = start % SEGMENT_PAGE_BYTES;
    wrap->memory = segment_wrap(segment, device, start - *offset, MAX(*offset + size, 1), error);
    if (!wrap->memory) {
        free(wrap);
        return NULL;
    }
    list_append(&call->stay->holdings->wraps, &wrap->link);
    return wrap->memory;
}

/* Some drivers tell of a failed command only through its event. */
bool engine_wait(struct engine_call *call, struct error *error)
{
    struct launch *launch = call->launch;
    cl_command_queue queue = open_queue(call, error);

    return queue && opencl_check(clFinish(queue), "running a kernel", error) &&
           (!launch->last ||
            opencl_check(clWaitForEvents(1, &launch->last), "running a kernel", error));
}
