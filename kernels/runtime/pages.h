/* Huge pages, which spare a CPU most of its TLB misses. The kernel may always decline. */
#pragma once

#include "kernels/runtime/device.h"

/* A buffer for a device that works in host memory. It takes up whole huge pages. */
cl_mem pages_buffer(const struct device *device, uint64_t bytes, cl_int *status);
