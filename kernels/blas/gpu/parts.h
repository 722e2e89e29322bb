/*
 * A product whose c has too few blocks to fill the device is cut along k. Each part leaves its sums
 * in the scratch memory, and another launch adds them in a fixed order.
 */
#pragma once

#include "kernels/blas/gpu/micro_kernel.h"

/* As in parts.cl. */
struct cut {
    cl_uint parts;
    cl_uint part_steps, steps;
};

/* How a kernel goes through a product. */
struct gait {
    int block_rows, block_columns, step_depth;
    int blocks_at_once; /* on a compute unit */
    int block_steps;    /* what beginning and ending a block costs */
};

/* Depends on the whole job, and not on how its m and n were cut. No part is empty. */
struct cut cut_choose(const struct launch *launch, const struct product *product, struct gait gait);

struct cut cut_none(const struct product *product, struct gait gait);

int64_t gait_blocks(struct gait gait, int64_t rows, int64_t columns);

/* The scratch memory for the parts' sums. */
uint64_t cut_bytes(struct cut cut, const struct product *product);

/* The product that leaves the parts' sums from that byte on. With one part, the product itself. */
struct product cut_product(const struct launch *launch, struct cut cut,
                           const struct product *product, uint64_t first_byte);

/* Completes `product`, after `sums`, which is its cut_product. */
bool cut_enqueue_sum(struct launch *launch, const struct micro_kernel *kernel, struct cut cut,
                     const struct product *sums, const struct product *product,
                     struct error *error);
