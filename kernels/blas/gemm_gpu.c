/* Chooses between the tensor cores and the portable kernel, which takes whatever they do not. */
#include "kernels/blas/gemm_gpu.h"

#include "kernels/blas/gpu/portable.h"
#include "kernels/blas/gpu/tensor.h"

/*
 * A split's error is some 40 roundings at any k, while the promised bound allows k + 2. And at
 * less than this depth, packing costs about as much as the tensor cores save.
 */
#define TENSOR_MIN_DEPTH 128

bool gemm_gpu_prepare(struct device *device, const struct call *call, struct error *error)
{
    const struct tensor_path *path = tensor_path_find(device, call);

    if (path)
        tensor_path_prepare(path, device);
    return portable_prepare(device, call, error);
}

bool gemm_gpu_enqueue(struct launch *launch, const struct product *product, struct error *error)
{
    const struct tensor_path *path = tensor_path_find(launch->device, launch->call);
    struct micro_kernel kernel;
    struct error rejection;

    if (path && product->a.columns >= TENSOR_MIN_DEPTH &&
        panels_fit(launch, &path->packing, product) &&
        tensor_path_get(path, launch->device, &kernel, &rejection)) {
        launch->path = path->name;
        return panels_enqueue(launch, &kernel, product, error);
    }
    return portable_enqueue(launch, product, error);
}
