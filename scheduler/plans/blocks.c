/*
 * Cuts an operation on a triangle or a band into blocks along the diagonal, each block into steps
 * (steps.h), and each step into tiles.
 *
 * The blocks' size settles how sums round, so it depends on no measurement. Lanes share the columns
 * of b where there is one, and otherwise the blocks themselves if those are independent.
 */
#include "scheduler/plans/bands.h"
#include "scheduler/plans/fit.h"
#include "scheduler/plans/steps.h"
#include "scheduler/plans/tiles.h"
#include "scheduler/region.h"

#include <math.h>
#include <string.h>

static bool updates_triangle(const struct call *call)
{
    return call_matrix(call) == call_output(call);
}

static bool shares_columns(const struct call *call)
{
    return call_is_level3(call) && !updates_triangle(call);
}

/* A triangle is shared by area, in parts of which even the narrowest is a whole column. */
static int64_t blocks_extent(const struct call *call)
{
    if (shares_columns(call))
        return call->extents[1];
    if (updates_triangle(call))
        return MAX(call->form.rows / 2, 1);
    return call->form.structure == STRUCTURE_GENERAL ? call->form.rows : 1;
}

/* How many of the diagonal's elements the first `parts` of the pass have. */
static int64_t diagonal_in(const struct pass *pass, int64_t parts)
{
    int64_t rows = pass->call.form.rows;

    if (updates_triangle(&pass->call))
        return llround((double)rows * sqrt((double)parts / (double)pass->extent));
    return parts * (rows / pass->extent);
}

/* The call over the lane's columns of b and c. */
static struct step band_of(const struct pass *pass, const struct descent *descent)
{
    struct step band = {pass->call, {0}};

    memcpy(band.arrays, pass->arrays, sizeof band.arrays);
    for (int i = GEMM_B; shares_columns(&pass->call) && i <= call_output(&pass->call); i++)
        view_narrow(&band.call.operands[i].view, 1, descent->columns.start, descent->columns.count);
    return band;
}

/* The blocks' size */

/* Whether the costliest block of that side can be cut into tasks that are not too thin. */
static bool side_fits(const struct step *whole, const struct offer *offer, int64_t side)
{
    const struct form *form = &whole->call.form;
    int64_t slack = form->rows - side;
    int64_t start = form->growth > 0 ? slack : 0;

    if (form->structure == STRUCTURE_GENERAL)
        start = MIN(form->below, slack);

    struct call call = steps_diagonal(whole, (struct range){start, side}).call;
    int64_t size[LIMIT_AXES] = {call.extents[0], call.extents[1]};

    if (shares_columns(&call))
        size[1] = MIN(size[1], CEIL_DIV(side, 2));
    else if (call_is_level3(&call))
        size[1] = MIN(size[1], MIN(side, fit_shortest_sum(&call, offer->device)));
    return fit_is_enough(&call, offer, size);
}

static int64_t choose_side(const struct step *whole, const struct offer *offer)
{
    const struct form *form = &whole->call.form;
    int64_t side = form->rows;

    /* A general band's step is cut into tiles, and needs blocks only to keep near the diagonal. */
    int64_t smallest = form->structure == STRUCTURE_GENERAL ? form->below + form->above + 1 : 1;

    while (side > smallest && !side_fits(whole, offer, side))
        side = fit_smaller(form->rows, side, fit_granule(offer->device));
    return side;
}

/* Walking */

/* Only in level 2 does a later block write the same again, and a vector is soon sent home twice. */
static bool is_final(const struct step *band, const struct descent *descent)
{
    const struct call *call = &descent->step.call;
    const struct view *output = &call->operands[call_output(call)].view;
    struct step later;

    /* A later step's tiles might leave out gaps that this one's have, which would never go home. */
    if (!view_fills_region(output) || call->form.storage == STORAGE_PACKED)
        return true;
    for (int stage = descent->stage + 1; stage < STEP_STAGES; stage++)
        if (steps_make(band, descent->block, stage, &later) &&
            view_equals(output, &later.call.operands[call_output(&later.call)].view))
            return false;
    return true;
}

static void take_block(const struct call *call, struct descent *descent, int64_t granule)
{
    struct range *rest = &descent->rest;
    int64_t count = fit_evenly(rest->count, descent->side, granule);
    int64_t start = steps_go_backwards(call) ? call->form.rows - rest->start - count : rest->start;

    descent->block = (struct range){start, count};
    *rest = (struct range){rest->start + count, rest->count - count};
    descent->stage = 0;
}

/* Finds the band's next step, from the descent's stage on. */
static void find_step(const struct pass *pass, struct lane *lane, int64_t granule)
{
    struct descent *descent = &lane->descent;
    struct step band = band_of(pass, descent);

    lane->walk = (struct walk){0};
    descent->has_step = false;
    for (; descent->stage < STEP_STAGES || descent->rest.count > 0; descent->stage++) {
        if (descent->stage == STEP_STAGES)
            take_block(&pass->call, descent, granule);
        descent->has_step = steps_make(&band, descent->block, descent->stage, &descent->step);
        if (descent->has_step) {
            descent->is_final = is_final(&band, descent);
            return;
        }
    }
}

static void take_band(struct pass *pass, struct lane *lane, const struct offer *offer)
{
    struct descent *descent = &lane->descent;
    int64_t granule = fit_granule(offer->device);
    struct range band = bands_next(pass, lane, granule);

    bands_take(pass, lane, band.count);
    if (shares_columns(&pass->call)) {
        descent->columns = band;
        descent->rest = (struct range){0, pass->call.form.rows};
    } else {
        int64_t start = diagonal_in(pass, band.start);

        descent->rest = (struct range){start, diagonal_in(pass, band.start + band.count) - start};
    }

    struct step whole = band_of(pass, descent);
    descent->side = choose_side(&whole, offer);
    descent->stage = STEP_STAGES;
    find_step(pass, lane, granule);
}

static bool blocks_has_next(const struct pass *pass, const struct lane *lane)
{
    return lane->descent.has_step || bands_remain(pass, lane);
}

static void blocks_next(struct pass *pass, struct lane *lane, const struct offer *offer,
                        struct task *task)
{
    struct descent *descent = &lane->descent;

    if (!descent->has_step)
        take_band(pass, lane, offer);
    walk_next(&lane->walk, &descent->step.call, offer, task);
    memcpy(task->arrays, descent->step.arrays, sizeof task->arrays);
    task->is_final &= descent->is_final;
    if (!walk_has_next(&lane->walk, &descent->step.call)) {
        descent->stage++;
        find_step(pass, lane, fit_granule(offer->device));
    }
}

const struct planner blocks_planner = {blocks_extent, blocks_has_next, blocks_next};
