/* Level 3 on every device that is not a CPU. */
#pragma once

#include "kernels/blas/gpu/tensor.h"
#include "kernels/blas/triangle.h"

bool gemm_gpu_prepare(struct device *device, const struct call *call, struct error *error);

/* Whether the matrices are so small that one launch should take them all. */
bool gemm_gpu_suits_batch(const struct launch *launch, const struct product *batch);

/* For a product or such a batch, whose m, n and k are all positive. */
bool gemm_gpu_enqueue(struct launch *launch, const struct product *product, struct error *error);

/* Whether tensor cores take the whole triangle at once. If so, `path` is for panels.h. */
bool gemm_gpu_takes_triangle(struct launch *launch, const struct triangle *triangle,
                             struct tensor_path *path);

/* The order of the leaves for such a triangle. It is halved while residues would speed that up. */
int64_t gemm_gpu_triangle_order(struct launch *launch, const struct triangle *triangle);
