/*
 * Cuts a call into tiles of its iteration space.
 *
 * A walk goes through a band of the outermost axis like nested loops, with the sums innermost. So
 * one device makes all of an element's sum, in a fixed order.
 */
#include "scheduler/plans/tiles.h"

#include "scheduler/plans/bands.h"
#include "scheduler/plans/fit.h"

#include <string.h>

/* The innermost level that has more left, or -1. */
static int unfinished_level(const struct walk *walk, const struct call *call)
{
    for (int level = walk->axes.count - 1; level >= 0 && walk->has_tile; level--) {
        int axis = walk->axes.order[level];

        if (walk->origin[axis] + walk->size[axis] < call->extents[axis])
            return level;
    }
    return -1;
}

/* Puts the tile at the start of `range` along the axis of `level`, and sizes it from there in. */
static void place_tile(struct walk *walk, const struct call *call, const struct offer *offer,
                       int level, struct range range)
{
    const struct axes *axes = &walk->axes;
    int64_t granule = fit_granule(offer->device);

    if (!walk->has_tile) {
        walk->axes = axes_of(call);
        fit_largest(call, offer, walk->largest);
        memcpy(walk->size, walk->largest, sizeof walk->size);
        walk->series = offer->number;
        walk->has_tile = true;
    }
    for (int inner = level; inner < axes->count; inner++) {
        int axis = axes->order[inner];
        int64_t left = inner == level ? range.count : call->extents[axis];

        walk->origin[axis] = inner == level ? range.start : 0;
        walk->size[axis] = inner < axes->free_count ? fit_evenly(left, walk->largest[axis], granule)
                                                    : MIN(left, walk->largest[axis]);
    }
    if (level < axes->free_count)
        fit_time(call, offer, level, walk->size);
}

/* After the first stretch of a sum, a task adds to what the earlier ones left. */
static void continue_sum(struct call *call)
{
    call->params.beta = (struct scalar){.re = 1};
    call->operands[call_output(call)].access = ACCESS_UPDATE;
}

static void make_task(const struct walk *walk, const struct call *call, struct task *task)
{
    struct axes axes = walk->axes;

    task->call = tile_call(call, walk->origin, walk->size);
    memcpy(task->origin, walk->origin, sizeof task->origin);
    task->series = walk->series;
    task->is_final = unfinished_level(walk, call) < axes.free_count;
    task->call.params.fills_both &= task->is_final;
    for (int level = axes.free_count; level < axes.count; level++)
        if (walk->origin[axes.order[level]] > 0)
            continue_sum(&task->call);
    if (call_family(call) == FAMILY_GEMV && form_count(&task->call.form) == 0)
        call_drop_product(&task->call);
}

bool walk_has_next(const struct walk *walk, const struct call *call)
{
    return !walk->has_tile || unfinished_level(walk, call) >= 0;
}

void walk_next(struct walk *walk, const struct call *call, const struct offer *offer,
               struct task *task)
{
    int level = MAX(unfinished_level(walk, call), 0);
    int axis = axes_of(call).order[level];
    int64_t start = walk->origin[axis] + walk->size[axis];

    place_tile(walk, call, offer, level, (struct range){start, call->extents[axis] - start});
    make_task(walk, call, task);
}

/* Lanes that share the outermost axis */

static int64_t tiles_extent(const struct call *call)
{
    return call->extents[axes_of(call).order[0]];
}

static bool tiles_has_next(const struct pass *pass, const struct lane *lane)
{
    return unfinished_level(&lane->walk, &pass->call) > 0 || bands_remain(pass, lane);
}

static void tiles_next(struct pass *pass, struct lane *lane, const struct offer *offer,
                       struct task *task)
{
    struct walk *walk = &lane->walk;

    if (unfinished_level(walk, &pass->call) > 0) {
        walk_next(walk, &pass->call, offer, task);
        return;
    }
    place_tile(walk, &pass->call, offer, 0, bands_next(pass, lane, fit_granule(offer->device)));
    bands_take(pass, lane, walk->size[walk->axes.order[0]]);
    make_task(walk, &pass->call, task);
}

const struct planner tiles_planner = {tiles_extent, tiles_has_next, tiles_next};

/* A single lane */

static bool sum_has_next(const struct pass *pass, const struct lane *lane)
{
    return walk_has_next(&lane->walk, &pass->call);
}

static void sum_next(struct pass *pass, struct lane *lane, const struct offer *offer,
                     struct task *task)
{
    walk_next(&lane->walk, &pass->call, offer, task);
}

const struct planner sum_planner = {NULL, sum_has_next, sum_next};
