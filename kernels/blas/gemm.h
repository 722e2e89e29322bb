/* The launcher of gemm: picks the direct, the CPU or the GPU kernels. */
#pragma once

#include "kernels/launch.h"

bool gemm_prepare(struct device *device, const struct call *call, struct error *error);
bool gemm_enqueue(struct launch *launch, struct error *error);
