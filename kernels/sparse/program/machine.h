/* A compiled sparse program on a device, between its errands. */
#pragma once

#include "kernels/sparse/matrix.h"
#include "proto/ops/sparse_plan.h"

struct loaded_kernel {
    cl_kernel handle;
    size_t group_items;
    struct sparse_matrix matrix; /* a walk's, with partial sums of its own if it takes steps */
    int64_t elements;
    int64_t slices, launches;
};

struct machine {
    struct hsp_tables tables; /* its own copy */
    cl_mem buffers[HSP_BUFFERS];
    const struct sparse_matrix **matrices; /* NULL where this device has no use for one */
    struct loaded_kernel *kernels;
    cl_mem partials, frames;

    int pass; /* whose launch comes next */
    int64_t launch;
    int reach; /* how many launches to enqueue before looking */
    struct hsp_report report;
};

/* Aside: makes the matrices and buffers, and builds and warms the kernels. */
bool machine_load(struct machine *machine, struct engine_call *call, const struct hsp_plan *plan,
                  size_t size, struct error *error);

/* The handle is NULL if there is nothing to hold. */
const cl_mem *machine_memory(const struct machine *machine, const struct hsp_memory *memory);

bool machine_warm(struct machine *machine, struct device *device, int kernel, struct error *error);

/* In line, each for about the errand's time. They leave the report up to date. */
bool machine_run(struct machine *machine, struct engine_call *call, int shared_pass,
                 struct error *error);
bool machine_share(struct machine *machine, struct engine_call *call, int pass,
                   struct error *error);

const struct host_operand *machine_visit(const struct engine_call *call, int operand);
