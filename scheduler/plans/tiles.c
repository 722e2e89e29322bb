/*
 * Cuts any operation into tiles of its iteration space.
 *
 * Lanes take bands of the split axis from a common frontier, and walk each band like nested loops
 * with the sums innermost. So one device makes all of an element's sum, in a fixed order.
 */
#include "scheduler/plans/fit.h"

#include <math.h>
#include <string.h>

/* A lane that shares a job takes this much of its quota at a time, so that a faster one can help.
 */
#define BAND_OF_QUOTA 0.7
#define SMALL_QUOTA_GRANULES 4

static int64_t split_extent(const struct pass *pass)
{
    return pass->call.extents[axes_of(&pass->call).order[0]];
}

static void tiles_split(struct pass *pass, struct lane *const *lanes, const double *shares,
                        size_t count)
{
    int64_t extent = split_extent(pass);
    double largest = 0;

    for (size_t i = 0; i < count; i++)
        largest = MAX(largest, shares[i]);
    for (size_t i = 0; i < count; i++) {
        int64_t left = extent - pass->reserved;
        int64_t for_the_rest = MIN((int64_t)(count - 1 - i), MAX(left - 1, 0));
        int64_t quota = MAX(llround(shares[i] * (double)extent), 1);

        lanes[i]->quota = i == count - 1 ? left : MIN(quota, left - for_the_rest);
        lanes[i]->mops_up = shares[i] >= largest / 2;
        pass->reserved += lanes[i]->quota;
    }
}

/* How much of the split axis the lane may take now. */
static int64_t available(const struct pass *pass, const struct lane *lane)
{
    int64_t open = split_extent(pass) - pass->frontier - pass->reserved;

    if (!lane->has_begun)
        return lane->quota > 0 ? open + lane->quota : 0;
    return lane->mops_up ? open : MIN(open, lane->quota);
}

/* The innermost level that has more of the band left, or 0. */
static int unfinished_level(const struct pass *pass, const struct lane *lane)
{
    struct axes axes = axes_of(&pass->call);

    for (int level = axes.count - 1; level > 0 && lane->has_tile; level--) {
        int axis = axes.order[level];

        if (lane->origin[axis] + lane->size[axis] < pass->call.extents[axis])
            return level;
    }
    return 0;
}

static bool tiles_has_next(const struct pass *pass, const struct lane *lane)
{
    return unfinished_level(pass, lane) > 0 || available(pass, lane) > 0;
}

static int64_t band_limit(const struct pass *pass, const struct lane *lane, int64_t granule)
{
    int64_t left = split_extent(pass) - pass->frontier;
    int64_t band = lane->quota;

    if (band >= left)
        return available(pass, lane);
    if (band > SMALL_QUOTA_GRANULES * granule)
        band = (int64_t)(BAND_OF_QUOTA * (double)band);
    if (band >= granule || lane->has_begun)
        band = MAX(ROUND_DOWN(band + granule / 2, granule), granule);
    return MIN(band, available(pass, lane));
}

/* Sizes the tile at the lane's origin, from `level` inwards. */
static void size_tile(const struct pass *pass, struct lane *lane, const struct offer *offer,
                      int level)
{
    struct axes axes = axes_of(&pass->call);
    int64_t granule = fit_granule(offer->device);

    for (int inner = level; inner < axes.count; inner++) {
        int axis = axes.order[inner];
        int64_t left = inner == 0 ? band_limit(pass, lane, granule)
                                  : pass->call.extents[axis] - lane->origin[axis];

        lane->size[axis] = inner < axes.free_count ? fit_evenly(left, lane->largest[axis], granule)
                                                   : MIN(left, lane->largest[axis]);
    }
    if (level < axes.free_count)
        fit_time(&pass->call, offer, level, lane->size);
}

static void take_band(struct pass *pass, struct lane *lane, int64_t size)
{
    if (!lane->has_begun)
        pass->reserved -= lane->quota;
    lane->has_begun = true;
    lane->quota = MAX(lane->quota - size, 0);
    pass->frontier += size;
}

/* After the first stretch of a sum, a task adds to what the earlier ones left. */
static void continue_sum(struct call *call)
{
    call->params.beta = (struct scalar){.re = 1};
    for (int i = 0; i < op_get(call->op)->operand_count; i++)
        if (call->operands[i].access == ACCESS_WRITE)
            call->operands[i].access = ACCESS_UPDATE;
}

static void tiles_next(struct pass *pass, struct lane *lane, const struct offer *offer,
                       struct task *task)
{
    struct axes axes = axes_of(&pass->call);
    int level = unfinished_level(pass, lane);
    int axis = axes.order[level];

    if (!lane->has_tile)
        fit_largest(&pass->call, offer, lane->largest);
    lane->origin[axis] = level == 0 ? pass->frontier : lane->origin[axis] + lane->size[axis];
    for (int inner = level + 1; inner < axes.count; inner++)
        lane->origin[axes.order[inner]] = 0;
    size_tile(pass, lane, offer, level);
    if (level == 0)
        take_band(pass, lane, lane->size[axis]);
    lane->has_tile = true;

    task->call = tile_call(&pass->call, lane->origin, lane->size);
    memcpy(task->origin, lane->origin, sizeof task->origin);
    task->is_final = unfinished_level(pass, lane) < axes.free_count;
    if (level >= axes.free_count)
        continue_sum(&task->call);
}

const struct planner tiles_planner = {tiles_split, tiles_has_next, tiles_next};
