/* The scratch memory holds the report, and then the parts' sums. */
#include "kernels/blas/gpu/patches.h"

#include "kernels/blas/gpu/parts.h"

#define GROUP_ITEMS 128

#define LONGEST_SUM (INT64_C(1) << 30)

static const struct gait gait = {64, 64, 16, 3, 6};

void patches_append(struct recipe *recipe)
{
    text_append(recipe->options, sizeof recipe->options, " -DBLOCK_SIDE=%d -DPATCH_DEPTH=%d",
                gait.block_rows, gait.step_depth);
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
    struct grid grid = {.groups = {blocks}, .local = {GROUP_ITEMS}};
    struct argument arguments[] = {PRODUCT_ARGS(sums), ARG(scratch->memory), ARG(cut), ARG(count)};

    return fallbacks_open(launch, kernel, error) &&
           launch_kernel(launch, kernel->roles[ROLE_MULTIPLY], &grid, arguments,
                         COUNT_OF(arguments), error) &&
           cut_enqueue_sum(launch, kernel, cut, &sums, product, error);
}
