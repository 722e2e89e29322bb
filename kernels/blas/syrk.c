#include "kernels/blas/syrk.h"

#include "kernels/blas/product.h"
#include "kernels/warm.h"

#define PATCH INT64_C(8)

extern const char warm_cl[], syrk_cl[];

static size_t mirror_items(const struct device *device)
{
    return MIN(PATCH * PATCH, device->info.max_work_group);
}

static cl_kernel get_mirror(struct device *device, enum dtype dtype, struct error *error)
{
    struct recipe recipe = element_recipe(dtype, warm_cl);

    recipe.sources[2] = syrk_cl;
    text_append(recipe.options, sizeof recipe.options, " -DPATCH=%d", (int)PATCH);

    struct program *program = program_get(device, &recipe, error);
    return program ? program_kernel(program, "mirror", error) : NULL;
}

bool syrk_prepare(struct device *device, const struct call *call, struct error *error)
{
    cl_kernel mirror = get_mirror(device, call->dtype, error);
    struct product empty = {0};
    struct argument arguments[] = {ARG(empty.c_memory), ARG(empty.c)};

    return mirror &&
           kernel_warm(device, mirror, mirror_items(device), arguments, COUNT_OF(arguments),
                       error) &&
           product_prepare(device, call, error);
}

static bool enqueue_mirror(struct launch *launch, cl_mem memory, struct matrix c,
                           struct error *error)
{
    cl_kernel mirror = get_mirror(launch->device, launch->call->dtype, error);
    struct argument arguments[] = {ARG(memory), ARG(c)};
    size_t items = mirror_items(launch->device);
    uint64_t side = ROUND_UP(c.rows, PATCH);
    struct grid grid = grid_folded(CEIL_DIV(side * side, items), items);

    return mirror && launch_kernel(launch, mirror, &grid, arguments, COUNT_OF(arguments), error);
}

/* c = alpha * left * right' + beta * c, for the operands with those numbers. */
static bool enqueue_term(struct launch *launch, int left, int right, struct scalar alpha,
                         struct scalar beta, struct error *error)
{
    const struct call *call = launch->call;
    struct product product = {
        .a_memory = launch->memory[left],
        .b_memory = launch->memory[right],
        .c_memory = launch->memory[call_output(call)],
        .a = matrix_of(call, left),
        .b = matrix_of(call, right),
        .c = matrix_of(call, call_output(call)),
        .alpha = element_from(call->dtype, alpha),
        .beta = element_from(call->dtype, beta),
        .count = 1,
    };

    product.b.conjugate = product.b.conjugate != product.c.is_hermitian;
    return product_enqueue(launch, &product, error);
}

bool syrk_enqueue(struct launch *launch, struct error *error)
{
    const struct call *call = launch->call;
    int output = call_output(call), second = output - 1;
    struct matrix c = matrix_of(call, output);
    struct scalar alpha = call->params.alpha;
    struct scalar mirrored_alpha = {alpha.re, c.is_hermitian ? -alpha.im : alpha.im};

    if (!enqueue_term(launch, GEMM_A, second, alpha, call->params.beta, error))
        return false;
    if (second != GEMM_A &&
        !enqueue_term(launch, second, GEMM_A, mirrored_alpha, (struct scalar){.re = 1}, error))
        return false;
    if (call->params.fills_both && !enqueue_mirror(launch, launch->memory[output], c, error))
        return false;
    return product_finish(launch, error);
}
