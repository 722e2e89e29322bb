/* Trying a micro-kernel on a small product whose exact result is known. */
#pragma once

#include "kernels/blas/gpu/panels.h"

/*
 * For real types; the inputs are never narrow. With `is_precise`, some inputs have more bits than
 * TF32 keeps. Uses a queue, memory and kernel objects of its own, so any thread may call it at any
 * time.
 */
bool self_test(const struct device *device, const struct micro_kernel *kernel, enum dtype dtype,
               bool is_precise, struct error *error);
