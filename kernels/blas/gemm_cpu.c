/* Throughout, a product's a is the kernels' left factor, and its b their right one. */
#include "kernels/blas/gemm_cpu.h"

#include "kernels/blas/cpu_program.h"
#include "kernels/blas/gemm_direct.h"

#include <stdlib.h>

/* A block repays its packing if a core passes this many rows by it for each of its columns. */
#define ROWS_PER_COLUMN 2

/* A core takes whole matrices of a batch if it gets this many, or if they are this small. */
#define BATCH_PER_SHARE 4
#define BATCH_SMALL_PRODUCTS (128 * 128 * 128)

/* What one launch takes of a product. The scratch memory has the blocks, and then a's copy. */
struct cut {
    int64_t rows, depth;
    cl_long block_columns;
    cl_int shares; /* with none, the kernel has nothing to do */
};

#define MULTIPLY_ARGS(product, scratch, crew, cut) \
    PRODUCT_ARGS(product), ARG(scratch), ARG(crew), ARG((cut).shares), ARG((cut).block_columns)
#define BATCH_ARGS(batch, scratch, room, copy) \
    PRODUCT_ARGS(batch), ARG((batch).count), ARG(scratch), ARG(room), ARG(copy)

bool gemm_cpu_prepare(struct device *device, const struct call *call, struct error *error)
{
    struct element zero = element_from(call->dtype, (struct scalar){0});
    struct product none = {.alpha = zero, .beta = zero};
    struct cut cut = {0};
    cl_mem nothing = NULL;
    struct argument multiply[] = {MULTIPLY_ARGS(none, nothing, nothing, cut)};
    struct argument batch[] = {BATCH_ARGS(none, nothing, none.count, none.a)};

    return cpu_program_prepare(device, call, "gemm_multiply", multiply, COUNT_OF(multiply),
                               error) &&
           (call_family(call) != FAMILY_BATCH ||
            cpu_program_prepare(device, call, "gemm_batch", batch, COUNT_OF(batch), error));
}

/* The same product, with c's rows contiguous if anything is. */
static struct product along_rows(struct product product)
{
    struct matrix c = product.c;
    struct product turned = product;
    bool runs_down = c.rows > 1 && (c.columns == 1 || llabs(c.row_stride) < llabs(c.column_stride));

    turned.a_memory = product.b_memory;
    turned.b_memory = product.a_memory;
    turned.a = product.b;
    turned.b = product.a;
    turned.c = matrix_transposed(c);
    return runs_down ? turned : product;
}

static int64_t block_elements(const struct cpu_sizes *sizes, struct cut cut)
{
    return cut.shares * cut.block_columns * ROUND_UP(cut.depth, sizes->square);
}

static int64_t copy_elements(const struct cpu_sizes *sizes, const struct product *product,
                             struct cut cut)
{
    return cpu_left_elements(sizes, matrix_part(product->a, 0, 0, cut.rows, cut.depth));
}

static uint64_t scratch_needed(const struct cpu_sizes *sizes, const struct product *product,
                               struct cut cut)
{
    return (block_elements(sizes, cut) + copy_elements(sizes, product, cut)) * sizes->element_bytes;
}

/* A narrower block can be deeper, which saves launches. A narrow c needs all of k at once. */
static struct cut best_cut(const struct cpu_sizes *sizes, const struct product *product)
{
    int64_t across = CEIL_DIV(product->c.columns, sizes->tile_columns), k = product->a.columns;
    int64_t tiles = MIN(sizes->block_tiles, across);
    bool is_narrow = product->c.encoding != ENCODING_PLAIN;

    if (is_narrow)
        tiles = MIN(tiles, CEIL_DIV(sizes->block_tiles * RUN, k));
    while (tiles > 1 && product->c.rows * CEIL_DIV(across, tiles) <
                            ROWS_PER_COLUMN * tiles * sizes->tile_columns * sizes->shares)
        tiles /= 2;
    return (struct cut){
        .rows = product->c.rows,
        .depth = is_narrow ? k : MIN(k, sizes->block_tiles / tiles * RUN),
        .block_columns = CEIL_DIV(across, CEIL_DIV(across, tiles)) * sizes->tile_columns,
        .shares = sizes->shares,
    };
}

/* Gives up whatever costs the least speed. Returns false if nothing is left to give up. */
static bool shrink(const struct cpu_sizes *sizes, const struct product *product, struct cut *cut)
{
    if (cut->depth > RUN && product->c.encoding == ENCODING_PLAIN)
        cut->depth = RUN;
    else if (cut->rows > sizes->square &&
             2 * copy_elements(sizes, product, *cut) > block_elements(sizes, *cut))
        cut->rows = CEIL_DIV(cut->rows, 2);
    else if (cut->block_columns > sizes->tile_columns)
        cut->block_columns = ROUND_UP(cut->block_columns / 2, sizes->tile_columns);
    else if (cut->shares > 1)
        cut->shares /= 2;
    else
        return false;
    return true;
}

static bool enqueue_part(struct launch *launch, const struct cpu_sizes *sizes, struct product part,
                         struct cut cut, struct error *error)
{
    cl_mem scratch = launch->device->scratch.memory, crew = cpu_crew(launch->device, error);
    struct argument arguments[] = {MULTIPLY_ARGS(part, scratch, crew, cut)};

    return crew &&
           cpu_left_pack(launch, scratch, block_elements(sizes, cut), &part.a_memory, &part.a,
                         error) &&
           cpu_program_launch(launch, "gemm_multiply", cut.shares, arguments, COUNT_OF(arguments),
                              error);
}

bool gemm_cpu_enqueue(struct launch *launch, const struct product *product, struct error *error)
{
    struct cpu_sizes sizes = cpu_sizes_for(launch->device, launch->call);
    struct product whole = along_rows(*product), part = whole;
    struct cut cut = best_cut(&sizes, &whole);

    while (scratch_needed(&sizes, &whole, cut) > launch->scratch_bytes)
        if (!shrink(&sizes, &whole, &cut))
            return gemm_direct_enqueue(launch, product, error);
    if (!launch_scratch(launch, scratch_needed(&sizes, &whole, cut), error))
        return false;

    for (int64_t k = 0; k < whole.a.columns; k += cut.depth) {
        int64_t depth = MIN(cut.depth, whole.a.columns - k);

        part.b = matrix_part(whole.b, 0, k, whole.b.rows, depth);
        for (int64_t row = 0; row < whole.c.rows; row += cut.rows) {
            int64_t rows = MIN(cut.rows, whole.c.rows - row);

            part.a = matrix_part(whole.a, row, k, rows, depth);
            part.c = matrix_part(whole.c, row, 0, rows, whole.c.columns);
            if (!enqueue_part(launch, &sizes, part, cut, error))
                return false;
        }
        part.beta = element_from(launch->call->dtype, (struct scalar){.re = 1});
    }
    return true;
}

/* In a batch, each work-group has room for one whole b, and then for a copy of one a. */
static int64_t member_slivers(const struct cpu_sizes *sizes, const struct product *batch)
{
    return ROUND_UP(batch->b.rows, sizes->tile_columns) * ROUND_UP(batch->b.columns, sizes->square);
}

static int64_t member_room(const struct cpu_sizes *sizes, const struct product *batch)
{
    return member_slivers(sizes, batch) + cpu_left_elements(sizes, batch->a);
}

static uint64_t batch_bytes(const struct cpu_sizes *sizes, const struct product *batch)
{
    return member_room(sizes, batch) * sizes->element_bytes * sizes->shares * GROUPS_PER_SHARE;
}

bool gemm_cpu_suits_batch(const struct launch *launch, const struct product *batch)
{
    struct cpu_sizes sizes = cpu_sizes_for(launch->device, launch->call);
    struct product turned = along_rows(*batch);

    return batch_bytes(&sizes, &turned) <= launch->scratch_bytes &&
           (batch->count >= (int64_t)BATCH_PER_SHARE * sizes.shares ||
            product_size(batch) <= BATCH_SMALL_PRODUCTS);
}

bool gemm_cpu_enqueue_batch(struct launch *launch, const struct product *batch, struct error *error)
{
    struct cpu_sizes sizes = cpu_sizes_for(launch->device, launch->call);
    struct product turned = along_rows(*batch);
    struct scratch *scratch = launch_scratch(launch, batch_bytes(&sizes, &turned), error);

    if (!scratch)
        return false;

    cl_long room = member_room(&sizes, &turned);
    struct matrix copy = cpu_left_copy(&sizes, turned.a, member_slivers(&sizes, &turned));
    struct argument arguments[] = {BATCH_ARGS(turned, scratch->memory, room, copy)};

    return cpu_program_launch(launch, "gemm_batch", sizes.shares, arguments, COUNT_OF(arguments),
                              error);
}
