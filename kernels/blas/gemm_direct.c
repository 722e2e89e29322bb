#include "kernels/blas/gemm_direct.h"

#include "kernels/warm.h"

#include <string.h>

#define GROUP_ITEMS 64

extern const char warm_cl[], gemm_direct_cl[];

/* As in gemm_direct.cl. */
struct task {
    cl_ulong alpha[2], beta[2]; /* room for an element of any type */
    struct matrix a, b, c;
    cl_long count;
};
_Static_assert(sizeof(struct task) % sizeof(cl_double2) == 0, "a device would pad it");

static struct task task_of(const struct product *product)
{
    struct task task = {.a = product->a, .b = product->b, .c = product->c, .count = product->count};

    /* An empty sum stays zero even if alpha is not finite. */
    if (product->a.columns > 0)
        memcpy(task.alpha, product->alpha.doubles, product->alpha.size);
    memcpy(task.beta, product->beta.doubles, product->beta.size);
    return task;
}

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
    cl_mem nothing = NULL;
    struct task empty = {0};
    struct argument arguments[] = {ARG(nothing), ARG(nothing), ARG(nothing), ARG(empty)};

    return kernel &&
           kernel_warm(device, kernel, group_items(device), arguments, COUNT_OF(arguments), error);
}

bool gemm_direct_enqueue(struct launch *launch, const struct product *product, struct error *error)
{
    cl_kernel kernel = get_kernel(launch->device, launch->call->dtype, error);
    struct task task = task_of(product);
    struct argument arguments[] = {ARG(product->a_memory), ARG(product->b_memory),
                                   ARG(product->c_memory), ARG(task)};
    size_t items = group_items(launch->device);
    struct grid grid =
        grid_folded(CEIL_DIV(task.count * task.c.rows * task.c.columns, items), items);

    return kernel && launch_kernel(launch, kernel, &grid, arguments, COUNT_OF(arguments), error);
}
