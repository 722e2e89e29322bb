/*
 * Fast copies between a device and host memory that is not pinned. One thread at a time.
 *
 * A driver moves such memory at the pace of one core, and cannot pin what is read-only. So porters
 * copy it through a ring of pinned slabs, while the bus moves the slabs before and after.
 */
#pragma once

#include "kernels/launch.h"

#define STAGING_BYTES (48 * MIB)

struct staging;

struct shipment {
    struct launch *launch; /* that times it, or NULL */
    cl_command_queue queue;
    bool is_upload;
    cl_mem memory;
    uint64_t offset, bytes;
    char *host;
};

struct staging *staging_open(const struct device *device, struct error *error);
void staging_close(struct staging *staging);

/* Goes behind the queue's commands, and returns once all has arrived. */
bool staging_move(struct staging *staging, const struct shipment *shipment, struct error *error);
