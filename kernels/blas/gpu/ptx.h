/*
 * Hopper's own instructions from OpenCL C.
 *
 * NVIDIA's driver compiles for the target sm_90, which lacks wgmma. So kernels write such
 * instructions as PTX comments that begin with "//sm_90a ". The driver's binary is PTX text, which
 * is rewritten and loaded again. None of this is documented: test a program before trusting it.
 */
#pragma once

#include <stddef.h>

/* A recipe's `rewrite`: retargets to sm_90a and takes the marks away. NULL for anything else. */
char *ptx_retarget(const char *binary, size_t size, size_t *new_size);
