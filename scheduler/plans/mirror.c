/*
 * Transposes a square in place with no temporary: it walks the tiles on and above the diagonal, and
 * has each change places with its mirror image.
 */
#include "scheduler/plans/fit.h"

#include <string.h>

enum { ROW, COLUMN };

static bool mirror_has_next(const struct pass *pass, const struct lane *lane)
{
    const struct walk *walk = &lane->walk;

    return !walk->has_tile || walk->origin[ROW] + walk->size[ROW] < pass->call.extents[ROW];
}

static void advance(const struct pass *pass, struct walk *walk, const struct offer *offer)
{
    int64_t *origin = walk->origin;

    if (!walk->has_tile) {
        fit_largest(&pass->call, offer, walk->largest);
        fit_time(&pass->call, offer, 0, walk->largest);
        walk->largest[ROW] = walk->largest[COLUMN] = MIN(walk->largest[ROW], walk->largest[COLUMN]);
        walk->has_tile = true;
    } else if (origin[COLUMN] + walk->size[COLUMN] < pass->call.extents[COLUMN]) {
        origin[COLUMN] += walk->size[COLUMN];
    } else {
        origin[COLUMN] = origin[ROW] += walk->size[ROW];
    }
    for (int axis = ROW; axis <= COLUMN; axis++)
        walk->size[axis] = MIN(walk->largest[axis], pass->call.extents[axis] - origin[axis]);
}

static void mirror_next(struct pass *pass, struct lane *lane, const struct offer *offer,
                        struct task *task)
{
    struct walk *walk = &lane->walk;

    advance(pass, walk, offer);
    task->call = tile_call(&pass->call, walk->origin, walk->size);
    memcpy(task->origin, walk->origin, sizeof task->origin);
    task->is_final = true;
    if (walk->origin[ROW] != walk->origin[COLUMN]) {
        task->call.operands[TRANSPOSE_A].access = ACCESS_UPDATE;
        task->call.operands[TRANSPOSE_B].access = ACCESS_UPDATE;
    }
}

const struct planner mirror_planner = {NULL, mirror_has_next, mirror_next};
