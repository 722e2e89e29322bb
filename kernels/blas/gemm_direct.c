#include "kernels/blas/gemm_direct.h"

#include "kernels/warm.h"

#define GROUP_ITEMS 64

extern const char warm_cl[], gemm_direct_cl[];

static size_t group_items(const struct device *device)
{
    return MIN(GROUP_ITEMS, device->info.max_work_group);
}

static cl_kernel get_kernel(struct device *device, enum dtype dtype, struct error *error)
{
    struct recipe recipe = element_recipe(dtype, warm_cl);
    struct program *program;

    recipe.sources[2] = gemm_direct_cl;
    program = program_get(device, &recipe, error);
    return program ? program_kernel(program, "gemm_direct", error) : NULL;
}

bool gemm_direct_prepare(struct device *device, const struct call *call, struct error *error)
{
    cl_kernel kernel = get_kernel(device, call->dtype, error);
    struct element zero = element_from(call->dtype, (struct scalar){0});
    struct product empty = {.alpha = zero, .beta = zero};
    struct argument arguments[] = {PRODUCT_ARGS(empty), ARG(empty.count)};

    return kernel &&
           kernel_warm(device, kernel, group_items(device), arguments, COUNT_OF(arguments), error);
}

bool gemm_direct_enqueue(struct launch *launch, const struct product *product, struct error *error)
{
    cl_kernel kernel = get_kernel(launch->device, launch->call->dtype, error);
    struct product own = *product;
    struct argument arguments[] = {PRODUCT_ARGS(own), ARG(own.count)};
    size_t items = group_items(launch->device);
    struct grid grid = grid_folded(CEIL_DIV(own.count * own.c.rows * own.c.columns, items), items);

    /* An empty sum stays zero even if alpha is not finite. */
    if (own.a.columns == 0)
        own.alpha = element_from(launch->call->dtype, (struct scalar){0});
    return kernel && launch_kernel(launch, kernel, &grid, arguments, COUNT_OF(arguments), error);
}
