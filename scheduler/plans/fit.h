/* Sizing tiles to a device's memory and to a task's time. Shared by the planners. */
#pragma once

#include "scheduler/plans/plan.h"

struct axes axes_of(const struct call *call);

/* The call over one tile of its iteration space. */
struct call tile_call(const struct call *call, const int64_t *origin, const int64_t *size);

/* Tiles begin at multiples of this where they can, so that kernels meet no ragged edges inside. */
int64_t fit_granule(const struct device_info *device);

/* The size of equal pieces, none larger than `largest`, that `extent` is cut into. */
int64_t fit_evenly(int64_t extent, int64_t largest, int64_t granule);

/*
 * The largest tile that the device has memory for. It settles how sums are cut, and so how they
 * round: it depends on the call and the device, but not on any measurement.
 */
void fit_largest(const struct call *call, const struct offer *offer, int64_t *size);

/* Shrinks a tile to the time offered, along the free axes from `level` inwards. */
void fit_time(const struct call *call, const struct offer *offer, int level, int64_t *size);

/* Whether a tile fits the device's memory as tasks stream through it, and a task's time. */
bool fit_is_enough(const struct call *call, const struct offer *offer, const int64_t *size);

/* No sum is cut shorter than this for the sake of time. */
int64_t fit_shortest_sum(const struct call *call, const struct device_info *device);

/* The next size down that still cuts `extent` into equal pieces. */
int64_t fit_smaller(int64_t extent, int64_t size, int64_t granule);

uint64_t fit_scratch(const struct call *call, const struct offer *offer);

/* What a device's memory is sure to have left for copies, whatever scratch memory it holds. */
uint64_t fit_copy_budget(uint64_t memory_bytes);
