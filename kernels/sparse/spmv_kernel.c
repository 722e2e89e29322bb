#include "kernels/sparse/spmv_kernel.h"

#include "kernels/blas/element.h"
#include "kernels/sparse/layout.h"

#include <stdlib.h>

extern const char spmv_cl[], spmv_hubs_cl[];

#define HUB_ITEMS 1024

/* As in spmv_hubs.cl. */
enum hub_step { HUB_GATHER, HUB_MULTIPLY, HUB_FINISH, HUB_STEPS };

struct spmv_kernels {
    cl_kernel plain;
    cl_kernel with_hubs[HUB_STEPS]; /* unless no form can have any */
};

struct product_arguments {
    cl_int conjugates;
    cl_mem x, y;
    struct matrix x_view, y_view;
    struct element alpha, beta;
};

#define PRODUCT_ARGUMENTS(all)                                                               \
    ARG((all).conjugates), ARG((all).x), ARG((all).x_view), ARG((all).y), ARG((all).y_view), \
        ELEMENT_ARG((all).alpha), ELEMENT_ARG((all).beta)

/* On the shelf, the kernels' handles tell that their programs are built. */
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
        brief->form.has_hubs && walk_takes_hubs(device),
    };
}

static struct recipe recipe_of(const struct device *device, const struct kernel_key *key,
                               bool has_hubs)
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

    const char *sources[] = {walk[0], walk[1], spmv_cl,
                             walk[2], walk[3], has_hubs ? spmv_hubs_cl : NULL};
    memcpy(&recipe.sources[1], sources, sizeof sources);
    text_append(recipe.options, sizeof recipe.options,
                " -DX_REAL=%s -DX_PARTS=%d -DX_IS_DENSE=%d -DWIDTH=%d -DGROUP_ITEMS=%d "
                "-DHAS_HUBS=%d -DMOST_HUBS=%d",
                names[dtype_real(key->x_dtype)], dtype_is_complex(key->x_dtype) ? 2 : 1,
                key->x_is_dense, key->width, has_hubs ? HUB_ITEMS : key->group_items, has_hubs,
                (int)most_hubs(key->dtype));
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

const struct spmv_kernels *spmv_kernel_find(struct stay *stay, const struct spmv_brief *brief)
{
    struct kernel_key key = key_of(stay->device, brief);

    return shelf_take(stay, &key, sizeof key);
}

static bool make_plain(struct device *device, const struct kernel_key *key,
                       const struct spmv_brief *brief, cl_kernel *kernel, struct error *error)
{
    struct recipe recipe = recipe_of(device, key, false);
    struct program *program = program_get(device, &recipe, error);
    struct product_arguments idle = scalars_of(brief);
    struct argument arguments[] = {PRODUCT_ARGUMENTS(idle)};

    return program && (*kernel = program_kernel(program, "spmv", error)) &&
           walk_warm(device, *kernel, (size_t)key->group_items, arguments, COUNT_OF(arguments),
                     error);
}

static bool make_with_hubs(struct device *device, const struct kernel_key *key,
                           cl_kernel kernels[HUB_STEPS], struct error *error)
{
    static const char *const names[HUB_STEPS] = {"gather_hubs", "multiply_units",
                                                 "finish_long_rows"};
    struct recipe recipe = recipe_of(device, key, true);
    struct program *program = program_get(device, &recipe, error);

    for (int step = 0; program && step < HUB_STEPS; step++)
        if (!(kernels[step] = program_kernel(program, names[step], error)))
            return false;
    return program;
}

bool spmv_kernel_make(struct stay *stay, const struct spmv_brief *brief, struct error *error)
{
    struct kernel_key key = key_of(stay->device, brief);
    struct spmv_kernels made = {0};

    if (spmv_kernel_find(stay, brief))
        return true;
    if (!make_plain(stay->device, &key, brief, &made.plain, error))
        return false;
    if (key.has_hubs && !make_with_hubs(stay->device, &key, made.with_hubs, error)) {
        stay->device->refuses_hubs = true;
        return spmv_kernel_make(stay, brief, error);
    }

    struct spmv_kernels *kept = malloc(sizeof *kept);
    if (!kept)
        return error_no_memory(error);
    *kept = made;
    return shelf_put(stay, &key, sizeof key, &(struct goods){.data = kept, .free = free}, error);
}

static struct matrix matrix_or_vector(struct view view)
{
    if (view.rank == 1) {
        view.shape[view.rank] = 1;
        view.strides[view.rank++] = 0;
    }
    return matrix_from(&view, false);
}

static bool launch_with_hubs(struct launch *launch, const struct spmv_kernels *kernels,
                             const struct sparse_matrix *matrix, const struct argument *arguments,
                             size_t count, struct error *error)
{
    const size_t groups[HUB_STEPS] = {
        [HUB_GATHER] = CEIL_DIV(matrix->header.hub_count, HUB_ITEMS),
        [HUB_MULTIPLY] = launch->device->info.compute_units,
        [HUB_FINISH] = CEIL_DIV(matrix->header.long_rows, HUB_ITEMS / TEAM_HEIGHT),
    };

    for (int step = 0; step < HUB_STEPS; step++) {
        struct grid grid = {{groups[step]}, {HUB_ITEMS}};

        launch->is_followed = step + 1 < HUB_STEPS && groups[step + 1] > 0;
        if (!walk_launch_grid(launch, kernels->with_hubs[step], matrix, &grid, arguments, count,
                              error))
            return false;
    }
    return true;
}

bool spmv_kernel_launch(struct launch *launch, const struct spmv_kernels *kernels,
                        const struct spmv_brief *brief, const struct sparse_matrix *matrix,
                        struct error *error)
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
        if (!(matrix->header.hub_count > 0
                  ? launch_with_hubs(launch, kernels, matrix, arguments, COUNT_OF(arguments), error)
                  : walk_launch(launch, kernels->plain, matrix, arguments, COUNT_OF(arguments),
                                error)))
            return false;
    }
    return true;
}
