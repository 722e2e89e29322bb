/*
 * Words of pinned memory for launches to read into. A read into ordinary memory makes NVIDIA's
 * driver hold the queue up until one of its threads has woken, for 50 to 300 microseconds.
 */
#pragma once

#include "kernels/runtime/device.h"

/*
 * The next word of a ring that is far longer than a worker's list of orders. NULL on failure. Only
 * for the launching thread.
 */
cl_uint *mailbox_take(struct device *device, struct error *error);

void mailbox_close(struct device *device);
