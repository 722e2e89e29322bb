#pragma once

#include "kernels/runtime/device.h"
#include "proto/ops/kernel.h"

/*
 * Checks the job's parameters and grid against the built kernel, as far as the driver tells about
 * it. `first` is set to the number of arguments that HCD_SHARED puts before them.
 */
bool signature_check(const struct device *device, cl_kernel kernel,
                     const struct kernel_brief *brief, cl_uint *first, struct error *error);
