/*
 * GEMM on CPUs: panels of a and b are packed into scratch memory, then multiplied by one
 * micro-kernel. gemm_cpu.cl describes the layout.
 *
 * An element's products are summed in order within runs of a fixed length, and the runs are added
 * to c in order. Neither the tile's m and n nor the amount of scratch memory changes a result.
 */
#pragma once

#include "kernels/blas/product.h"

/* Drivers hand work-groups out in batches; with this many for each core, none goes without. */
#define GROUPS_PER_SHARE 4

/* Packed slivers begin on a cache line. */
#define LINE_BYTES INT64_C(64)

/* What is fixed for a device and a type. Sizes count elements. */
struct cpu_program {
    struct program *program; /* has the kernels of triangle_cpu.cl too */
    int64_t tile_rows, tile_columns;
    int64_t element_bytes;
    cl_int shares;
};

bool cpu_program_get(struct device *device, enum dtype dtype, struct cpu_program *cpu,
                     struct error *error);

/* Runs the kernel of that name in shares * GROUPS_PER_SHARE work-groups. */
bool cpu_program_launch(struct launch *launch, const struct cpu_program *cpu, const char *name,
                        const struct argument *arguments, size_t count, struct error *error);
bool cpu_program_warm(struct device *device, const struct cpu_program *cpu, const char *name,
                      const struct argument *arguments, size_t count, struct error *error);

/* Packs the matrix as a left panel at the start of the scratch memory. */
bool cpu_program_pack(struct launch *launch, const struct cpu_program *cpu, cl_mem scratch,
                      cl_mem memory, struct matrix matrix, struct error *error);

bool gemm_cpu_prepare(struct device *device, const struct call *call, struct error *error);

/* For a single product with k > 0. */
bool gemm_cpu_enqueue(struct launch *launch, const struct product *product, struct error *error);

/* Whether the cores should each take whole matrices of the batch, and have the scratch to. */
bool gemm_cpu_suits_batch(const struct launch *launch, const struct product *batch);
bool gemm_cpu_enqueue_batch(struct launch *launch, const struct product *batch,
                            struct error *error);
