/* A leaf on a CPU. The scratch memory holds t, packed, and a sliver of x for each work-group. */
#include "kernels/blas/gemm_cpu.h"
#include "kernels/blas/triangle.h"

/*
 * A large leaf saves launches and packing, and its sliver still stays in the L2 cache. But only
 * slivers are shared out, so with few of them more of the work must go to products.
 */
#define LARGE_ORDER 1024
#define SMALL_ORDER 256

static int64_t packed_elements(const struct cpu_program *cpu, int64_t order)
{
    return ROUND_UP(ROUND_UP(order, cpu->tile_rows) * order, LINE_BYTES);
}

static uint64_t scratch_needed(const struct cpu_program *cpu, int64_t order)
{
    int64_t slivers = order * cpu->tile_columns * cpu->shares * GROUPS_PER_SHARE;

    return (packed_elements(cpu, order) + slivers) * cpu->element_bytes;
}

static bool prepare(struct device *device, enum dtype dtype, struct error *error)
{
    struct triangle empty = {.alpha = element_from(dtype, (struct scalar){0})};
    struct argument arguments[] = {TRIANGLE_ARGS(empty), ARG(empty.t.offset)};
    struct cpu_program cpu;

    return cpu_program_get(device, dtype, &cpu, error) &&
           cpu_program_warm(device, &cpu, "triangle", arguments, COUNT_OF(arguments), error);
}

static int64_t largest_order(const struct launch *launch, struct error *error)
{
    struct cpu_program cpu;

    if (!cpu_program_get(launch->device, launch->call->dtype, &cpu, error))
        return 0;

    int64_t slivers = triangle_job_lines(launch) / cpu.tile_columns;
    int64_t order = slivers >= (int64_t)cpu.shares * GROUPS_PER_SHARE ? LARGE_ORDER : SMALL_ORDER;

    while (order > 1 && scratch_needed(&cpu, order) > launch->scratch_bytes)
        order /= 2;
    return order;
}

static bool enqueue(struct launch *launch, const struct triangle *leaf, struct error *error)
{
    struct cpu_program cpu;

    if (!cpu_program_get(launch->device, launch->call->dtype, &cpu, error))
        return false;

    struct scratch *scratch = launch_scratch(launch, scratch_needed(&cpu, leaf->t.rows), error);
    if (!scratch)
        return false;

    struct triangle packed = *leaf;
    cl_long slivers_place = packed_elements(&cpu, leaf->t.rows);
    struct argument arguments[] = {TRIANGLE_ARGS(packed), ARG(slivers_place)};

    packed.t_memory = scratch->memory;
    scratch_forget(scratch);
    return cpu_program_pack(launch, &cpu, scratch->memory, leaf->t_memory, leaf->t, error) &&
           cpu_program_launch(launch, &cpu, "triangle", arguments, COUNT_OF(arguments), error);
}

const struct leaf_kernel triangle_cpu = {prepare, largest_order, enqueue};
