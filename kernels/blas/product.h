/*
 * A matrix product on the tuned GEMM, which is what every level 3 launcher is made of.
 *
 * A launcher enqueues any number of products of its call's type and precision, and then finishes.
 */
#pragma once

#include "kernels/blas/element.h"

/*
 * c = alpha * a * transposed b + beta * c: the columns of both a and b run along k. a may have a
 * side if the call is a symm, and c always. c shares no element with a or b.
 */
struct product {
    cl_mem a_memory, b_memory, c_memory;
    struct matrix a, b, c;
    struct element alpha, beta;
    cl_long count; /* the matrices of a batch; otherwise 1 */
    bool is_tile;  /* of a gemm job, whose tasks agree on a kernel and share packed panels */

    /*
     * If not 0, a is the first columns of a matrix that has this many. Products that follow each
     * other with the same such matrix must find the columns that they share unchanged.
     */
    int64_t a_reach;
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

/* A launcher's `prepare`. */
bool product_prepare(struct device *device, const struct call *call, struct error *error);

/*
 * Picks the direct, the CPU or the GPU kernels for a single product, and names launch->path. If a
 * later product may need more scratch memory than the first, call launch_reserve before.
 */
bool product_enqueue(struct launch *launch, const struct product *product, struct error *error);

/*
 * Whether products with a c of that size keep the device busy, and pack each column within
 * `a_reach` only once. Clear the scratch memory's note before the first.
 */
bool product_suits_strips(const struct launch *launch, int64_t rows, int64_t columns);

/* Ends the launcher's `enqueue`: completes the account of its path. */
bool product_finish(struct launch *launch, struct error *error);
