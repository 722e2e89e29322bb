#include "kernels/blas/product.h"

#include "kernels/blas/gemm_cpu.h"
#include "kernels/blas/gemm_direct.h"
#include "kernels/blas/gemm_gpu.h"
#include "kernels/warm.h"

/* Up to these sizes, packing and a second launch cost more than they save. */
#define CPU_DIRECT_PRODUCTS (20 * 20 * 20)
#define CPU_DIRECT_OUTPUTS 4
#define GPU_DIRECT_PRODUCTS (128 * 128 * 128)
#define GPU_DIRECT_DEPTH 128

/* A slow DSP's tiles would leave a block all but empty. Both kernels sum in the same order. */
#define DSP_DIRECT_OUTPUTS (32 * 32)

struct product product_of(const struct launch *launch)
{
    const struct call *call = launch->call;

    return (struct product){
        .a_memory = launch->memory[GEMM_A],
        .b_memory = launch->memory[GEMM_B],
        .c_memory = launch->memory[GEMM_C],
        .a = matrix_of(call, GEMM_A),
        .b = matrix_transposed(matrix_of(call, GEMM_B)),
        .c = matrix_of(call, GEMM_C),
        .alpha = element_from(call->dtype, call->params.alpha),
        .beta = element_from(call->dtype, call->params.beta),
        .count = 1,
        .is_tile = call_family(call) == FAMILY_GEMM,
    };
}

double product_size(const struct product *product)
{
    return (double)product->c.rows * (double)product->c.columns * (double)product->a.columns;
}

struct outline product_outline(const struct launch *launch, const struct product *product)
{
    enum family family = call_family(launch->call);
    const int64_t *extents = launch->call->extents;
    struct outline outline = {product->c.rows, product->c.columns, product->count};

    if (family == FAMILY_TRMM || family == FAMILY_TRSM) {
        outline.rows = MAX(outline.rows, triangle_job_lines(launch));
    } else if (family != FAMILY_SYRK) {
        outline.rows = MAX(outline.rows, extents[GEMM_M]);
        outline.columns = MAX(outline.columns, extents[GEMM_N]);
    }
    if (family == FAMILY_BATCH)
        outline.count = MAX(outline.count, extents[GEMM_BATCH]);
    return outline;
}

/* A tile looks at its whole job. */
static bool is_direct(const struct launch *launch, const struct product *product)
{
    const int64_t own[LIMIT_AXES] = {product->c.rows, product->c.columns, product->a.columns};
    const int64_t *extents = product->is_tile ? launch->call->extents : own;
    double outputs = (double)extents[GEMM_M] * (double)extents[GEMM_N];
    double own_outputs = (double)own[GEMM_M] * (double)own[GEMM_N];
    double depth = (double)extents[GEMM_K];

    if (product->a.columns == 0)
        return true;
    if (device_is_cpu(launch->device))
        return outputs * depth <= CPU_DIRECT_PRODUCTS || outputs <= CPU_DIRECT_OUTPUTS;
    if (launch->device->info.class == CLASS_DSP && own_outputs < outputs &&
        own_outputs <= DSP_DIRECT_OUTPUTS)
        return true;
    return outputs * depth <= GPU_DIRECT_PRODUCTS && depth <= GPU_DIRECT_DEPTH;
}

bool product_prepare(struct device *device, const struct call *call, struct error *error)
{
    if (!gemm_direct_prepare(device, call, error))
        return false;
    if (device_is_cpu(device))
        return gemm_cpu_prepare(device, call, error);
    return gemm_gpu_prepare(device, call, error);
}

bool product_enqueue(struct launch *launch, const struct product *product, struct error *error)
{
    if (is_direct(launch, product))
        return gemm_direct_enqueue(launch, product, error);
    if (device_is_cpu(launch->device))
        return gemm_cpu_enqueue(launch, product, error);
    return gemm_gpu_enqueue(launch, product, error);
}

bool product_finish(struct launch *launch, struct error *error)
{
    if (!launch->path)
        launch->path = "ieee";
    return fallbacks_read(launch, error);
}
