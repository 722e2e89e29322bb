#include "kernels/sparse/spmv_kernel.h"

#include "kernels/blas/element.h"

#include <stdlib.h>

extern const char spmv_cl[];

struct product_arguments {
    cl_int conjugates;
    cl_mem x, y;
    struct matrix x_view, y_view;
    struct element alpha, beta;
};

#define PRODUCT_ARGUMENTS(all)                                                               \
    ARG((all).conjugates), ARG((all).x), ARG((all).x_view), ARG((all).y), ARG((all).y_view), \
        ELEMENT_ARG((all).alpha), ELEMENT_ARG((all).beta)

/* On the shelf, a kernel's handle tells that its program is built. */
struct kernel_key {
    char name[8];
    int32_t dtype, x_dtype, x_is_dense, width, group_items, has_hubs;
};

static struct kernel_key key_of(const struct device *device, const struct spmv_brief *brief)
{
    return (struct kernel_key){
        "spmv",
        brief->form.dtype,
        brief->x_dtype,
        brief->x_is_dense,
        brief->width,
        (int32_t)walk_group_items(device, brief->form.group_items),
        brief->form.has_hubs && !walk_is_solo(device),
    };
}

static struct recipe recipe_of(const struct device *device, const struct kernel_key *key)
{
    static const char *const names[DTYPE_COUNT] = {
        [DTYPE_BOOL] = "uchar",    [DTYPE_INT8] = "char",      [DTYPE_INT16] = "short",
        [DTYPE_INT32] = "int",     [DTYPE_INT64] = "long",     [DTYPE_UINT8] = "uchar",
        [DTYPE_UINT16] = "ushort", [DTYPE_UINT32] = "uint",    [DTYPE_UINT64] = "ulong",
        [DTYPE_FLOAT32] = "float", [DTYPE_FLOAT64] = "double",
    };
    struct recipe recipe = element_recipe(key->dtype, NULL);
    const char *walk[WALK_SOURCES];

    walk_sources(device, walk);

    const char *sources[] = {walk[0], walk[1], spmv_cl, walk[2], walk[3]};
    memcpy(&recipe.sources[1], sources, sizeof sources);
    text_append(
        recipe.options, sizeof recipe.options,
        " -DX_REAL=%s -DX_PARTS=%d -DX_IS_DENSE=%d -DWIDTH=%d -DGROUP_ITEMS=%d -DHAS_HUBS=%d",
        names[dtype_real(key->x_dtype)], dtype_is_complex(key->x_dtype) ? 2 : 1, key->x_is_dense,
        key->width, key->group_items, key->has_hubs);
    return recipe;
}

static struct product_arguments scalars_of(const struct spmv_brief *brief)
{
    return (struct product_arguments){
        .conjugates = brief->conjugates,
        .alpha = element_from(brief->form.dtype, brief->alpha),
        .beta = element_from(brief->form.dtype, brief->beta),
    };
}

cl_kernel spmv_kernel_find(struct stay *stay, const struct spmv_brief *brief)
{
    struct kernel_key key = key_of(stay->device, brief);
    const cl_kernel *kernel = shelf_take(stay, &key, sizeof key);

    return kernel ? *kernel : NULL;
}

bool spmv_kernel_make(struct stay *stay, const struct spmv_brief *brief, struct error *error)
{
    if (spmv_kernel_find(stay, brief))
        return true;

    struct kernel_key key = key_of(stay->device, brief);
    struct recipe recipe = recipe_of(stay->device, &key);
    struct program *program = program_get(stay->device, &recipe, error);
    cl_kernel kernel = program ? program_kernel(program, "spmv", error) : NULL;
    struct product_arguments idle = scalars_of(brief);
    struct argument arguments[] = {PRODUCT_ARGUMENTS(idle)};

    if (!kernel || !walk_warm(stay->device, kernel, (size_t)key.group_items, arguments,
                              COUNT_OF(arguments), error))
        return false;

    cl_kernel *handle = malloc(sizeof(cl_kernel));
    if (!handle)
        return error_no_memory(error);
    *handle = kernel;
    return shelf_put(stay, &key, sizeof key, &(struct goods){.data = handle, .free = free}, error);
}

static struct matrix matrix_or_vector(struct view view)
{
    if (view.rank == 1) {
        view.shape[view.rank] = 1;
        view.strides[view.rank++] = 0;
    }
    return matrix_from(&view, false);
}

bool spmv_kernel_launch(struct launch *launch, cl_kernel kernel, const struct spmv_brief *brief,
                        const struct sparse_matrix *matrix, struct error *error)
{
    struct matrix x = matrix_or_vector(launch->call->operands[SPMV_X].view);
    struct matrix y = matrix_or_vector(launch->call->operands[SPMV_Y].view);
    struct product_arguments all = scalars_of(brief);
    struct argument arguments[] = {PRODUCT_ARGUMENTS(all)};

    all.x = launch->memory[SPMV_X];
    all.y = launch->memory[SPMV_Y];
    for (int64_t column = 0; column < y.columns; column += brief->width) {
        int64_t columns = MIN(brief->width, y.columns - column);

        all.x_view = matrix_part(x, 0, column, x.rows, columns);
        all.y_view = matrix_part(y, 0, column, y.rows, columns);
        launch->is_followed = column + columns < y.columns;
        if (!walk_launch(launch, kernel, matrix, arguments, COUNT_OF(arguments), error))
            return false;
    }
    return true;
}
