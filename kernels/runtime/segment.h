/*
 * A memfd that this process has mapped, and the device's ways into it. Only the launching thread
 * changes it. Others may read the mapping and `pinning`, and call segment_wrap.
 */
#pragma once

#include "kernels/runtime/device.h"

#include <uthash.h>

/* Drivers wrap host memory without a copy only from the start of a page. */
#define SEGMENT_PAGE_BYTES (4 * KIB)

struct segment {
    int number;
    int failure; /* the errno if it could not be mapped */
    char *bytes;
    uint64_t size;
    uint64_t guard_bytes; /* on either side, where any access faults */
    bool is_writable;
    cl_mem whole;                     /* wraps all of it, once that was needed */
    _Atomic cl_command_queue pinning; /* set while `whole` is mapped, which pins the pages */
    bool has_tried_pinning;
    uint64_t traffic; /* transferred while unpinned */
    uint64_t touched; /* a guess at how much has been faulted in */
    UT_hash_handle hh;
};

/* Does not keep `fd`. NULL only for lack of memory: otherwise see `failure`. */
struct segment *segment_open(int number, int fd, uint64_t guard_bytes);

/* No command may still use it. */
void segment_close(struct segment *segment);

/* A buffer over part of the mapping, for the caller to release. */
cl_mem segment_wrap(const struct segment *segment, const struct device *device, uint64_t offset,
                    uint64_t bytes, struct error *error);

/* A buffer over all of it, which the segment owns. */
cl_mem segment_whole(struct segment *segment, const struct device *device, struct error *error);

/*
 * Counts a transfer that is about to be made, and pins the segment through an idle `queue` once
 * that pays. Transfers work either way. True if it has just been pinned.
 */
bool segment_consider_pinning(struct segment *segment, const struct device *device,
                              cl_command_queue queue, uint64_t bytes);

/* Counts an access, and guesses how many of its bytes are touched for the first time. */
uint64_t segment_touch(struct segment *segment, uint64_t bytes);
