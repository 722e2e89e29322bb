/* The portable GEMM kernel, in the largest shape that a device can run. It needs no scratch. */
#pragma once

#include "kernels/blas/gpu/product.h"

/* The build options of plain.cl. */
struct plain_shape {
    int group_rows, group_columns;
    int item_rows, item_columns;
    int depth;
};

void plain_shape_append(const struct plain_shape *shape, struct recipe *recipe);

bool portable_prepare(struct device *device, enum dtype dtype, struct error *error);
bool portable_enqueue(struct launch *launch, const struct product *product, struct error *error);
