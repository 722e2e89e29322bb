/* Triangular solves: halved until the pieces are small, with a product between the halves. */
#include "kernels/blas/level2/level2.h"
#include "kernels/blas/level2/matvec.h"

/* Takes the part of the unknowns that were `found` from those that `remain`. */
static bool eliminate(struct sweeper sweeper, struct bounds found, struct bounds remain,
                      struct error *error)
{
    struct sweep *sweep = &sweeper.sweep;

    sweep->outputs = remain;
    sweep->terms = found;
    sweep->diagonal = DIAGONAL_NONE;
    sweeper_trim(&sweeper);
    sweeper.alpha = element_from(sweeper.shape.dtype, (struct scalar){-1, 0});
    sweeper.beta = element_from(sweeper.shape.dtype, (struct scalar){1, 0});
    return matvec_multiply(sweeper, bounds_count(sweep->outputs), error);
}

static bool solve(struct sweeper *sweeper, struct bounds unknowns, struct error *error)
{
    struct sweep *sweep = &sweeper->sweep;
    int64_t leaf = sweeper->tuning.substitutions, count = bounds_count(unknowns);
    int64_t middle = unknowns.first + ROUND_UP(count / 2, leaf);
    struct bounds low = {unknowns.first, middle}, high = {middle, unknowns.end};
    struct bounds first = sweep->is_backward ? high : low, second = sweep->is_backward ? low : high;

    /* The products of a narrow band would not be worth their launches. */
    if (count <= leaf || sweep->a.before + sweep->a.after < leaf) {
        sweep->outputs = sweep->terms = unknowns;
        sweep->block = count;
        return sweeper_run(sweeper, SWEEP_SUBSTITUTE, error);
    }
    return solve(sweeper, first, error) && eliminate(*sweeper, first, second, error) &&
           solve(sweeper, second, error);
}

bool substitute_prepare(struct device *device, const struct call *call, struct error *error)
{
    return sweep_prepare(device, call, MATVEC_KERNELS | 1U << SWEEP_SUBSTITUTE, error);
}

bool substitute_enqueue(struct launch *launch, struct error *error)
{
    struct sweeper sweeper;

    return matvec_sweeper(launch, &sweeper, error) && solve(&sweeper, sweeper.sweep.outputs, error);
}
