/* Updates of rank 1 and 2, which always go across the matrix's lines. */
#include "kernels/blas/level2/level2.h"
#include "kernels/blas/level2/sweep.h"

bool rank_update_prepare(struct device *device, const struct call *call, struct error *error)
{
    return sweep_prepare(device, call, 1U << SWEEP_UPDATE, error);
}

bool rank_update_enqueue(struct launch *launch, struct error *error)
{
    const struct call *call = launch->call;
    struct scalar alpha = call->params.alpha;
    bool is_hermitian = call->form.structure == STRUCTURE_HERMITIAN;
    int second = call_output(call) - 1;
    bool conjugate = is_hermitian || call->operands[second].is_conjugated;
    struct sweeper sweeper = sweeper_for(launch);
    struct sweep *sweep = &sweeper.sweep;

    /* If the lines are rows, it is the second factor that runs along them. */
    bool has_rows = sweep->is_along;
    int at_positions = has_rows ? second : VECTOR_X, at_lines = has_rows ? VECTOR_X : second;

    if (has_rows)
        sweeper_transpose(&sweeper);
    sweeper.x = launch->memory[at_positions];
    sweeper.y = launch->memory[at_lines];
    sweeper.alpha = element_from(call->dtype, alpha);
    sweeper.beta =
        element_from(call->dtype, (struct scalar){alpha.re, is_hermitian ? -alpha.im : alpha.im});
    sweep->x = vector_from(&call->operands[at_positions].view);
    sweep->y = vector_from(&call->operands[at_lines].view);
    sweep->conjugate = conjugate && has_rows;
    sweep->conjugate_mirror = conjugate && !has_rows;
    sweep->is_mirrored = call->form.structure != STRUCTURE_GENERAL && second != VECTOR_X;
    sweep->diagonal = is_hermitian ? DIAGONAL_REAL : DIAGONAL_NONE;

    /* With no sums to finish, the smallest tiles are the best. */
    sweeper_cut(&sweeper, bounds_count(sweep->outputs), INT64_MAX);
    return sweeper_run(&sweeper, SWEEP_UPDATE, error);
}
