#include "kernels/runtime/staging.h"

#include "kernels/runtime/porters.h"

#include <stdlib.h>

/* Half of the slabs are with the porters and half on the bus, so that neither runs dry. */
#define SLAB_COUNT 6
#define LEAD (SLAB_COUNT / 2)
#define SLAB_BYTES (STAGING_BYTES / SLAB_COUNT)
#define LEAST_STEP_BYTES MIB

struct slab {
    struct haul haul;
    cl_event event; /* of its passage over the bus, or NULL */
};

struct staging {
    struct porters *porters;
    cl_command_queue queue; /* that mapped it */
    cl_mem memory;
    char *bytes;
    struct slab slabs[SLAB_COUNT];
};

/* The part of a shipment that takes one slab. */
struct step {
    struct slab *slab;
    char *pinned;
    uint64_t start, bytes;
};

static bool pin_slabs(struct staging *staging, const struct device *device, struct error *error)
{
    cl_int status;

    staging->memory = clCreateBuffer(device->context, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR,
                                     STAGING_BYTES, NULL, &status);
    if (status == CL_SUCCESS)
        staging->bytes =
            clEnqueueMapBuffer(staging->queue, staging->memory, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE,
                               0, STAGING_BYTES, 0, NULL, NULL, &status);
    return opencl_check(status, "pinning memory for transfers", error);
}

struct staging *staging_open(const struct device *device, struct error *error)
{
    struct staging *staging = calloc(1, sizeof *staging);

    if (!staging) {
        (void)error_no_memory(error);
        return NULL;
    }
    if ((staging->porters = porters_open(error)) &&
        (staging->queue = device_new_queue(device, error)) && pin_slabs(staging, device, error))
        return staging;
    staging_close(staging);
    return NULL;
}

void staging_close(struct staging *staging)
{
    if (!staging)
        return;
    if (staging->bytes) {
        clEnqueueUnmapMemObject(staging->queue, staging->memory, staging->bytes, 0, NULL, NULL);
        clFinish(staging->queue);
    }
    if (staging->memory)
        clReleaseMemObject(staging->memory);
    if (staging->queue)
        clReleaseCommandQueue(staging->queue);
    porters_close(staging->porters);
    free(staging);
}

static cl_int await_slab(struct staging *staging, struct slab *slab)
{
    cl_int status = CL_SUCCESS;

    porters_await(staging->porters, &slab->haul);
    if (slab->event) {
        status = clWaitForEvents(1, &slab->event);
        clReleaseEvent(slab->event);
        slab->event = NULL;
    }
    return status;
}

static cl_int cross_bus(const struct shipment *shipment, const struct step *step)
{
    uint64_t offset = shipment->offset + step->start;
    cl_int status =
        shipment->is_upload
            ? clEnqueueWriteBuffer(shipment->queue, shipment->memory, CL_FALSE, offset, step->bytes,
                                   step->pinned, 0, NULL, &step->slab->event)
            : clEnqueueReadBuffer(shipment->queue, shipment->memory, CL_FALSE, offset, step->bytes,
                                  step->pinned, 0, NULL, &step->slab->event);

    if (status == CL_SUCCESS && shipment->launch && clRetainEvent(step->slab->event) == CL_SUCCESS)
        launch_keep_event(shipment->launch, step->slab->event);
    return status == CL_SUCCESS ? clFlush(shipment->queue) : status;
}

/* Starts to fill or to empty a step's slab, once whatever came before is over. */
static cl_int start_leg(struct staging *staging, const struct shipment *shipment, uint64_t index,
                        uint64_t step_bytes, bool is_filling)
{
    uint64_t start = index * step_bytes;
    struct step step = {&staging->slabs[index % SLAB_COUNT],
                        staging->bytes + index % SLAB_COUNT * SLAB_BYTES, start,
                        MIN(step_bytes, shipment->bytes - start)};
    cl_int status = await_slab(staging, step.slab);

    if (status != CL_SUCCESS)
        return status;
    if (is_filling != shipment->is_upload)
        return cross_bus(shipment, &step);
    char *host = shipment->host + start;
    porters_post(staging->porters, &step.slab->haul, is_filling ? step.pinned : host,
                 is_filling ? host : step.pinned, step.bytes);
    return CL_SUCCESS;
}

bool staging_move(struct staging *staging, const struct shipment *shipment, struct error *error)
{
    /* Short shipments take short steps, since the first and the last overlap nothing. */
    uint64_t step_bytes = ROUND_UP(CEIL_DIV(shipment->bytes, 2 * SLAB_COUNT), LEAST_STEP_BYTES);
    step_bytes = MIN(step_bytes, SLAB_BYTES);
    uint64_t count = CEIL_DIV(shipment->bytes, step_bytes);
    cl_int status = CL_SUCCESS;

    for (uint64_t i = 0; i < count + LEAD - 1 && status == CL_SUCCESS; i++) {
        if (i < count)
            status = start_leg(staging, shipment, i, step_bytes, true);
        if (i + 1 >= LEAD && status == CL_SUCCESS)
            status = start_leg(staging, shipment, i + 1 - LEAD, step_bytes, false);
    }
    for (size_t i = 0; i < SLAB_COUNT; i++) {
        cl_int late = await_slab(staging, &staging->slabs[i]);
        status = status == CL_SUCCESS ? late : status;
    }
    return opencl_check(status, shipment->is_upload ? "uploading" : "downloading", error);
}
