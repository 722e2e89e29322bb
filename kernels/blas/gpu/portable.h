/* The portable GEMM kernel, in the largest shape that a device can run. It needs no scratch. */
#pragma once

#include "kernels/blas/product.h"

/* The build options of plain.cl. */
struct plain_shape {
    int group_rows, group_columns;
    int item_rows, item_columns;
    int depth;
};

void plain_shape_append(const struct plain_shape *shape, bool has_sides, struct recipe *recipe);

bool portable_prepare(struct device *device, const struct call *call, struct error *error);

/* Takes a whole batch too, in blocks that suit the size of its matrices. */
bool portable_enqueue(struct launch *launch, const struct product *product, struct error *error);
