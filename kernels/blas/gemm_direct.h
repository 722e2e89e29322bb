/* GEMM in one launch, without packing or scratch memory: for tiny jobs and for k = 0. */
#pragma once

#include "kernels/launch.h"

bool gemm_direct_prepare(struct device *device, const struct call *call, struct error *error);
bool gemm_direct_enqueue(struct launch *launch, struct error *error);
