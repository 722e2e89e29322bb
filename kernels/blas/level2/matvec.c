#include "kernels/blas/level2/matvec.h"

#include "kernels/blas/level2/level2.h"

/* More scratch memory would save no launches worth saving. */
#define AMPLE_SCRATCH_BYTES (UINT64_C(16) << 20)

/* A matrix within this many rows and columns is summed directly. */
#define SMALL_SIDE 48

/* A band with no more diagonals than this is too: its tiles would be mostly empty. */
#define NARROW_BAND 48

/* What a work-group of a CPU takes when it goes output by output. */
#define CPU_OUTPUTS 4096

/* How many partial sums a work-item adds up before another team shares them. */
#define TEAM_SLOTS 4

static enum diagonal diagonal_of(const struct form *form)
{
    if (form->structure == STRUCTURE_GENERAL)
        return DIAGONAL_NONE;
    if (form->structure == STRUCTURE_HERMITIAN)
        return DIAGONAL_REAL;
    return form->is_unit ? DIAGONAL_UNIT : DIAGONAL_STORED;
}

/* A power of two, so that jobs of ever new sizes seldom make the scratch memory grow. */
static uint64_t scratch_to_take(const struct launch *launch)
{
    uint64_t bytes = AMPLE_SCRATCH_BYTES;

    while (bytes > launch->scratch_bytes)
        bytes /= 2;
    return bytes;
}

bool matvec_sweeper(struct launch *launch, struct sweeper *sweeper, struct error *error)
{
    const struct call *call = launch->call;
    uint64_t bytes = scratch_to_take(launch);
    struct scratch *scratch = launch_scratch(launch, bytes, error);
    struct sweep *sweep = &sweeper->sweep;

    if (!scratch)
        return false;
    *sweeper = sweeper_for(launch);
    sweeper->x = launch->memory[GEMV_X];
    sweeper->y = launch->memory[call_output(call)];
    sweeper->partials = scratch->memory;
    sweeper->partial_count = (int64_t)bytes / sweeper->shape.size;
    sweep->x = vector_from(&call->operands[GEMV_X].view);
    sweep->y = vector_from(&call->operands[call_output(call)].view);
    sweep->diagonal = diagonal_of(&call->form);
    if (sweep->diagonal != DIAGONAL_NONE && call->form.is_upper == sweep->is_along)
        sweep->a.before = -1;
    else if (sweep->diagonal != DIAGONAL_NONE)
        sweep->a.after = -1;
    return true;
}

static bool is_direct(const struct sweeper *sweeper, int64_t outputs)
{
    const struct sweep *sweep = &sweeper->sweep;
    int64_t terms = bounds_count(sweep->terms), diagonals = sweep->a.before + sweep->a.after + 1;

    if (terms == 0 || MAX(outputs, terms) <= SMALL_SIDE)
        return true;
    if (diagonals < terms && diagonals <= NARROW_BAND)
        return true;
    return sweep->is_along && terms <= sweeper->tuning.direct_terms;
}

static bool run_directly(struct sweeper sweeper, struct error *error)
{
    sweeper.sweep.block = sweeper.shape.is_cpu ? CPU_OUTPUTS : sweeper.shape.items;
    return sweeper_run(&sweeper, SWEEP_DIRECTLY, error);
}

static bool run_finish(struct sweeper sweeper, struct error *error)
{
    struct sweep *sweep = &sweeper.sweep;
    int64_t items = sweeper.shape.items;

    sweep->members = items;
    while (sweep->members > MAX(items / 32, 1) &&
           items / sweep->members * TEAM_SLOTS < sweep->slots)
        sweep->members /= 2;
    sweep->block = sweeper.shape.is_cpu ? CEIL_DIV(CPU_OUTPUTS, sweep->slots) * sweeper.shape.width
                                        : sweep->members;
    return sweeper_run(&sweeper, SWEEP_FINISH, error);
}

/* Whether dense.cl can take the window. */
static bool is_dense(const struct sweeper *sweeper)
{
    const struct sweep *sweep = &sweeper->sweep;
    struct bounds lines = sweep->is_along ? sweep->outputs : sweep->terms;
    struct bounds positions = sweep->is_along ? sweep->terms : sweep->outputs;

    return !sweeper->shape.is_cpu && sweep->a.step == 1 && sweep->a.bend == 0 &&
           sweep->x.stride == 1 && sweep->terms.first % sweeper->shape.width == 0 &&
           lines.end - 1 - sweep->a.before <= positions.first &&
           lines.first + sweep->a.after >= positions.end - 1;
}

static bool run_tiles(struct sweeper sweeper, struct error *error)
{
    bool is_along = sweeper.sweep.is_along;

    if (is_dense(&sweeper))
        return sweeper_run(&sweeper, is_along ? SWEEP_DENSE_ALONG : SWEEP_DENSE_ACROSS, error);
    return sweeper_run(&sweeper, is_along ? SWEEP_ALONG : SWEEP_ACROSS, error);
}

static bool run_product(struct sweeper sweeper, bool directly, struct error *error)
{
    struct sweep *sweep = &sweeper.sweep;

    if (directly ? !run_directly(sweeper, error) : !run_tiles(sweeper, error))
        return false;
    if (directly)
        sweep->diagonal = DIAGONAL_NONE;
    return !sweep->is_partial || run_finish(sweeper, error);
}

/*
 * Takes as many outputs at a time as have room for their partial sums. A triangular product is in
 * place, so it begins with the outputs that no others have as terms.
 */
bool matvec_multiply(struct sweeper sweeper, int64_t outputs, struct error *error)
{
    struct sweep *sweep = &sweeper.sweep;
    struct bounds all = sweep->outputs;
    bool directly = is_direct(&sweeper, outputs);
    int64_t batch = all.end - all.first, batches;

    sweep->slots = 1;
    if (!directly)
        sweeper_cut(&sweeper, outputs, sweeper.shape.units * sweeper.tuning.tiles_per_unit);
    sweep->is_partial = sweep->slots > 1 || sweep->diagonal != DIAGONAL_NONE;
    if (sweep->is_partial)
        batch = ROUND_DOWN(sweeper.partial_count / sweep->slots, sweeper.shape.width);

    batches = CEIL_DIV(all.end - all.first, batch);
    for (int64_t i = 0; i < batches; i++) {
        int64_t first = all.first + (sweep->is_backward ? i : batches - 1 - i) * batch;

        sweep->outputs = (struct bounds){first, MIN(first + batch, all.end)};
        if (!run_product(sweeper, directly, error))
            return false;
    }
    return true;
}

/* Cuts a square window of that side, and returns how many partial sums it needs. */
static int64_t cut_mirrored(struct sweeper *sweeper, int64_t side)
{
    struct sweep *sweep = &sweeper->sweep;

    /* Half of a triangle's tiles are empty. */
    sweep->outputs = sweep->terms = (struct bounds){0, side};
    sweeper_cut(sweeper, side, 2 * sweeper->shape.units * sweeper->tuning.tiles_per_unit);
    return side * (sweep->slots + CEIL_DIV(side, sweep->block));
}

static bool multiply_diagonal_window(struct sweeper sweeper, struct error *error)
{
    if (!sweeper_run(&sweeper, SWEEP_MIRRORED, error))
        return false;
    sweeper.sweep.slots += sweeper.sweep.blocks;
    return run_finish(sweeper, error);
}

/* Adds to y what the window and its mirror image give. */
static bool multiply_outer_window(struct sweeper sweeper, struct error *error)
{
    struct sweep *sweep = &sweeper.sweep;

    sweeper_trim(&sweeper);
    if (bounds_count(sweep->terms) == 0)
        return true;
    sweep->slots = CEIL_DIV(bounds_count(sweep->terms), sweep->stretch);
    sweep->diagonal = DIAGONAL_NONE;
    sweeper.beta = element_from(sweeper.shape.dtype, (struct scalar){1, 0});
    if (!sweeper_run(&sweeper, SWEEP_MIRRORED, error) || !run_finish(sweeper, error))
        return false;

    sweep->partial_offset = sweep->slots * bounds_count(sweep->outputs);
    sweep->slots = sweep->blocks;
    sweep->outputs = sweep->terms;
    return run_finish(sweeper, error);
}

/* Goes through the largest square windows whose partial sums fit in the scratch memory. */
static bool multiply_mirrored(struct sweeper sweeper, struct error *error)
{
    struct sweep *sweep = &sweeper.sweep;
    int64_t size = bounds_count(sweep->outputs), side = size;

    sweep->is_partial = true;
    while (cut_mirrored(&sweeper, side) > sweeper.partial_count)
        side = ROUND_UP(side / 2, sweeper.shape.width);

    for (int64_t i = 0; i < size; i += side) {
        sweep->outputs = sweep->terms = (struct bounds){i, MIN(i + side, size)};
        if (!multiply_diagonal_window(sweeper, error))
            return false;
    }
    for (int64_t i = 0; i < size; i += side) {
        sweep->outputs = (struct bounds){i, MIN(i + side, size)};
        for (int64_t j = 0; j < size; j += side) {
            sweep->terms = (struct bounds){j, MIN(j + side, size)};
            if (i != j && !multiply_outer_window(sweeper, error))
                return false;
        }
    }
    return true;
}

/* Goes across the lines, whichever they are: the matrix is its own transpose, or its conjugate. */
static bool multiply_symmetric(struct sweeper sweeper, struct error *error)
{
    struct sweep *sweep = &sweeper.sweep;
    bool is_hermitian = sweep->diagonal == DIAGONAL_REAL;

    sweep->is_mirrored = true;
    sweep->conjugate = is_hermitian && sweep->is_along;
    sweep->conjugate_mirror = is_hermitian && !sweep->is_along;
    sweep->is_along = false;
    if (is_direct(&sweeper, bounds_count(sweep->outputs)))
        return run_directly(sweeper, error);
    return multiply_mirrored(sweeper, error);
}

static bool is_symmetric(enum structure structure)
{
    return structure == STRUCTURE_SYMMETRIC || structure == STRUCTURE_HERMITIAN;
}

bool matvec_prepare(struct device *device, const struct call *call, struct error *error)
{
    unsigned mirrored = is_symmetric(op_get(call->op)->structure) ? 1U << SWEEP_MIRRORED : 0;

    return sweep_prepare(device, call, MATVEC_KERNELS | mirrored, error);
}

bool matvec_enqueue(struct launch *launch, struct error *error)
{
    const struct call *call = launch->call;
    const struct form *form = &call->form;
    struct sweeper sweeper;

    if (!matvec_sweeper(launch, &sweeper, error))
        return false;
    if (form->structure == STRUCTURE_TRIANGULAR)
        return matvec_multiply(sweeper, form->rows, error);

    /* An empty sum stays zero even if alpha is not finite. */
    sweeper.alpha =
        element_from(call->dtype, form->columns > 0 ? call->params.alpha : (struct scalar){0, 0});
    sweeper.beta = element_from(call->dtype, call->params.beta);
    if (is_symmetric(form->structure))
        return multiply_symmetric(sweeper, error);
    return matvec_multiply(
        sweeper, MAX(form->rows, call->extents[op_axis(op_get(call->op), GEMV_Y, 0)]), error);
}
