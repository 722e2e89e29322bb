/*
 * A matrix product on the tuned GEMM, which is what every level 3 launcher is made of.
 *
 * A launcher enqueues any number of products of its call's type and precision, and then finishes.
 */
#pragma once

#include "kernels/blas/element.h"

/*
 * c = alpha * a * transposed b + beta * c: the columns of both a and b run along k. a may have a
 * side if the call is a symm, and c if it is a syrk. c shares no element with a or b.
 */
struct product {
    cl_mem a_memory, b_memory, c_memory;
    struct matrix a, b, c;
    struct element alpha, beta;
    cl_long count; /* the matrices of a batch; otherwise 1 */
    bool is_tile;  /* of a gemm job, whose tasks agree on a kernel and share packed panels */
};

/* The first arguments of the kernels that take a product. */
#define PRODUCT_ARGS(product)                                                             \
    ARG((product).a_memory), ARG((product).a), ARG((product).b_memory), ARG((product).b), \
        ARG((product).c_memory), ARG((product).c), ELEMENT_ARG((product).alpha),          \
        ELEMENT_ARG((product).beta)

/* For a call whose operands are gemm's. */
struct product product_of(const struct launch *launch);

/* m * n * k, for one matrix. */
double product_size(const struct product *product);

/* The size of c, and of the batch, before the job was cut. Only this may decide a sum's order. */
struct outline {
    int64_t rows, columns, count;
};

struct outline product_outline(const struct launch *launch, const struct product *product);

/* A launcher's `prepare`. */
bool product_prepare(struct device *device, const struct call *call, struct error *error);

/*
 * Picks the direct, the CPU or the GPU kernels for a single product, and names launch->path. If a
 * later product may need more scratch memory than the first, call launch_reserve before.
 */
bool product_enqueue(struct launch *launch, const struct product *product, struct error *error);

/* Ends the launcher's `enqueue`: completes the account of its path. */
bool product_finish(struct launch *launch, struct error *error);
