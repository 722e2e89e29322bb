/* An OpenCL device that this process has opened. */
#pragma once

#include "proto/device.h"
#include "proto/error.h"

#include <CL/cl.h>
#include <stdatomic.h>

/* The device's one block of working memory. Launches use it in turn. */
#define SCRATCH_NOTE_BYTES 256
struct scratch {
    cl_mem memory;
    uint64_t bytes;
    uint64_t job; /* the last to use it */
    /*
     * For the launcher's record of the panels that it left here. Zeroed whenever the memory is
     * replaced or was last used by another job.
     */
    _Alignas(8) unsigned char note[SCRATCH_NOTE_BYTES];
};

/* See mailbox.h. It is made when first needed. */
struct mailbox {
    cl_mem memory;
    cl_uint *words;
    size_t taken;
};

struct device {
    struct device_info info;
    cl_device_type type;
    int nvidia_capability; /* 90 for compute capability 9.0; 0 on other vendors' devices */
    cl_device_id id;
    cl_context context;
    cl_command_queue compute; /* in order, with profiling */
    struct programs *programs;
    struct scratch scratch;
    struct mailbox mailbox;
    atomic_bool refuses_hubs; /* the program for them has failed to build */
    cl_mem crew;              /* counters that a CPU's kernels share; made when first needed */
};

/* Commands on other queues that a command must follow. */
struct wait_list {
    cl_uint count;
    cl_event events[2];
};

/* OpenCL refuses an empty list unless it is NULL. */
static inline const cl_event *wait_list_events(const struct wait_list *list)
{
    return list->count > 0 ? list->events : NULL;
}

/* Describes up to `capacity` devices of all platforms. Returns how many there are, perhaps 0. */
size_t device_list(struct device_info *infos, size_t capacity);

/* Opens the device at that place in the list. Programs are cached in `cache_dir` unless NULL. */
struct device *device_open(size_t index, const char *cache_dir, struct error *error);
void device_close(struct device *device);

/* One of NVIDIA's like the A100 and H100, with fast TF32 and ample local memory. */
static inline bool device_is_for_data_centres(const struct device *device)
{
    int major = device->nvidia_capability / 10;

    return device->nvidia_capability == 80 || major == 9 || major == 10;
}

/* Another in-order queue with profiling, for the caller to release. */
cl_command_queue device_new_queue(const struct device *device, struct error *error);

/* Whether it still does what it is told, after something has failed. Waits for the queue. */
bool device_is_sound(const struct device *device, cl_command_queue queue);

/* True for CL_SUCCESS; otherwise an error that names `what` and the status. */
bool opencl_check(cl_int status, const char *what, struct error *error);

/* Enqueues zeroing the first `bytes`, a multiple of 4, on an in-order queue. */
cl_int opencl_clear(cl_command_queue queue, cl_mem memory, uint64_t bytes);

/* The device's time from the start of one complete command to the end of another, or 0. */
double opencl_seconds(cl_event first, cl_event last);
