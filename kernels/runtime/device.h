/* An OpenCL device that this process has opened. */
#pragma once

#include "proto/device.h"
#include "proto/error.h"

#include <CL/cl.h>

struct device {
    struct device_info info;
    cl_device_type type;
    int nvidia_capability; /* 90 for compute capability 9.0; 0 on other vendors' devices */
    cl_device_id id;
    cl_context context;
    cl_command_queue compute; /* in order, with profiling */
};

/* Describes up to `capacity` devices of all platforms. Returns how many there are, perhaps 0. */
size_t device_list(struct device_info *infos, size_t capacity);

/* Opens the device at that place in the list. Programs are cached in `cache_dir` unless NULL. */
struct device *device_open(size_t index, const char *cache_dir, struct error *error);
void device_close(struct device *device);

/* True for CL_SUCCESS; otherwise an error that names `what` and the status. */
bool opencl_check(cl_int status, const char *what, struct error *error);
