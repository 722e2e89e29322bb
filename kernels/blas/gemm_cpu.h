/*
 * GEMM on CPUs: one micro-kernel, between rows of one factor and packed slivers of the other.
 * gemm_cpu.cl describes the layout.
 *
 * An element's products are summed in order within runs of a fixed length, and the runs are added
 * to c in order. Neither the tile's m and n nor the amount of scratch memory changes a result.
 */
#pragma once

#include "kernels/blas/product.h"

bool gemm_cpu_prepare(struct device *device, const struct call *call, struct error *error);

/* For a single product with k > 0. */
bool gemm_cpu_enqueue(struct launch *launch, const struct product *product, struct error *error);

/* Whether the cores should each take whole matrices of the batch, and have the scratch to. */
bool gemm_cpu_suits_batch(const struct launch *launch, const struct product *batch);
bool gemm_cpu_enqueue_batch(struct launch *launch, const struct product *batch,
                            struct error *error);
