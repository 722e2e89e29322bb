#include "kernels/blas/gpu/portable.h"

#define RUN_BYTES 16

extern const char block_cl[], plain_cl[], gemm_portable_cl[];

/* In order of preference. The last needs one work-item and under 1 KiB of local memory. */
static const struct choice {
    size_t element_bytes; /* the largest that it suits */
    bool is_for_nvidia;   /* its sums fill 128 registers, which other GPUs would spill */
    struct plain_shape shape;
} choices[] = {
    {.element_bytes = 4, .shape = {8, 16, 16, 8, 8}, .is_for_nvidia = true},
    {.element_bytes = 4, .shape = {16, 16, 8, 8, 8}},
    {.element_bytes = 8, .shape = {16, 16, 8, 8, 8}, .is_for_nvidia = true},
    {.element_bytes = 8, .shape = {16, 16, 8, 4, 8}},
    {.element_bytes = 16, .shape = {16, 16, 4, 4, 8}},
    {.element_bytes = 16, .shape = {8, 8, 4, 4, 8}},
    {.element_bytes = 16, .shape = {4, 4, 4, 4, 4}},
    {.element_bytes = 16, .shape = {2, 2, 4, 4, 2}},
    {.element_bytes = 16, .shape = {1, 1, 4, 4, 1}},
};

struct fitted {
    const struct plain_shape *shape;
    cl_kernel kernel;
};

static size_t group_items(const struct plain_shape *shape)
{
    return (size_t)shape->group_rows * shape->group_columns;
}

static int block_rows(const struct plain_shape *shape)
{
    return shape->group_rows * shape->item_rows;
}

static int block_columns(const struct plain_shape *shape)
{
    return shape->group_columns * shape->item_columns;
}

void plain_shape_append(const struct plain_shape *shape, struct recipe *recipe)
{
    text_append(recipe->options, sizeof recipe->options,
                " -DGROUP_ROWS=%d -DGROUP_COLUMNS=%d -DITEM_ROWS=%d -DITEM_COLUMNS=%d -DDEPTH=%d",
                shape->group_rows, shape->group_columns, shape->item_rows, shape->item_columns,
                shape->depth);
}

static bool may_fit(const struct choice *choice, const struct device *device, enum dtype dtype)
{
    const struct plain_shape *shape = &choice->shape;
    size_t line_bytes = (block_rows(shape) + block_columns(shape)) * dtype_size(dtype) + RUN_BYTES;

    return dtype_size(dtype) <= choice->element_bytes &&
           (!choice->is_for_nvidia || device->nvidia_capability > 0) &&
           group_items(shape) <= device->info.max_work_group &&
           line_bytes * 2 * shape->depth <= device->info.local_memory_bytes;
}

/* Fails also if the built kernel needs too many registers for its work-group. */
static cl_kernel get_kernel(struct device *device, enum dtype dtype,
                            const struct plain_shape *shape, struct error *error)
{
    struct recipe recipe = element_recipe(dtype, block_cl);
    size_t limit;

    recipe.sources[2] = plain_cl;
    recipe.sources[3] = gemm_portable_cl;
    plain_shape_append(shape, &recipe);

    struct program *program = program_get(device, &recipe, error);
    cl_kernel kernel = program ? program_kernel(program, "multiply", error) : NULL;
    if (!kernel)
        return NULL;
    cl_int status = clGetKernelWorkGroupInfo(kernel, device->id, CL_KERNEL_WORK_GROUP_SIZE,
                                             sizeof limit, &limit, NULL);
    if (!opencl_check(status, "asking for a kernel's work-group size", error))
        return NULL;
    if (limit >= group_items(shape))
        return kernel;
    error_format(error, ERROR_DEVICE_FAILED, "gemm needs %zu work-items, but the device runs %zu",
                 group_items(shape), limit);
    return NULL;
}

static bool fit(struct device *device, enum dtype dtype, struct fitted *fitted, struct error *error)
{
    struct error reason = {0};

    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        if (!may_fit(&choices[i], device, dtype))
            continue;
        fitted->shape = &choices[i].shape;
        fitted->kernel = get_kernel(device, dtype, fitted->shape, &reason);
        if (fitted->kernel)
            return true;
    }
    if (reason.code == ERROR_NONE)
        return error_set(error, ERROR_NO_DEVICE, "%s of local memory is too little for %s gemm",
                         text_bytes(device->info.local_memory_bytes).text, dtype_name(dtype));
    *error = reason;
    return false;
}

bool portable_prepare(struct device *device, enum dtype dtype, struct error *error)
{
    struct fitted fitted;

    return fit(device, dtype, &fitted, error);
}

bool portable_enqueue(struct launch *launch, const struct product *product, struct error *error)
{
    struct argument arguments[] = {PRODUCT_ARGS(*product)};
    struct fitted fitted;

    if (!fit(launch->device, launch->call->dtype, &fitted, error))
        return false;

    struct grid grid = {
        .groups = {CEIL_DIV(product->c.rows, block_rows(fitted.shape)) *
                   CEIL_DIV(product->c.columns, block_columns(fitted.shape))},
        .local = {group_items(fitted.shape)},
    };
    return launch_kernel(launch, fitted.kernel, &grid, arguments, COUNT_OF(arguments), error);
}
