#include "kernels/blas/gemm_direct.h"

#include "kernels/blas/element.h"
#include "kernels/warm.h"

#define GROUP_ITEMS 64
#define ARGUMENT_COUNT 8

extern const char warm_cl[], gemm_direct_cl[];

struct product {
    cl_mem a_memory, b_memory, c_memory;
    struct matrix a, b, c;
    struct element alpha, beta;
};

struct arguments {
    struct argument list[ARGUMENT_COUNT];
};

static struct arguments arguments_of(const struct product *product)
{
    return (struct arguments){{
        ARG(product->a_memory),
        ARG(product->a),
        ARG(product->b_memory),
        ARG(product->b),
        ARG(product->c_memory),
        ARG(product->c),
        ELEMENT_ARG(product->alpha),
        ELEMENT_ARG(product->beta),
    }};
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
    struct element zero = element_from(call->dtype, (struct scalar){0});
    struct product empty = {.alpha = zero, .beta = zero};

    return kernel && kernel_warm(device, kernel, group_items(device), arguments_of(&empty).list,
                                 ARGUMENT_COUNT, error);
}

bool gemm_direct_enqueue(struct launch *launch, struct error *error)
{
    const struct call *call = launch->call;
    cl_kernel kernel = get_kernel(launch->device, call->dtype, error);
    struct product product = {
        .a_memory = launch->memory[GEMM_A],
        .b_memory = launch->memory[GEMM_B],
        .c_memory = launch->memory[GEMM_C],
        .a = matrix_from(&call->operands[GEMM_A].view, call->params.transa == TRANS_C),
        .b = matrix_from(&call->operands[GEMM_B].view, call->params.transb == TRANS_C),
        .c = matrix_from(&call->operands[GEMM_C].view, false),
        .alpha = element_from(call->dtype, call->params.alpha),
        .beta = element_from(call->dtype, call->params.beta),
    };
    size_t items = group_items(launch->device);
    struct grid grid = grid_folded(CEIL_DIV(product.c.rows * product.c.columns, items), items);

    /* An empty sum stays zero even if alpha is not finite. */
    if (product.a.columns == 0)
        product.alpha = element_from(call->dtype, (struct scalar){0});
    return kernel &&
           launch_kernel(launch, kernel, &grid, arguments_of(&product).list, ARGUMENT_COUNT, error);
}
