/* The scratch memory holds, in this order: two maps, any copies, and the parts' sums. */
#include "kernels/blas/gpu/boxes.h"

#include "kernels/blas/gpu/parts.h"

#include <stdlib.h>

#define WARP 32
#define MAP_BYTES 128
#define ELEMENT_BYTES 2

/* Of an operand's first element and its lines, in elements: what the copy engine needs, and likes.
 */
#define ALIGNMENT 8
#define COPY_ALIGNMENT 64

/* Coordinates have 32 bits, and must reach a block beyond the matrix. */
#define LONGEST_SIDE (INT64_C(1) << 30)
#define STRIDE_LIMIT ((INT64_C(1) << 40) / ELEMENT_BYTES)

static const struct gait gait = {128, 256, 64, 1, 4};

/* An operand as the copy engine sees it, running along its rows. */
struct source {
    cl_mem memory;
    struct matrix given, readable; /* they differ if it must be copied */
    cl_int is_turned;              /* its rows run across k */
    bool is_copied;
};

struct plan {
    struct product product;
    struct source a, b;
    uint64_t end; /* of the copies */
};

void boxes_append(struct recipe *recipe)
{
    text_append(recipe->options, sizeof recipe->options,
                " -DBOX=%d -DBLOCK_ROWS=%d -DBLOCK_COLUMNS=%d -DMAP_BYTES=%d", gait.step_depth,
                gait.block_rows, gait.block_columns, MAP_BYTES);
}

static bool runs_down(struct matrix matrix)
{
    return llabs(matrix.row_stride) < llabs(matrix.column_stride);
}

static struct source source_of(cl_mem memory, struct matrix matrix, uint64_t *end)
{
    /* A single line padded to an alignment would be mostly padding. */
    bool is_turned = runs_down(matrix) && matrix.rows >= ALIGNMENT;
    struct matrix given = is_turned ? matrix_transposed(matrix) : matrix;
    struct source source = {memory, given, given, is_turned, false};

    if (given.column_stride == 1 && given.row_stride >= given.columns &&
        given.row_stride < STRIDE_LIMIT && given.row_stride % ALIGNMENT == 0 &&
        given.offset % ALIGNMENT == 0)
        return source;
    source.is_copied = true;
    source.readable.offset = (cl_long)(*end / ELEMENT_BYTES);
    source.readable.row_stride = ROUND_UP(given.columns, COPY_ALIGNMENT);
    source.readable.column_stride = 1;
    *end += given.rows * source.readable.row_stride * ELEMENT_BYTES;
    return source;
}

static struct plan plan_of(const struct product *product)
{
    struct plan plan = {.product = *product, .end = REPORT_BYTES};

    /* The kernel writes rows fastest. */
    if (runs_down(product->c)) {
        plan.product.a_memory = product->b_memory;
        plan.product.b_memory = product->a_memory;
        plan.product.a = product->b;
        plan.product.b = product->a;
        plan.product.c = matrix_transposed(product->c);
    }
    plan.a = source_of(plan.product.a_memory, plan.product.a, &plan.end);
    plan.b = source_of(plan.product.b_memory, plan.product.b, &plan.end);
    return plan;
}

bool boxes_fit(const struct launch *launch, const struct micro_kernel *kernel,
               const struct product *product)
{
    (void)kernel;
    return MAX(MAX(product->c.rows, product->c.columns), product->a.columns) <= LONGEST_SIDE &&
           plan_of(product).end <= scratch_room(launch);
}

static bool enqueue_copy(struct launch *launch, const struct micro_kernel *kernel,
                         struct source *source, struct error *error)
{
    cl_mem memory = source->memory;
    struct argument arguments[] = {ARG(memory), ARG(source->given), ARG(source->memory),
                                   ARG(source->readable)};
    int64_t vectors = source->given.rows * CEIL_DIV(source->given.columns, ALIGNMENT);

    if (!source->is_copied)
        return true;
    source->memory = launch->device->scratch.memory;
    return micro_kernel_enqueue(launch, kernel->roles[ROLE_PACK_A], CEIL_DIV(vectors, CREW),
                                arguments, COUNT_OF(arguments), error);
}

static bool enqueue_maps(struct launch *launch, const struct micro_kernel *kernel,
                         const struct plan *plan, struct error *error)
{
    struct grid grid = {.groups = {1}, .local = {WARP}};
    struct argument arguments[] = {ARG(plan->a.memory), ARG(plan->a.readable), ARG(plan->b.memory),
                                   ARG(plan->b.readable), ARG(launch->device->scratch.memory)};

    return launch_kernel(launch, kernel->roles[ROLE_DESCRIBE], &grid, arguments,
                         COUNT_OF(arguments), error);
}

static bool enqueue_multiply(struct launch *launch, const struct micro_kernel *kernel,
                             const struct plan *plan, const struct product *sums, struct cut cut,
                             struct error *error)
{
    int64_t chores = gait_blocks(gait, sums->c.rows, sums->c.columns) * cut.parts;
    struct grid grid = {.groups = {MIN(chores, MAX(launch->device->info.compute_units, 1))},
                        .local = {CREW + WARP}};
    struct argument arguments[] = {ARG(plan->a.memory),
                                   ARG(plan->b.memory),
                                   ARG(sums->c_memory),
                                   ARG(sums->c),
                                   ELEMENT_ARG(sums->alpha),
                                   ELEMENT_ARG(sums->beta),
                                   ARG(launch->device->scratch.memory),
                                   ARG(cut),
                                   ARG(plan->a.is_turned),
                                   ARG(plan->b.is_turned)};

    return launch_kernel(launch, kernel->roles[ROLE_MULTIPLY], &grid, arguments,
                         COUNT_OF(arguments), error);
}

bool boxes_enqueue(struct launch *launch, const struct micro_kernel *kernel,
                   const struct product *product, struct error *error)
{
    struct plan plan = plan_of(product);
    struct cut cut = cut_choose(launch, product, gait);

    if (plan.end + cut_bytes(cut, product) > scratch_room(launch))
        cut = cut_none(product, gait);
    struct scratch *scratch = launch_scratch(launch, plan.end + cut_bytes(cut, product), error);
    if (!scratch)
        return false;
    scratch_forget(scratch);

    struct product sums = cut_product(launch, cut, &plan.product, plan.end);
    return enqueue_copy(launch, kernel, &plan.a, error) &&
           enqueue_copy(launch, kernel, &plan.b, error) &&
           enqueue_maps(launch, kernel, &plan, error) &&
           enqueue_multiply(launch, kernel, &plan, &sums, cut, error) &&
           cut_enqueue_sum(launch, kernel, cut, &sums, &plan.product, error);
}
