#include "kernels/blas/gemm_cpu.h"

#include "kernels/blas/gemm_direct.h"
#include "kernels/warm.h"

#include <stdlib.h>
#include <string.h>

/* The products summed in registers before c is updated. */
#define RUN 512

/* Thin operands are packed several runs deep, up to this size, to spread the cost of a launch. */
#define THIN_PANEL_BYTES ((int64_t)MIB)

/* Scratch memory opens with the counters that deal out work, each on a cache line of its own. */
#define MAX_SHARES 127
#define HEADER_BYTES ((MAX_SHARES + 1) * LINE_BYTES)

/* A core takes whole matrices of a batch if it gets this many, or if they are this small. */
#define BATCH_PER_SHARE 4
#define BATCH_SMALL_PRODUCTS (128 * 128 * 128)

extern const char cpu_cl[], gemm_cpu_cl[], triangle_cpu_cl[];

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

/* A factor of the product, with k along its columns: a, or b transposed. */
struct factor {
    cl_mem memory;
    struct matrix matrix;
    int64_t operand;
    int64_t first_line; /* where its rows begin in the whole job */
};

/* c = alpha * left * right^T + beta * c, where c's rows are contiguous if anything is. */
struct pairing {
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
    struct pairing pairing;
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

static struct cpu_program sizes_for(const struct device *device, enum dtype dtype)
{
    const struct tiling *tiling = tiling_for(device);
    int64_t element_bytes = (int64_t)element_size(dtype);

    return (struct cpu_program){
        .tile_rows = tiling->rows / (dtype_is_complex(dtype) ? 2 : 1),
        .tile_columns = (int64_t)tiling->vectors * tiling->vector_bytes / element_bytes,
        .element_bytes = element_bytes,
        .shares = MIN(MAX(device->info.compute_units, 1), MAX_SHARES),
    };
}

bool cpu_program_get(struct device *device, enum dtype dtype, struct cpu_program *cpu,
                     struct error *error)
{
    const struct tiling *tiling = tiling_for(device);
    struct recipe recipe = element_recipe(dtype, cpu_cl);

    recipe.sources[2] = gemm_cpu_cl;
    recipe.sources[3] = triangle_cpu_cl;
    text_append(recipe.options, sizeof recipe.options,
                " -DWIDTH=%d -DROWS=%d -DVECTORS=%d -DRUN=%d -DBLOCK_TILES=%d",
                tiling->vector_bytes / (int)element_size(dtype_real(dtype)), tiling->rows,
                tiling->vectors, RUN,
                (int)(tiling->block_bytes / RUN / tiling->vectors / tiling->vector_bytes));
    *cpu = sizes_for(device, dtype);
    cpu->program = program_get(device, &recipe, error);
    return cpu->program;
}

bool cpu_program_warm(struct device *device, const struct cpu_program *cpu, const char *name,
                      const struct argument *arguments, size_t count, struct error *error)
{
    cl_kernel kernel = program_kernel(cpu->program, name, error);

    return kernel && kernel_warm(device, kernel, 1, arguments, count, error);
}

bool cpu_program_launch(struct launch *launch, const struct cpu_program *cpu, const char *name,
                        const struct argument *arguments, size_t count, struct error *error)
{
    cl_kernel kernel = program_kernel(cpu->program, name, error);
    struct grid grid = {.groups = {(size_t)cpu->shares * GROUPS_PER_SHARE}, .local = {1}};

    return kernel && launch_kernel(launch, kernel, &grid, arguments, count, error);
}

static struct step_arguments arguments_of(const struct step *step)
{
    const struct pairing *pairing = &step->pairing;

    return (struct step_arguments){
        .pack = {ARG(step->scratch), ARG(step->shares), ARG(pairing->left.memory),
                 ARG(pairing->left.matrix), ARG(step->panels.left.place),
                 ARG(pairing->right.memory), ARG(pairing->right.matrix),
                 ARG(step->panels.right.place)},
        .multiply = {ARG(step->scratch), ARG(step->shares), ARG(step->panels.left.place),
                     ARG(step->panels.right.place), ARG(step->panels.left.depth),
                     ARG(pairing->c_memory), ARG(pairing->c), ELEMENT_ARG(pairing->alpha),
                     ELEMENT_ARG(pairing->beta)},
    };
}

bool cpu_program_pack(struct launch *launch, const struct cpu_program *cpu, cl_mem scratch,
                      cl_mem memory, struct matrix matrix, struct error *error)
{
    struct step step = {.pairing.left = {.memory = memory, .matrix = matrix}, .scratch = scratch};
    struct step_arguments arguments = arguments_of(&step);

    return cpu_program_launch(launch, cpu, "gemm_pack", arguments.pack, COUNT_OF(arguments.pack),
                              error);
}

bool gemm_cpu_prepare(struct device *device, const struct call *call, struct error *error)
{
    struct element zero = element_from(call->dtype, (struct scalar){0});
    struct step empty = {.pairing = {.alpha = zero, .beta = zero}};
    cl_long room = 0;
    struct product none = {.alpha = zero, .beta = zero};
    struct step_arguments arguments = arguments_of(&empty);
    struct argument batch[] = {PRODUCT_ARGS(none), ARG(none.count), ARG(empty.scratch), ARG(room)};
    struct cpu_program cpu;

    return cpu_program_get(device, call->dtype, &cpu, error) &&
           cpu_program_warm(device, &cpu, "gemm_pack", arguments.pack, COUNT_OF(arguments.pack),
                            error) &&
           cpu_program_warm(device, &cpu, "gemm_multiply", arguments.multiply,
                            COUNT_OF(arguments.multiply), error) &&
           (call_family(call) != FAMILY_BATCH ||
            cpu_program_warm(device, &cpu, "gemm_batch", batch, COUNT_OF(batch), error));
}

static bool runs_down(struct matrix c)
{
    return c.rows > 1 && (c.columns == 1 || llabs(c.row_stride) < llabs(c.column_stride));
}

static struct pairing pairing_of(const struct launch *launch, const struct product *product)
{
    static const int64_t nowhere[LIMIT_AXES];
    const int64_t *origin = product->is_tile ? launch->origin : nowhere;
    struct factor a = {product->a_memory, product->a, GEMM_A, origin[GEMM_M]};
    struct factor b = {product->b_memory, product->b, GEMM_B, origin[GEMM_N]};
    bool turns = runs_down(product->c);

    return (struct pairing){
        .left = turns ? b : a,
        .right = turns ? a : b,
        .c_memory = product->c_memory,
        .c = turns ? matrix_transposed(product->c) : product->c,
        .first_k = origin[GEMM_K],
        .alpha = product->alpha,
        .beta = product->beta,
    };
}

/* The right panel begins on a cache line, for which this leaves room. */
static int64_t scratch_needed(const struct cpu_program *cpu, struct extent panel)
{
    return HEADER_BYTES + LINE_BYTES +
           (panel.rows + panel.columns) * panel.depth * cpu->element_bytes;
}

/*
 * The largest panels that fit, in whole tiles; one tile's if nothing does. A narrow c is rounded
 * only once, so its panels span all of k.
 */
static struct extent choose_panels(const struct cpu_program *cpu, const struct pairing *pairing,
                                   int64_t scratch_bytes)
{
    int64_t k = pairing->left.matrix.columns;
    struct extent panel = {
        .rows = ROUND_UP(pairing->c.rows, cpu->tile_rows),
        .columns = ROUND_UP(pairing->c.columns, cpu->tile_columns),
        .depth = pairing->c.encoding == ENCODING_PLAIN ? MIN(k, RUN) : k,
    };

    while (scratch_needed(cpu, panel) > scratch_bytes) {
        bool has_rows = panel.rows > cpu->tile_rows;
        bool has_columns = panel.columns > cpu->tile_columns;

        if (has_rows && (panel.rows >= panel.columns || !has_columns))
            panel.rows = ROUND_UP(CEIL_DIV(panel.rows, 2), cpu->tile_rows);
        else if (has_columns)
            panel.columns = ROUND_UP(CEIL_DIV(panel.columns, 2), cpu->tile_columns);
        else
            break;
    }
    int64_t runs = MIN(scratch_bytes, THIN_PANEL_BYTES) / scratch_needed(cpu, panel);
    panel.depth = MIN(k, MAX(runs * RUN, panel.depth));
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
static struct pairing pairing_part(struct pairing pairing, struct extent start, struct extent size)
{
    int64_t rows = MIN(size.rows, pairing.c.rows - start.rows);
    int64_t columns = MIN(size.columns, pairing.c.columns - start.columns);
    int64_t depth = MIN(size.depth, pairing.left.matrix.columns - start.depth);

    pairing.left = factor_part(pairing.left, start.rows, start.depth, rows, depth);
    pairing.right = factor_part(pairing.right, start.columns, start.depth, columns, depth);
    pairing.c = matrix_part(pairing.c, start.rows, start.columns, rows, columns);
    pairing.first_k += start.depth;
    return pairing;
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

static bool enqueue_step(struct launch *launch, const struct cpu_program *cpu,
                         struct scratch *scratch, struct extent panel, struct pairing pairing,
                         struct error *error)
{
    int64_t left_bytes = ROUND_UP(panel.rows * panel.depth * cpu->element_bytes, LINE_BYTES);
    struct step step = {.pairing = pairing, .scratch = scratch->memory, .shares = cpu->shares};
    struct step_arguments arguments = arguments_of(&step);
    struct note held;

    memcpy(&held, scratch->note, sizeof held);
    step.panels.left = claim_panel(&step.pairing.left, pairing.first_k,
                                   HEADER_BYTES / cpu->element_bytes, &held.left);
    step.panels.right = claim_panel(&step.pairing.right, pairing.first_k,
                                    (HEADER_BYTES + left_bytes) / cpu->element_bytes, &held.right);

    /* Even with both panels held, this clears the counters. */
    if (!cpu_program_launch(launch, cpu, "gemm_pack", arguments.pack, COUNT_OF(arguments.pack),
                            error))
        return false;
    memcpy(scratch->note, &step.panels, sizeof step.panels);
    return cpu_program_launch(launch, cpu, "gemm_multiply", arguments.multiply,
                              COUNT_OF(arguments.multiply), error);
}

static bool enqueue_steps(struct launch *launch, const struct cpu_program *cpu,
                          struct scratch *scratch, struct extent panel, struct pairing pairing,
                          struct error *error)
{
    struct extent at;

    for (at.depth = 0; at.depth < pairing.left.matrix.columns; at.depth += panel.depth) {
        for (at.columns = 0; at.columns < pairing.c.columns; at.columns += panel.columns)
            for (at.rows = 0; at.rows < pairing.c.rows; at.rows += panel.rows)
                if (!enqueue_step(launch, cpu, scratch, panel, pairing_part(pairing, at, panel),
                                  error))
                    return false;
        pairing.beta = element_from(launch->call->dtype, (struct scalar){.re = 1});
    }
    return true;
}

bool gemm_cpu_enqueue(struct launch *launch, const struct product *product, struct error *error)
{
    struct pairing pairing = pairing_of(launch, product);
    int64_t scratch_bytes = (int64_t)MIN(launch->scratch_bytes, INT64_MAX);
    struct cpu_program cpu;

    if (!cpu_program_get(launch->device, launch->call->dtype, &cpu, error))
        return false;

    struct extent panel = choose_panels(&cpu, &pairing, scratch_bytes);
    if (panel.depth > RUN && scratch_needed(&cpu, panel) > scratch_bytes)
        return gemm_direct_enqueue(launch, product, error);

    struct scratch *scratch = launch_scratch(launch, (uint64_t)scratch_needed(&cpu, panel), error);
    if (!scratch)
        return false;
    if (!product->is_tile)
        scratch_forget(scratch);
    bool is_enqueued = enqueue_steps(launch, &cpu, scratch, panel, pairing, error);
    if (!product->is_tile)
        scratch_forget(scratch);
    return is_enqueued;
}

/* The batch, with c's rows contiguous if anything is. */
static struct product batch_turned(struct product batch)
{
    struct product turned = batch;

    turned.a_memory = batch.b_memory;
    turned.b_memory = batch.a_memory;
    turned.a = batch.b;
    turned.b = batch.a;
    turned.c = matrix_transposed(batch.c);
    return runs_down(batch.c) ? turned : batch;
}

/* The elements in which a work-group packs both factors of one matrix. */
static int64_t batch_room(const struct cpu_program *cpu, const struct product *batch)
{
    int64_t lines =
        ROUND_UP(batch->c.rows, cpu->tile_rows) + ROUND_UP(batch->c.columns, cpu->tile_columns);

    return ROUND_UP(lines * batch->a.columns, LINE_BYTES);
}

static uint64_t batch_bytes(const struct cpu_program *cpu, const struct product *batch)
{
    return batch_room(cpu, batch) * cpu->element_bytes * cpu->shares * GROUPS_PER_SHARE;
}

bool gemm_cpu_suits_batch(const struct launch *launch, const struct product *batch)
{
    struct cpu_program cpu = sizes_for(launch->device, launch->call->dtype);
    struct product turned = batch_turned(*batch);

    return batch_bytes(&cpu, &turned) <= launch->scratch_bytes &&
           (batch->count >= (int64_t)BATCH_PER_SHARE * cpu.shares ||
            product_size(batch) <= BATCH_SMALL_PRODUCTS);
}

bool gemm_cpu_enqueue_batch(struct launch *launch, const struct product *batch, struct error *error)
{
    struct product turned = batch_turned(*batch);
    struct cpu_program cpu;

    if (!cpu_program_get(launch->device, launch->call->dtype, &cpu, error))
        return false;

    struct scratch *scratch = launch_scratch(launch, batch_bytes(&cpu, &turned), error);
    if (!scratch)
        return false;

    cl_long room = batch_room(&cpu, &turned);
    struct argument arguments[] = {PRODUCT_ARGS(turned), ARG(turned.count), ARG(scratch->memory),
                                   ARG(room)};
    scratch_forget(scratch);
    return cpu_program_launch(launch, &cpu, "gemm_batch", arguments, COUNT_OF(arguments), error);
}
