/* 16-bit GEMM on Hopper, which reads its operands where they lie. gemm_half.cl is the device's
 * side. */
#pragma once

#include "kernels/blas/gpu/micro_kernel.h"

/* Adds the build options of gemm_half.cl. */
void boxes_append(struct recipe *recipe);

/* Whether the scratch memory holds copies of the operands that the copy engine cannot read. */
bool boxes_fit(const struct launch *launch, const struct micro_kernel *kernel,
               const struct product *product);

bool boxes_enqueue(struct launch *launch, const struct micro_kernel *kernel,
                   const struct product *product, struct error *error);
