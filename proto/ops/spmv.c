#include "proto/ops/procedures.h"

static const struct procedure_argument arguments[] = {
    {"a", "a sparse matrix", ""},
    {"x", "the dense factor", ""},
    {"y", "the result, which may be left out if beta is 0", ""},
    {"alpha", "scales the product", NULL},
    {"beta", "scales y", NULL},
    {"trans", "N, T or C: use a as it is, transposed, or also conjugated", NULL},
    {"format", "auto, csr, ell or coo: how a lies on the device", NULL},
    {"partition", "auto, rows or nonzeros: what the work-groups get equal parts of", NULL},
    {"work_group", "the size of a work-group, which is rounded to one that suits the device", NULL},
    {0},
};

const struct procedure_spec spmv_spec = {"spmv", "y = alpha * a * x + beta * y for a sparse a",
                                         arguments};
const struct procedure_spec spmm_spec = {"spmm", "spmv with matrices for x and y", arguments};
