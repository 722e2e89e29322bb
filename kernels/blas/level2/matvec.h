/* Products of a matrix and a vector, for the launchers that are built on them. */
#pragma once

#include "kernels/blas/level2/sweep.h"

/* The kernels of matvec_multiply. */
#define MATVEC_KERNELS                                                                             \
    (1U << SWEEP_ALONG | 1U << SWEEP_ACROSS | 1U << SWEEP_DENSE_ALONG | 1U << SWEEP_DENSE_ACROSS | \
     1U << SWEEP_DIRECTLY | 1U << SWEEP_FINISH)

/* For a call of (a, x) or (a, x, y), with scratch memory. A structured diagonal is set apart. */
bool matvec_sweeper(struct launch *launch, struct sweeper *sweeper, struct error *error);

/* y = alpha * a * x + beta * y over the window, summed as if it had `outputs` outputs. */
bool matvec_multiply(struct sweeper sweeper, int64_t outputs, struct error *error);
