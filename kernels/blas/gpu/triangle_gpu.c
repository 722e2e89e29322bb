/* A leaf on a GPU or a DSP, in the largest shape that the device can run. It needs no scratch. */
#include "kernels/blas/gpu/tensor.h"
#include "kernels/blas/triangle.h"

#define RUN_BYTES 16

extern const char block_cl[], triangle_gpu_cl[];

/* The build options of triangle_gpu.cl, in order of preference. */
static const struct shape {
    bool is_for_hopper; /* needs its registers, and more local memory than its driver reports */
    enum dtype dtype;   /* of such a shape */
    int parts, lanes, item_rows, item_lines, step;
} shapes[] = {
    {true, DTYPE_FLOAT32, 32, 16, 16, 4, 8},
    {true, DTYPE_FLOAT64, 32, 8, 16, 4, 8},
    {.parts = 16, 16, 8, 4, 8},
    {.parts = 32, 8, 4, 4, 4},
    {.parts = 16, 4, 4, 4, 4},
    {.parts = 4, 1, 4, 4, 4},
};

struct fitted {
    struct shape shape;
    cl_kernel kernel;
};

static size_t group_items(const struct shape *shape)
{
    return (size_t)shape->parts * shape->lanes;
}

static int64_t group_lines(const struct shape *shape)
{
    return (int64_t)shape->lanes * shape->item_lines;
}

static int64_t shape_order(const struct shape *shape)
{
    return (int64_t)shape->parts * shape->item_rows;
}

static bool may_fit(const struct shape *shape, const struct device *device, enum dtype dtype)
{
    size_t size = element_size(dtype);
    size_t column_bytes =
        (shape_order(shape) + 3 * group_lines(shape) + shape->step) * size + (size_t)2 * RUN_BYTES;

    if (group_items(shape) > device->info.max_work_group)
        return false;
    if (shape->is_for_hopper)
        return device->nvidia_capability == HOPPER && dtype == shape->dtype;
    return 2 * column_bytes * shape->step + shape_order(shape) * size <=
           device->info.local_memory_bytes;
}

static cl_kernel get_kernel(struct device *device, enum dtype dtype, const struct shape *shape,
                            struct error *error)
{
    struct recipe recipe = element_recipe(dtype, block_cl);

    recipe.sources[2] = triangle_gpu_cl;
    text_append(recipe.options, sizeof recipe.options,
                " -DPARTS=%d -DLANES=%d -DITEM_ROWS=%d -DITEM_LINES=%d -DSTEP=%d", shape->parts,
                shape->lanes, shape->item_rows, shape->item_lines, shape->step);

    struct program *program = program_get(device, &recipe, error);
    cl_kernel kernel = program ? program_kernel(program, "triangle", error) : NULL;

    /* Its compiler fits the registers to the work-group, but its driver understates the limit. */
    if (!kernel || shape->is_for_hopper)
        return kernel;
    return kernel_fits(device, kernel, group_items(shape), error) ? kernel : NULL;
}

static bool fit(struct device *device, const struct call *call, struct fitted *fitted,
                struct error *error)
{
    enum dtype dtype = call->dtype;
    struct error reason = {0};

    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct shape *shape = &fitted->shape;

        *shape = shapes[i];
        shape->item_rows = (int)tuning_value(&call->tuning, KNOB_TRIANGLE_ROWS, shape->item_rows);
        shape->step = (int)tuning_value(&call->tuning, KNOB_TRIANGLE_STEP, shape->step);
        if (may_fit(shape, device, dtype) &&
            (fitted->kernel = get_kernel(device, dtype, shape, &reason)))
            return true;
    }
    if (reason.code == ERROR_NONE)
        return error_set(error, ERROR_NO_DEVICE,
                         "%s of local memory is too little for a %s triangle",
                         text_bytes(device->info.local_memory_bytes).text, dtype_name(dtype));
    *error = reason;
    return false;
}

static bool prepare(struct device *device, const struct call *call, struct error *error)
{
    struct fitted fitted;

    return fit(device, call, &fitted, error);
}

static int64_t largest_order(const struct launch *launch, struct error *error)
{
    struct fitted fitted;

    return fit(launch->device, launch->call, &fitted, error) ? shape_order(&fitted.shape) : 0;
}

static bool enqueue(struct launch *launch, const struct triangle *leaf, struct error *error)
{
    struct argument arguments[] = {TRIANGLE_ARGS(*leaf)};
    struct fitted fitted;

    if (!fit(launch->device, launch->call, &fitted, error))
        return false;

    struct grid grid = {.groups = {CEIL_DIV(leaf->x.rows, group_lines(&fitted.shape))},
                        .local = {group_items(&fitted.shape)}};
    return launch_kernel(launch, fitted.kernel, &grid, arguments, COUNT_OF(arguments), error);
}

const struct leaf_kernel triangle_gpu = {prepare, largest_order, enqueue};
