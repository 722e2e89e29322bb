/*
 * GEMM on CPUs: panels of a and b are packed into scratch memory, then multiplied by one
 * micro-kernel. gemm_cpu.cl describes the layout.
 *
 * An element's products are summed in order within runs of a fixed length, and the runs are added
 * to c in order. Neither the tile's m and n nor the amount of scratch memory changes a result.
 */
#pragma once

#include "kernels/launch.h"

bool gemm_cpu_prepare(struct device *device, const struct call *call, struct error *error);

/* For k > 0. */
bool gemm_cpu_enqueue(struct launch *launch, struct error *error);
