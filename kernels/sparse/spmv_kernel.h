/* The kernels of spmv and spmm. */
#pragma once

#include "kernels/sparse/matrix.h"
#include "proto/ops/spmv.h"

/* NULL unless spmv_kernel_make has built them. It never builds, so it is for errands in line. */
const struct spmv_kernels *spmv_kernel_find(struct stay *stay, const struct spmv_brief *brief);
bool spmv_kernel_make(struct stay *stay, const struct spmv_brief *brief, struct error *error);

/* Multiplies the errand's placed operands. */
bool spmv_kernel_launch(struct launch *launch, const struct spmv_kernels *kernels,
                        const struct spmv_brief *brief, const struct sparse_matrix *matrix,
                        struct error *error);
