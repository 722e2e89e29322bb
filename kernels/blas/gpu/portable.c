#include "kernels/blas/gpu/portable.h"

#define RUN_BYTES 16

/* A batch's blocks are no larger than the power of two, between these, that covers a matrix. */
#define SMALLEST_ROWS 16
#define LARGEST_ROWS 128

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

/* What a kernel is wanted for. */
struct need {
    enum dtype dtype;
    bool has_sides, is_batch;
    int rows; /* the most that a block should have */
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

void plain_shape_append(const struct plain_shape *shape, bool has_sides, struct recipe *recipe)
{
    text_append(recipe->options, sizeof recipe->options,
                " -DGROUP_ROWS=%d -DGROUP_COLUMNS=%d -DITEM_ROWS=%d -DITEM_COLUMNS=%d -DDEPTH=%d"
                " -DSIDES=%d",
                shape->group_rows, shape->group_columns, shape->item_rows, shape->item_columns,
                shape->depth, has_sides);
}

static bool may_fit(const struct choice *choice, const struct device *device, struct need need)
{
    const struct plain_shape *shape = &choice->shape;
    size_t line_bytes =
        (block_rows(shape) + block_columns(shape)) * element_size(need.dtype) + RUN_BYTES;

    return element_size(need.dtype) <= choice->element_bytes && block_rows(shape) <= need.rows &&
           (!choice->is_for_nvidia || device->nvidia_capability > 0) &&
           group_items(shape) <= device->info.max_work_group &&
           line_bytes * 2 * shape->depth <= device->info.local_memory_bytes;
}

/* Fails also if the built kernel needs too many registers for its work-group. */
static cl_kernel get_kernel(struct device *device, struct need need,
                            const struct plain_shape *shape, struct error *error)
{
    struct recipe recipe = element_recipe(need.dtype, block_cl);

    recipe.sources[2] = plain_cl;
    recipe.sources[3] = gemm_portable_cl;
    plain_shape_append(shape, need.has_sides, &recipe);
    text_append(recipe.options, sizeof recipe.options, " -DBATCH=%d", need.is_batch);

    struct program *program = program_get(device, &recipe, error);
    cl_kernel kernel = program ? program_kernel(program, "multiply", error) : NULL;
    return kernel && kernel_fits(device, kernel, group_items(shape), error) ? kernel : NULL;
}

static bool fit(struct device *device, struct need need, struct fitted *fitted, struct error *error)
{
    struct error reason = {0};

    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        if (!may_fit(&choices[i], device, need))
            continue;
        fitted->shape = &choices[i].shape;
        fitted->kernel = get_kernel(device, need, fitted->shape, &reason);
        if (fitted->kernel)
            return true;
    }
    if (reason.code == ERROR_NONE)
        return error_set(error, ERROR_NO_DEVICE, "%s of local memory is too little for %s gemm",
                         text_bytes(device->info.local_memory_bytes).text, dtype_name(need.dtype));
    *error = reason;
    return false;
}

static struct need need_of(const struct call *call)
{
    enum family family = call_family(call);

    return (struct need){
        .dtype = call->dtype,
        .has_sides = family == FAMILY_SYMM || family == FAMILY_SYRK,
        .is_batch = family == FAMILY_BATCH,
        .rows = (int)tuning_value(&call->tuning, KNOB_GEMM_SIDE, LARGEST_ROWS),
    };
}

bool portable_prepare(struct device *device, const struct call *call, struct error *error)
{
    struct need need = need_of(call);
    int smallest = need.is_batch ? SMALLEST_ROWS : need.rows;
    struct fitted fitted;

    for (; need.rows >= smallest; need.rows /= 2)
        if (!fit(device, need, &fitted, error))
            return false;
    return true;
}

bool portable_enqueue(struct launch *launch, const struct product *product, struct error *error)
{
    struct argument arguments[] = {PRODUCT_ARGS(*product)};
    struct need need = need_of(launch->call);
    struct fitted fitted;

    while (product->count > 1 && need.rows > SMALLEST_ROWS &&
           need.rows / 2 >= MAX(product->c.rows, product->c.columns))
        need.rows /= 2;
    if (!fit(launch->device, need, &fitted, error))
        return false;

    struct grid grid = {
        .groups = {product->count * CEIL_DIV(product->c.rows, block_rows(fitted.shape)) *
                   CEIL_DIV(product->c.columns, block_columns(fitted.shape))},
        .local = {group_items(fitted.shape)},
    };
    return launch_kernel(launch, fitted.kernel, &grid, arguments, COUNT_OF(arguments), error);
}
