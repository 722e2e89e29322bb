/* GEMM on every device that is not a CPU. The two halves of a launcher: see kernels/launch.h. */
#pragma once

#include "kernels/launch.h"

bool gemm_gpu_prepare(struct device *device, const struct call *call, struct error *error);

/* The tile's m, n and k must all be positive. */
bool gemm_gpu_enqueue(struct launch *launch, struct error *error);
