/* Trying a program for tensor cores on a small problem whose exact result is known. */
#pragma once

#include "kernels/blas/gpu/tensor.h"

enum exercise { EXERCISE_PRODUCT, EXERCISE_SOLVE };

enum verdict {
    VERDICT_RIGHT,
    VERDICT_WRONG,
    VERDICT_OPEN, /* it could not run, as when memory is short */
};

/*
 * With `is_precise`, some inputs have more than 11 bits. Uses a queue, memory and kernel objects of
 * its own, so any thread may call it at any time.
 */
enum verdict self_test(const struct device *device, const struct tensor_path *path,
                       enum exercise exercise, bool is_precise, struct error *error);
