/*
 * The launcher of trmm and trsm.
 *
 * The triangle is halved again and again. Each block off the diagonal is a product, and each leaf
 * on it goes to a kernel that works in place, by substitution. So no structural zero is ever
 * multiplied, and nothing is inverted but single elements of the diagonal.
 *
 * Where tensor cores take packed panels, they take the leaves, which are then thousands long, with
 * the same two properties.
 */
#pragma once

#include "kernels/blas/element.h"

/* Each row of x becomes alpha * t * row, or alpha * inverse(t) * row. So x is b transposed. */
struct triangle {
    cl_mem t_memory, x_memory;
    struct matrix t, x; /* for a leaf's kernel, t is lower triangular */
    struct element alpha;
    cl_int is_unit, solves;
};

#define TRIANGLE_ARGS(triangle)                                                               \
    ARG((triangle).t_memory), ARG((triangle).t), ARG((triangle).x_memory), ARG((triangle).x), \
        ELEMENT_ARG((triangle).alpha), ARG((triangle).is_unit), ARG((triangle).solves)

/* The rows of x before the job was cut to its time. Only these may decide the order of a sum. */
static inline int64_t triangle_job_lines(const struct launch *launch)
{
    return launch->call->extents[GEMM_N];
}

/* A kind of device's kernel for leaves. */
struct leaf_kernel {
    bool (*prepare)(struct device *device, const struct call *call, struct error *error);

    /* The largest order that it takes in this launch, or 0 with an error. */
    int64_t (*order)(const struct launch *launch, struct error *error);

    bool (*enqueue)(struct launch *launch, const struct triangle *leaf, struct error *error);
};

extern const struct leaf_kernel triangle_cpu, triangle_gpu;

bool triangle_prepare(struct device *device, const struct call *call, struct error *error);
bool triangle_enqueue(struct launch *launch, struct error *error);
