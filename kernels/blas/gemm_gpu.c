/* Chooses between the tensor cores and the portable kernel, which takes whatever they do not. */
#include "kernels/blas/gemm_gpu.h"

#include "kernels/blas/gpu/portable.h"
#include "kernels/blas/gpu/tensor.h"

/*
 * A split's error is some 40 roundings at any k, while the promised bound allows k + 2. And at
 * less than this depth, packing costs about as much as the tensor cores save.
 */
#define TENSOR_MIN_DEPTH 128

static struct product product_of(const struct launch *launch)
{
    const struct call *call = launch->call;
    const struct params *params = &call->params;

    return (struct product){
        .a_memory = launch->memory[GEMM_A],
        .b_memory = launch->memory[GEMM_B],
        .c_memory = launch->memory[GEMM_C],
        .a = matrix_from(&call->operands[GEMM_A].view, params->transa == TRANS_C),
        .b =
            matrix_transposed(matrix_from(&call->operands[GEMM_B].view, params->transb == TRANS_C)),
        .c = matrix_from(&call->operands[GEMM_C].view, false),
        .alpha = element_from(call->dtype, params->alpha),
        .beta = element_from(call->dtype, params->beta),
    };
}

bool gemm_gpu_prepare(struct device *device, const struct call *call, struct error *error)
{
    const struct tensor_path *path = tensor_path_find(device, call);

    if (path)
        tensor_path_prepare(path, device);
    return portable_prepare(device, call->dtype, error);
}

bool gemm_gpu_enqueue(struct launch *launch, struct error *error)
{
    const struct tensor_path *path = tensor_path_find(launch->device, launch->call);
    struct product product = product_of(launch);
    struct micro_kernel kernel;
    struct error rejection;

    if (path && product.a.columns >= TENSOR_MIN_DEPTH &&
        panels_fit(launch, &path->packing, &product) &&
        tensor_path_get(path, launch->device, &kernel, &rejection)) {
        launch->path = path->name;
        launch->fallback_path = "ieee";
        return panels_enqueue(launch, &kernel, &product, error);
    }
    launch->path = "ieee";
    return portable_enqueue(launch, &product, error);
}
