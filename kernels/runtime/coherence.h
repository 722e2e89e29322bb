/* Finds out by experiment what OpenCL leaves open: whether a wrapped array is ever copied. */
#pragma once

#include "kernels/runtime/device.h"

/* Whether the device and the host see each other's writes to such memory, with no call to map. */
bool coherence_test(struct device *device);
