/*
 * Transposes a square in place with no temporary: it walks the tiles on and above the diagonal, and
 * has each change places with its mirror image.
 */
#include "scheduler/plans/fit.h"

#include <string.h>

enum { ROW, COLUMN };

static bool mirror_has_next(const struct pass *pass, const struct lane *lane)
{
    return !lane->has_tile || lane->origin[ROW] + lane->size[ROW] < pass->call.extents[ROW];
}

static void advance(const struct pass *pass, struct lane *lane, const struct offer *offer)
{
    int64_t *origin = lane->origin;

    if (!lane->has_tile) {
        fit_largest(&pass->call, offer, lane->largest);
        fit_time(&pass->call, offer, 0, lane->largest);
        lane->largest[ROW] = lane->largest[COLUMN] = MIN(lane->largest[ROW], lane->largest[COLUMN]);
        lane->has_tile = true;
    } else if (origin[COLUMN] + lane->size[COLUMN] < pass->call.extents[COLUMN]) {
        origin[COLUMN] += lane->size[COLUMN];
    } else {
        origin[COLUMN] = origin[ROW] += lane->size[ROW];
    }
    for (int axis = ROW; axis <= COLUMN; axis++)
        lane->size[axis] = MIN(lane->largest[axis], pass->call.extents[axis] - origin[axis]);
}

static void mirror_next(struct pass *pass, struct lane *lane, const struct offer *offer,
                        struct task *task)
{
    advance(pass, lane, offer);
    task->call = tile_call(&pass->call, lane->origin, lane->size);
    memcpy(task->origin, lane->origin, sizeof task->origin);
    task->is_final = true;
    if (lane->origin[ROW] != lane->origin[COLUMN]) {
        task->call.operands[TRANSPOSE_A].access = ACCESS_UPDATE;
        task->call.operands[TRANSPOSE_B].access = ACCESS_UPDATE;
    }
}

const struct planner mirror_planner = {NULL, mirror_has_next, mirror_next};
