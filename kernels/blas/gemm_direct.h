/* GEMM in one launch, without packing or scratch memory: for tiny jobs and for k = 0. */
#pragma once

#include "kernels/blas/product.h"

bool gemm_direct_prepare(struct device *device, const struct call *call, struct error *error);

/* Takes a whole batch too. */
bool gemm_direct_enqueue(struct launch *launch, const struct product *product, struct error *error);
