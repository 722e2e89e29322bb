/*
 * The scratch memory holds, in this order: the word that reports a fallback, a peak for each sliver
 * of the a tile, the same for b, and the two panels. So whichever tiles are packed anew, the peaks
 * to clear are contiguous.
 */
#include "kernels/blas/gpu/panels.h"

#include <string.h>

#define WORD_BYTES ((int64_t)sizeof(cl_uint))
#define PANEL_ALIGNMENT 1024

/* The first row in the record of a factor that grows. */
#define NO_TILE (-1)

/* As in sliver.cl. */
struct panel {
    cl_ulong pieces, peaks, pitch;
};

/* One operand of the task, and its place in the scratch memory. */
struct factor {
    cl_mem memory;
    struct matrix matrix;
    int64_t slivers, panel_slivers;
    int64_t sliver_bytes;
    struct panel panel;
    int64_t
        packed_steps; /* the first pieces of each of its slivers, which its panel holds already */
};

struct plan {
    struct factor factors[HAND_COUNT];
    int64_t steps; /* pieces in a sliver */
    uint64_t bytes;
    cl_mem scratch;
};

/* The scratch memory's note has one for each hand: the tile that was left packed there. */
struct record {
    int64_t first_row, rows;
    int64_t first_k, depth;
    struct panel panel;
};
_Static_assert(HAND_COUNT * sizeof(struct record) <= SCRATCH_NOTE_BYTES, "the note must fit");

void packing_append(const struct packing *packing, struct recipe *recipe)
{
    text_append(recipe->options, sizeof recipe->options,
                " -DSLIVER=%d -DCREW=%d -DPIECE_DEPTH=%d -DA_PIECE_BYTES=%d -DB_PIECE_BYTES=%d",
                SLIVER, CREW, packing->piece_depth, packing->piece_bytes[HAND_A],
                packing->piece_bytes[HAND_B]);
}

static int64_t panel_bytes(const struct factor *factor)
{
    return factor->panel_slivers * factor->sliver_bytes;
}

static bool is_whole(const struct factor *factor)
{
    return factor->panel_slivers == factor->slivers;
}

static void lay_out(struct plan *plan)
{
    struct factor *a = &plan->factors[HAND_A], *b = &plan->factors[HAND_B];

    a->panel.peaks = WORD_BYTES;
    b->panel.peaks = a->panel.peaks + a->slivers * WORD_BYTES;
    a->panel.pieces = ROUND_UP(b->panel.peaks + b->slivers * WORD_BYTES, PANEL_ALIGNMENT);
    b->panel.pieces = a->panel.pieces + panel_bytes(a);
    plan->bytes = b->panel.pieces + panel_bytes(b);
}

/* Halves the larger panel until both fit. */
static bool make_plan(struct plan *plan, const struct launch *launch, const struct packing *packing,
                      const struct product *product)
{
    const struct device_info *info = &launch->device->info;
    struct factor *a = &plan->factors[HAND_A], *b = &plan->factors[HAND_B];

    *plan = (struct plan){
        .factors = {{.memory = product->a_memory, .matrix = product->a},
                    {.memory = product->b_memory, .matrix = product->b}},
        .steps = CEIL_DIV(product->a.columns, packing->piece_depth),
    };
    for (int hand = 0; hand < HAND_COUNT; hand++) {
        struct factor *factor = &plan->factors[hand];
        int64_t depth = MAX(product->a.columns, hand == HAND_A ? product->a_reach : 0);

        factor->slivers = factor->panel_slivers = CEIL_DIV(factor->matrix.rows, SLIVER);
        factor->panel.pitch = CEIL_DIV(depth, packing->piece_depth);
        factor->sliver_bytes = (int64_t)factor->panel.pitch * packing->piece_bytes[hand];
    }
    for (lay_out(plan); plan->bytes > MIN(launch->scratch_bytes, info->max_allocation);
         lay_out(plan)) {
        struct factor *larger = a->panel_slivers > b->panel_slivers ? a : b;

        larger->panel_slivers = CEIL_DIV(larger->panel_slivers, 2);
        if (a->panel_slivers * b->panel_slivers < MAX(info->compute_units / 3, 2))
            return false;
    }
    return true;
}

bool panels_fit(const struct launch *launch, const struct packing *packing,
                const struct product *product)
{
    struct plan plan;

    return make_plan(&plan, launch, packing, product);
}

/* All zeros, like a blank note, unless the panel holds all of a factor that may come again. */
static struct record record_of(const struct launch *launch, const struct product *product,
                               const struct plan *plan, enum hand hand)
{
    const struct factor *factor = &plan->factors[hand];
    struct record record = {NO_TILE, factor->matrix.rows, 0, factor->matrix.columns, factor->panel};

    if (!is_whole(factor) || !(product->is_tile || (hand == HAND_A && product->a_reach > 0)))
        return (struct record){0};
    if (product->is_tile) {
        record.first_row = launch->origin[hand == HAND_A ? GEMM_M : GEMM_N];
        record.first_k = launch->origin[GEMM_K];
    }
    return record;
}

/* How many pieces of each sliver need no packing. A piece that either of them cuts short does. */
static int64_t steps_held(struct record held, struct record wanted, const struct packing *packing)
{
    int64_t depth = MIN(held.depth, wanted.depth);
    bool is_as_deep = held.depth == wanted.depth;

    held.depth = wanted.depth;
    if (memcmp(&held, &wanted, sizeof held) != 0)
        return 0;
    return is_as_deep ? CEIL_DIV(depth, packing->piece_depth) : depth / packing->piece_depth;
}

static bool enqueue_groups(struct launch *launch, cl_kernel kernel, int64_t groups,
                           const struct argument *arguments, size_t count, struct error *error)
{
    struct grid grid = {.groups = {groups}, .local = {CREW}};

    return launch_kernel(launch, kernel, &grid, arguments, count, error);
}

/* Clears the peaks of each tile that is yet to be packed, and once in a launch the report. */
static bool enqueue_clear(struct launch *launch, cl_kernel clear, const struct plan *plan,
                          struct error *error)
{
    const struct factor *a = &plan->factors[HAND_A], *b = &plan->factors[HAND_B];
    cl_ulong first = a->packed_steps ? b->panel.peaks : a->panel.peaks;
    cl_ulong count = (a->packed_steps ? 0 : a->slivers) + (b->packed_steps ? 0 : b->slivers);
    cl_int clears_report = !launch->fallback_path;
    struct argument arguments[] = {ARG(plan->scratch), ARG(first), ARG(count), ARG(clears_report)};

    launch->fallback_path = "ieee";
    return enqueue_groups(launch, clear, (int64_t)count / CREW + 1, arguments, COUNT_OF(arguments),
                          error);
}

/* The part of the factor that fills its panel, from that sliver on. */
static struct factor factor_part(struct factor factor, int64_t sliver)
{
    int64_t rows = MIN(factor.panel_slivers * SLIVER, factor.matrix.rows - sliver * SLIVER);

    factor.matrix = matrix_part(factor.matrix, sliver * SLIVER, 0, rows, factor.matrix.columns);
    factor.slivers = CEIL_DIV(rows, SLIVER);
    factor.panel.peaks += sliver * WORD_BYTES;
    return factor;
}

static bool enqueue_pack(struct launch *launch, const struct micro_kernel *kernel,
                         struct plan *plan, enum hand hand, int64_t sliver, struct error *error)
{
    struct factor *factor = &plan->factors[hand];
    struct factor part = factor_part(*factor, sliver);
    int64_t first_k = part.packed_steps * kernel->packing->piece_depth;
    struct argument arguments[] = {ARG(part.memory), ARG(part.matrix), ARG(plan->scratch),
                                   ARG(part.panel)};

    if (part.packed_steps == plan->steps)
        return true;
    part.matrix =
        matrix_part(part.matrix, 0, first_k, part.matrix.rows, part.matrix.columns - first_k);
    part.panel.pieces += part.packed_steps * kernel->packing->piece_bytes[hand];
    factor->packed_steps = is_whole(factor) ? plan->steps : 0;
    return enqueue_groups(launch, kernel->pack[hand],
                          part.slivers * (plan->steps - part.packed_steps), arguments,
                          COUNT_OF(arguments), error);
}

static bool enqueue_multiply(struct launch *launch, cl_kernel multiply, const struct plan *plan,
                             struct product product, int64_t a_sliver, int64_t b_sliver,
                             struct error *error)
{
    struct factor a = factor_part(plan->factors[HAND_A], a_sliver);
    struct factor b = factor_part(plan->factors[HAND_B], b_sliver);
    struct argument arguments[] = {PRODUCT_ARGS(product), ARG(plan->scratch), ARG(a.panel),
                                   ARG(b.panel)};

    product.a = a.matrix;
    product.b = b.matrix;
    product.c =
        matrix_part(product.c, a_sliver * SLIVER, b_sliver * SLIVER, a.matrix.rows, b.matrix.rows);
    return enqueue_groups(launch, multiply, a.slivers * b.slivers, arguments, COUNT_OF(arguments),
                          error);
}

static bool enqueue_panels(struct launch *launch, const struct micro_kernel *kernel,
                           struct plan *plan, const struct product *product, struct error *error)
{
    const struct factor *a = &plan->factors[HAND_A], *b = &plan->factors[HAND_B];

    for (int64_t j = 0; j < b->slivers; j += b->panel_slivers) {
        if (!enqueue_pack(launch, kernel, plan, HAND_B, j, error))
            return false;
        for (int64_t i = 0; i < a->slivers; i += a->panel_slivers)
            if (!enqueue_pack(launch, kernel, plan, HAND_A, i, error) ||
                !enqueue_multiply(launch, kernel->multiply, plan, *product, i, j, error))
                return false;
    }
    return true;
}

bool panels_enqueue(struct launch *launch, const struct micro_kernel *kernel,
                    const struct product *product, struct error *error)
{
    struct record before[HAND_COUNT], after[HAND_COUNT];
    struct plan plan;

    make_plan(&plan, launch, kernel->packing, product);
    struct scratch *scratch = launch_scratch(launch, plan.bytes, error);
    if (!scratch)
        return false;
    plan.scratch = scratch->memory;

    memcpy(before, scratch->note, sizeof before);
    for (int hand = 0; hand < HAND_COUNT; hand++) {
        after[hand] = record_of(launch, product, &plan, hand);
        plan.factors[hand].packed_steps = steps_held(before[hand], after[hand], kernel->packing);
    }
    scratch_forget(scratch); /* nothing is known if this fails halfway */
    if (kernel->packing->has_peaks && !enqueue_clear(launch, kernel->clear, &plan, error))
        return false;
    if (!enqueue_panels(launch, kernel, &plan, product, error))
        return false;
    memcpy(scratch->note, after, sizeof after);
    return true;
}

bool panels_report(struct launch *launch, struct error *error)
{
    return !launch->fallback_path ||
           launch_read(launch, launch->device->scratch.memory, 0, sizeof launch->fell_back,
                       &launch->fell_back, error);
}
