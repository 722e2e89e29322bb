/* Sharing a pass out: lanes take bands of its split axis from a common frontier. */
#pragma once

#include "scheduler/plans/plan.h"

/* Readies lanes for shares of a pass, which add up to 1. */
void bands_split(struct pass *pass, struct lane *const *lanes, const double *shares, size_t count);

bool bands_remain(const struct pass *pass, const struct lane *lane);

/* The widest band that the lane should take now. */
struct range bands_next(const struct pass *pass, const struct lane *lane, int64_t granule);

/* Takes the first `size` of that. */
void bands_take(struct pass *pass, struct lane *lane, int64_t size);
