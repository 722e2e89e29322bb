/* A leaf on a CPU. The scratch memory holds a sliver of x for each core, and any copy of t. */
#include "kernels/blas/cpu_program.h"
#include "kernels/blas/triangle.h"

/*
 * A large leaf saves launches and packing, and its sliver still stays in the L2 cache. But only
 * slivers are shared out, so with few of them more of the work must go to products.
 */
#define LARGE_ORDER 1024
#define SMALL_ORDER 256
#define AMPLE_SLIVERS_PER_SHARE 2

#define LEAF_ARGS(leaf, scratch, crew, shares) \
    TRIANGLE_ARGS(leaf), ARG(scratch), ARG(crew), ARG(shares)

static int64_t sliver_elements(const struct cpu_sizes *sizes, int64_t order)
{
    return ROUND_UP(order, sizes->square) * sizes->tile_columns * sizes->shares;
}

/* As if t needed a copy, as one without strides does. */
static uint64_t scratch_needed(const struct cpu_sizes *sizes, int64_t order)
{
    int64_t copy = cpu_left_elements(sizes, (struct matrix){.rows = order, .columns = order + 1});

    return (sliver_elements(sizes, order) + copy) * sizes->element_bytes;
}

static bool prepare(struct device *device, const struct call *call, struct error *error)
{
    struct triangle empty = {.alpha = element_from(call->dtype, (struct scalar){0})};
    cl_mem nothing = NULL;
    cl_int shares = 0;
    struct argument arguments[] = {LEAF_ARGS(empty, nothing, nothing, shares)};

    return cpu_program_prepare(device, call, "triangle", arguments, COUNT_OF(arguments), error);
}

static int64_t largest_order(const struct launch *launch, struct error *error)
{
    struct cpu_sizes sizes = cpu_sizes_for(launch->device, launch->call);
    int64_t slivers = triangle_job_lines(launch) / sizes.tile_columns;
    int64_t order = slivers / sizes.shares >= AMPLE_SLIVERS_PER_SHARE ? LARGE_ORDER : SMALL_ORDER;

    (void)error;
    while (order > 1 && scratch_needed(&sizes, order) > launch->scratch_bytes)
        order /= 2;
    return order;
}

static bool enqueue(struct launch *launch, const struct triangle *leaf, struct error *error)
{
    struct cpu_sizes sizes = cpu_sizes_for(launch->device, launch->call);
    struct scratch *scratch = launch_scratch(launch, scratch_needed(&sizes, leaf->t.rows), error);
    cl_mem crew = scratch ? cpu_crew(launch->device, error) : NULL;

    if (!crew)
        return false;

    struct triangle plain = *leaf;
    struct argument arguments[] = {LEAF_ARGS(plain, scratch->memory, crew, sizes.shares)};

    return cpu_left_pack(launch, scratch->memory, sliver_elements(&sizes, leaf->t.rows),
                         &plain.t_memory, &plain.t, error) &&
           cpu_program_launch(launch, "triangle", sizes.shares, arguments, COUNT_OF(arguments),
                              error);
}

const struct leaf_kernel triangle_cpu = {prepare, largest_order, enqueue};
