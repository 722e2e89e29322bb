#include "kernels/blas/gemm_cpu.h"

#include "kernels/blas/element.h"
#include "kernels/warm.h"

#include <stdlib.h>
#include <string.h>

/* The products summed in registers before c is updated. */
#define RUN 512

/* Thin operands are packed several runs deep, up to this size, to spread the cost of a launch. */
#define THIN_PANEL_BYTES ((int64_t)MIB)

/* Scratch memory opens with the counters that deal out work, each on a cache line of its own. */
#define MAX_SHARES 127
#define COUNTER_BYTES INT64_C(64)
#define HEADER_BYTES ((MAX_SHARES + 1) * COUNTER_BYTES)

/* Drivers hand work-groups out in batches; with this many for each core, none goes without. */
#define GROUPS_PER_SHARE 4

extern const char cpu_cl[], gemm_cpu_cl[];

/* The micro-kernel holds rows x vectors sums in registers; a block of b should stay in L2. */
static const struct tiling {
    int vector_bytes;
    int rows, vectors;
    int64_t block_bytes;
} tilings[] = {
    {64, 12, 2, 512 * KIB}, /* 32 registers */
    {32, 6, 2, 256 * KIB},  /* 16 registers */
    {16, 4, 2, 128 * KIB},  /* 16 registers, some of which hold products */
};

/* What is fixed for a device and a type. Sizes count elements. */
struct kernels {
    cl_kernel pack, multiply;
    int64_t tile_rows, tile_columns;
    int64_t element_bytes;
    cl_int shares;
};

/* A factor of the product, with k along its columns: a, or b transposed. */
struct factor {
    cl_mem memory;
    struct matrix matrix;
    int64_t operand;
    int64_t first_line; /* where its rows begin in the whole job */
};

/* c = alpha * left * right^T + beta * c, where c's rows are contiguous if anything is. */
struct product {
    struct factor left, right;
    cl_mem c_memory;
    struct matrix c;
    int64_t first_k;
    struct element alpha, beta;
};

struct extent {
    int64_t rows, columns, depth;
};

/* Identifies a packed panel within its job. */
struct panel {
    int64_t operand, first_line, first_k, lines, depth;
    cl_long place; /* in scratch memory, in elements */
};

struct note {
    struct panel left, right;
};
_Static_assert(sizeof(struct note) <= SCRATCH_NOTE_BYTES, "the note must fit");

/* The product of one pair of panels. With no shares, the kernels have nothing to do. */
struct step {
    struct product product;
    cl_mem scratch;
    struct note panels;
    cl_int shares;
};

/* These point into a step. */
struct step_arguments {
    struct argument pack[8], multiply[9];
};

static const struct tiling *tiling_for(const struct device *device)
{
    int vector_bytes = device->info.vector_floats * (int)sizeof(float);
    size_t i = 0;

    while (i + 1 < COUNT_OF(tilings) && tilings[i].vector_bytes > vector_bytes)
        i++;
    return &tilings[i];
}

static bool get_kernels(struct device *device, enum dtype dtype, struct kernels *kernels,
                        struct error *error)
{
    const struct tiling *tiling = tiling_for(device);
    int parts = dtype_is_complex(dtype) ? 2 : 1;
    int element_bytes = (int)dtype_size(dtype);
    int tile_bytes = tiling->vectors * tiling->vector_bytes;
    struct recipe recipe = element_recipe(dtype, cpu_cl);
    struct program *program;

    recipe.sources[2] = gemm_cpu_cl;
    text_append(recipe.options, sizeof recipe.options,
                " -DWIDTH=%d -DROWS=%d -DVECTORS=%d -DRUN=%d -DBLOCK_TILES=%d",
                tiling->vector_bytes * parts / element_bytes, tiling->rows, tiling->vectors, RUN,
                (int)(tiling->block_bytes / RUN / tile_bytes));
    program = program_get(device, &recipe, error);
    if (!program)
        return false;
    *kernels = (struct kernels){
        .pack = program_kernel(program, "gemm_pack", error),
        .multiply = program_kernel(program, "gemm_multiply", error),
        .tile_rows = tiling->rows / parts,
        .tile_columns = tile_bytes / element_bytes,
        .element_bytes = element_bytes,
        .shares = MIN(MAX(device->info.compute_units, 1), MAX_SHARES),
    };
    return kernels->pack && kernels->multiply;
}

static struct step_arguments arguments_of(const struct step *step)
{
    const struct product *product = &step->product;

    return (struct step_arguments){
        .pack = {ARG(step->scratch), ARG(step->shares), ARG(product->left.memory),
                 ARG(product->left.matrix), ARG(step->panels.left.place),
                 ARG(product->right.memory), ARG(product->right.matrix),
                 ARG(step->panels.right.place)},
        .multiply = {ARG(step->scratch), ARG(step->shares), ARG(step->panels.left.place),
                     ARG(step->panels.right.place), ARG(step->panels.left.depth),
                     ARG(product->c_memory), ARG(product->c), ELEMENT_ARG(product->alpha),
                     ELEMENT_ARG(product->beta)},
    };
}

bool gemm_cpu_prepare(struct device *device, const struct call *call, struct error *error)
{
    struct element zero = element_from(call->dtype, (struct scalar){0});
    struct step empty = {.product = {.alpha = zero, .beta = zero}};
    struct step_arguments arguments = arguments_of(&empty);
    struct kernels kernels;

    return get_kernels(device, call->dtype, &kernels, error) &&
           kernel_warm(device, kernels.pack, 1, arguments.pack, COUNT_OF(arguments.pack), error) &&
           kernel_warm(device, kernels.multiply, 1, arguments.multiply,
                       COUNT_OF(arguments.multiply), error);
}

static struct product product_of(const struct launch *launch)
{
    const struct call *call = launch->call;
    struct matrix a = matrix_from(&call->operands[GEMM_A].view, call->params.transa == TRANS_C);
    struct matrix b = matrix_from(&call->operands[GEMM_B].view, call->params.transb == TRANS_C);
    struct matrix c = matrix_from(&call->operands[GEMM_C].view, false);
    struct factor of_a = {launch->memory[GEMM_A], a, GEMM_A, launch->origin[GEMM_M]};
    struct factor of_b = {launch->memory[GEMM_B], matrix_transposed(b), GEMM_B,
                          launch->origin[GEMM_N]};
    bool runs_down = c.rows > 1 && (c.columns == 1 || llabs(c.row_stride) < llabs(c.column_stride));

    return (struct product){
        .left = runs_down ? of_b : of_a,
        .right = runs_down ? of_a : of_b,
        .c_memory = launch->memory[GEMM_C],
        .c = runs_down ? matrix_transposed(c) : c,
        .first_k = launch->origin[GEMM_K],
        .alpha = element_from(call->dtype, call->params.alpha),
        .beta = element_from(call->dtype, call->params.beta),
    };
}

/* The right panel begins on a cache line, for which this leaves room. */
static int64_t scratch_needed(const struct kernels *kernels, struct extent panel)
{
    return HEADER_BYTES + COUNTER_BYTES +
           (panel.rows + panel.columns) * panel.depth * kernels->element_bytes;
}

/* The largest panels that fit, in whole tiles; one tile's if nothing does. */
static struct extent choose_panels(const struct kernels *kernels, const struct product *product,
                                   int64_t scratch_bytes)
{
    int64_t k = product->left.matrix.columns;
    struct extent panel = {
        .rows = ROUND_UP(product->c.rows, kernels->tile_rows),
        .columns = ROUND_UP(product->c.columns, kernels->tile_columns),
        .depth = MIN(k, RUN),
    };

    while (scratch_needed(kernels, panel) > scratch_bytes) {
        bool has_rows = panel.rows > kernels->tile_rows;
        bool has_columns = panel.columns > kernels->tile_columns;

        if (has_rows && (panel.rows >= panel.columns || !has_columns))
            panel.rows = ROUND_UP(CEIL_DIV(panel.rows, 2), kernels->tile_rows);
        else if (has_columns)
            panel.columns = ROUND_UP(CEIL_DIV(panel.columns, 2), kernels->tile_columns);
        else
            break;
    }
    int64_t runs = MIN(scratch_bytes, THIN_PANEL_BYTES) / scratch_needed(kernels, panel);
    panel.depth = MIN(k, MAX(runs, 1) * RUN);
    return panel;
}

static struct factor factor_part(struct factor factor, int64_t line, int64_t k, int64_t lines,
                                 int64_t depth)
{
    factor.matrix = matrix_part(factor.matrix, line, k, lines, depth);
    factor.first_line += line;
    return factor;
}

/* The part of at most that size which begins at `start`. */
static struct product product_part(struct product product, struct extent start, struct extent size)
{
    int64_t rows = MIN(size.rows, product.c.rows - start.rows);
    int64_t columns = MIN(size.columns, product.c.columns - start.columns);
    int64_t depth = MIN(size.depth, product.left.matrix.columns - start.depth);

    product.left = factor_part(product.left, start.rows, start.depth, rows, depth);
    product.right = factor_part(product.right, start.columns, start.depth, columns, depth);
    product.c = matrix_part(product.c, start.rows, start.columns, rows, columns);
    product.first_k += start.depth;
    return product;
}

/* Describes the factor's panel, and leaves the factor nothing to pack if `held` is that panel. */
static struct panel claim_panel(struct factor *factor, int64_t first_k, int64_t place,
                                const struct panel *held)
{
    struct panel panel = {
        .operand = factor->operand,
        .first_line = factor->first_line,
        .first_k = first_k,
        .lines = factor->matrix.rows,
        .depth = factor->matrix.columns,
        .place = place,
    };

    if (memcmp(&panel, held, sizeof panel) == 0)
        factor->matrix.rows = 0;
    return panel;
}

static bool enqueue_step(struct launch *launch, const struct kernels *kernels,
                         struct scratch *scratch, struct extent panel, struct product product,
                         struct error *error)
{
    int64_t left_bytes = ROUND_UP(panel.rows * panel.depth * kernels->element_bytes, COUNTER_BYTES);
    struct step step = {.product = product, .scratch = scratch->memory, .shares = kernels->shares};
    struct step_arguments arguments = arguments_of(&step);
    struct grid grid = {.groups = {(size_t)kernels->shares * GROUPS_PER_SHARE}, .local = {1}};
    struct note held;

    memcpy(&held, scratch->note, sizeof held);
    step.panels.left = claim_panel(&step.product.left, product.first_k,
                                   HEADER_BYTES / kernels->element_bytes, &held.left);
    step.panels.right =
        claim_panel(&step.product.right, product.first_k,
                    (HEADER_BYTES + left_bytes) / kernels->element_bytes, &held.right);

    /* Even with both panels held, this clears the counters. */
    if (!launch_kernel(launch, kernels->pack, &grid, arguments.pack, COUNT_OF(arguments.pack),
                       error))
        return false;
    memcpy(scratch->note, &step.panels, sizeof step.panels);
    return launch_kernel(launch, kernels->multiply, &grid, arguments.multiply,
                         COUNT_OF(arguments.multiply), error);
}

bool gemm_cpu_enqueue(struct launch *launch, struct error *error)
{
    struct product product = product_of(launch);
    struct kernels kernels;
    struct extent panel, at;
    struct scratch *scratch;

    if (!get_kernels(launch->device, launch->call->dtype, &kernels, error))
        return false;
    panel = choose_panels(&kernels, &product, (int64_t)MIN(launch->scratch_bytes, INT64_MAX));
    scratch = launch_scratch(launch, (uint64_t)scratch_needed(&kernels, panel), error);
    if (!scratch)
        return false;

    for (at.depth = 0; at.depth < product.left.matrix.columns; at.depth += panel.depth) {
        for (at.columns = 0; at.columns < product.c.columns; at.columns += panel.columns)
            for (at.rows = 0; at.rows < product.c.rows; at.rows += panel.rows)
                if (!enqueue_step(launch, &kernels, scratch, panel,
                                  product_part(product, at, panel), error))
                    return false;
        product.beta = element_from(launch->call->dtype, (struct scalar){.re = 1});
    }
    return true;
}
