/* The host's side of <hcd/memory.cl>: the arguments that HCD_SHARED stands for, and its faults. */
#pragma once

#include "kernels/engine.h"
#include "proto/ops/kernel.h"

#define MMU_ARRAYS 8
#define MMU_ARGUMENTS (4 + MMU_ARRAYS)

/* How many of the kernel's arrays came with their addresses. */
size_t mmu_array_count(const struct kernel_brief *brief);

/* Sets the first arguments. `memory` has each operand's. Returns the record of faults. */
cl_mem mmu_bind(struct engine_call *call, cl_kernel kernel, const cl_mem *memory,
                struct error *error);

/* Fails, naming the address, if the kernel went astray. */
bool mmu_check(struct engine_call *call, cl_mem record, struct error *error);
