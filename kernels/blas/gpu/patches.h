/* GEMM without packing. patches.cl is the device's side. */
#pragma once

#include "kernels/blas/gpu/micro_kernel.h"

/* Adds the build options of patch.cl. */
void patches_append(struct recipe *recipe);

/* Whether the kernel takes that product. */
bool patches_fit(const struct launch *launch, const struct micro_kernel *kernel,
                 const struct product *product);

/* Takes a whole batch too. */
bool patches_enqueue(struct launch *launch, const struct micro_kernel *kernel,
                     const struct product *product, struct error *error);
