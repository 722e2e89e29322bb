/* GEMM on every device that is not a CPU. */
#pragma once

#include "kernels/blas/product.h"

bool gemm_gpu_prepare(struct device *device, const struct call *call, struct error *error);

/* For a single product, whose m, n and k are all positive. */
bool gemm_gpu_enqueue(struct launch *launch, const struct product *product, struct error *error);
