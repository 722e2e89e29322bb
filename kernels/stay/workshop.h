/*
 * A workshop: where the stays of one device run, and what they leave behind for the next ones.
 *
 * This is the side of kernels/engine.h that a worker sees. Any thread may call it, though each stay
 * belongs to one thread at a time.
 */
#pragma once

#include "kernels/engine.h"

struct workshop;

struct workshop_usage {
    uint64_t stay_bytes, shelf_bytes; /* of device memory; the shelf's, held or not */
    uint64_t pinned_bytes;
};

/* Unless it keeps goods, they go with the last stay that holds them. */
struct workshop *workshop_open(struct device *device, bool keeps_goods, struct error *error);

/* Its stays must be closed. */
void workshop_close(struct workshop *workshop);

/* The most that stays and goods may take together from now on. At first there is no limit. */
void workshop_set_limit(struct workshop *workshop, uint64_t bytes);

/* Frees the goods that no stay holds, and the buffers that were kept for reuse. */
void workshop_trim(struct workshop *workshop);

/* Drops the goods that were made from the segment's arrays, as soon as no stay holds them. */
void workshop_forget_segment(struct workshop *workshop, int number);

struct workshop_usage workshop_usage(struct workshop *workshop);

struct stay *stay_open(struct workshop *workshop, const struct engine *engine, uint64_t grant_bytes,
                       struct error *error);

/*
 * Runs an errand. Its commands end with `*final`, which may be NULL, and is the caller's to
 * release. After a failure they are complete, and ERROR_DEVICE_FAILED says only that a call failed.
 */
bool stay_run(struct engine_call *call, cl_event *final, struct error *error);

/* Due once an errand's commands are complete, before its visits are unmapped. */
void stay_settle(struct stay *stay);

void stay_close(struct stay *stay);
