/* Trying a program for tensor cores on a small problem whose exact result is known. */
#pragma once

#include "kernels/blas/gpu/tensor.h"

/*
 * Tries the path's solver if it has one, and otherwise its product. With `is_precise`, some inputs
 * have more than 11 bits. Uses a queue, memory and kernel objects of its own, so any thread may
 * call it at any time.
 */
bool self_test(const struct device *device, const struct tensor_path *path, bool is_precise,
               struct error *error);
