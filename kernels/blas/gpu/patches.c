/* The scratch memory holds the report, and then the parts' sums. */
#include "kernels/blas/gpu/patches.h"

#include "kernels/blas/gpu/parts.h"
#include "kernels/blas/gpu/tensor.h"

#define TEAM_ITEMS 128

#define LONGEST_SUM (INT64_C(1) << 30)

static const struct gait gait = {64, 64, 16, 3, 6};

/* The driver would run only one work-group at a time with the local memory of Hopper's team. */
static int teams_of(const struct device *device)
{
    return device->nvidia_capability == HOPPER ? gait.blocks_at_once : 1;
}

void patches_append(const struct device *device, struct recipe *recipe)
{
    text_append(recipe->options, sizeof recipe->options,
                " -DBLOCK_SIDE=%d -DPATCH_DEPTH=%d -DTEAMS=%d", gait.block_rows, gait.step_depth,
                teams_of(device));
}

bool patches_fit(const struct launch *launch, const struct micro_kernel *kernel,
                 const struct product *product)
{
    (void)kernel;
    return !product->a.side && product->a.columns <= LONGEST_SUM &&
           REPORT_BYTES <= scratch_room(launch);
}

bool patches_enqueue(struct launch *launch, const struct micro_kernel *kernel,
                     const struct product *product, struct error *error)
{
    struct cut cut = cut_choose(launch, product, gait);

    if (REPORT_BYTES + cut_bytes(cut, product) > scratch_room(launch))
        cut = cut_none(product, gait);
    struct scratch *scratch = launch_scratch(launch, REPORT_BYTES + cut_bytes(cut, product), error);
    if (!scratch)
        return false;
    scratch_forget(scratch);

    struct product sums = cut_product(launch, cut, product, REPORT_BYTES);
    cl_uint count = (cl_uint)product->count;
    int64_t blocks = gait_blocks(gait, sums.c.rows, sums.c.columns) * cut.parts * count;
    int teams = teams_of(launch->device);
    int64_t groups = teams > 1 ? MIN(blocks, launch->device->info.compute_units) : blocks;
    struct grid grid = {.groups = {groups}, .local = {(size_t)teams * TEAM_ITEMS}};
    struct argument arguments[] = {PRODUCT_ARGS(sums), ARG(scratch->memory), ARG(cut), ARG(count)};

    return fallbacks_open(launch, kernel, error) &&
           launch_kernel(launch, kernel->roles[ROLE_MULTIPLY], &grid, arguments,
                         COUNT_OF(arguments), error) &&
           cut_enqueue_sum(launch, kernel, cut, &sums, product, error);
}
