#include "kernels/blas/gemm.h"

#include "kernels/blas/gemm_cpu.h"
#include "kernels/blas/gemm_direct.h"
#include "kernels/blas/gemm_gpu.h"
#include "kernels/warm.h"

/* Up to these sizes, packing and a second launch cost more than they save. */
#define CPU_DIRECT_PRODUCTS (20 * 20 * 20)
#define CPU_DIRECT_OUTPUTS 4
#define GPU_DIRECT_PRODUCTS (128 * 128 * 128)
#define GPU_DIRECT_DEPTH 128

/* Looks at the whole job, so that all of its tasks agree. */
static bool is_direct(const struct device *device, const struct call *call)
{
    double outputs = (double)call->extents[GEMM_M] * (double)call->extents[GEMM_N];
    double depth = (double)call->extents[GEMM_K];

    if (call->operands[GEMM_A].view.shape[1] == 0)
        return true;
    if (device_is_cpu(device))
        return outputs * depth <= CPU_DIRECT_PRODUCTS || outputs <= CPU_DIRECT_OUTPUTS;
    return outputs * depth <= GPU_DIRECT_PRODUCTS && depth <= GPU_DIRECT_DEPTH;
}

bool gemm_prepare(struct device *device, const struct call *call, struct error *error)
{
    if (!gemm_direct_prepare(device, call, error))
        return false;
    if (device_is_cpu(device))
        return gemm_cpu_prepare(device, call, error);
    return gemm_gpu_prepare(device, call, error);
}

bool gemm_enqueue(struct launch *launch, struct error *error)
{
    launch->path = "ieee";
    if (is_direct(launch->device, launch->call))
        return gemm_direct_enqueue(launch, error);
    if (device_is_cpu(launch->device))
        return gemm_cpu_enqueue(launch, error);
    return gemm_gpu_enqueue(launch, error);
}
