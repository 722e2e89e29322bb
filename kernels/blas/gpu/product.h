/* A GEMM task as the GPU kernels take it. */
#pragma once

#include "kernels/blas/element.h"

/* c = alpha * a * transposed b + beta * c: the columns of both a and b run along k. */
struct product {
    cl_mem a_memory, b_memory, c_memory;
    struct matrix a, b, c;
    struct element alpha, beta;
};

/* The first arguments of every `multiply` kernel. */
#define PRODUCT_ARGS(product)                                                             \
    ARG((product).a_memory), ARG((product).a), ARG((product).b_memory), ARG((product).b), \
        ARG((product).c_memory), ARG((product).c), ELEMENT_ARG((product).alpha),          \
        ELEMENT_ARG((product).beta)
