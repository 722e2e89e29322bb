#include "proto/ops/procedures.h"

static const struct procedure_argument arguments[] = {
    {"a", "a sparse matrix", ""},
    {"x", "the dense factor", ""},
    {"y", "the result, which may be left out if beta is 0", ""},
    {"alpha", "scales the product", NULL},
    {"beta", "scales y", NULL},
    {"trans", "N, T or C: use a as it is, transposed, or also conjugated", NULL},
    {0},
};

const struct procedure_spec spmv_spec = {"spmv", "y = alpha * a * x + beta * y for a sparse a",
                                         arguments};
const struct procedure_spec spmm_spec = {"spmm", "spmv with matrices for x and y", arguments};
