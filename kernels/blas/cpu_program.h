/* The program that runs level 3 on a CPU: its tile sizes, its launches, and its left factors. */
#pragma once

#include "kernels/blas/element.h"

/* Drivers hand work-groups out in batches; with this many for each core, none goes without. */
#define GROUPS_PER_SHARE 4

/* The products summed in registers before c is updated. */
#define RUN 512

/* What is fixed for a device and a type. Sizes count elements. */
struct cpu_sizes {
    int64_t tile_rows, tile_columns;
    int64_t block_tiles; /* the slivers, each a run deep, that stay in the L2 cache */
    int64_t square;      /* what is packed is padded to multiples of this */
    int64_t element_bytes;
    cl_int shares;
};

struct cpu_sizes cpu_sizes_for(const struct device *device, const struct call *call);

/* Builds the program, and warms gemm_pack and the kernel of that name. */
bool cpu_program_prepare(struct device *device, const struct call *call, const char *name,
                         const struct argument *arguments, size_t count, struct error *error);

/* Runs the kernel of that name in shares * GROUPS_PER_SHARE work-groups. */
bool cpu_program_launch(struct launch *launch, const char *name, cl_int shares,
                        const struct argument *arguments, size_t count, struct error *error);

/* The device's `struct crew` of gemm_cpu.cl. Only for the launching thread. */
cl_mem cpu_crew(struct device *device, struct error *error);

/* The elements that a copy of the left factor takes; 0 if it can be read where it lies. */
int64_t cpu_left_elements(const struct cpu_sizes *sizes, struct matrix left);

/* Where that copy lies, if it begins at element `place`. It has no rows if none is needed. */
struct matrix cpu_left_copy(const struct cpu_sizes *sizes, struct matrix left, int64_t place);

/* Makes that copy in the scratch memory if it is needed, and has both pointers describe it. */
bool cpu_left_pack(struct launch *launch, cl_mem scratch, int64_t place, cl_mem *memory,
                   struct matrix *left, struct error *error);
