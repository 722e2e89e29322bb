/*
 * The BLAS calls that peers make, as tests/bench/blas.py defines them.
 *
 * a, b and c are row-major squares of order n, which level 1 takes as vectors. gemv uses the first
 * rows of b and c, a scalar result goes to c's first element, and triangles are the lower ones. A
 * peer's result is that of one call that finds a copy of b in c.
 */
#pragma once

#include "tests/bench/programs/contender.h"

#include <string.h>

enum routine { AXPY, DOT, NRM2, GEMV_N, GEMV_T, GEMM, SYRK, SYMM, TRMM, TRSM, ROUTINE_COUNT };

#define AXPY_ALPHA 0.5F

static inline enum routine parse_routine(const char *name)
{
    static const char *const names[ROUTINE_COUNT] = {"axpy", "dot",  "nrm2", "gemv N", "gemv T",
                                                     "gemm", "syrk", "symm", "trmm",   "trsm"};

    for (enum routine routine = 0; routine < ROUTINE_COUNT; routine++)
        if (strcmp(name, names[routine]) == 0)
            return routine;
    fail("there is no such routine");
}

/* The elements of c that hold the result, from the first. */
static inline size_t routine_outputs(enum routine routine, size_t n)
{
    if (routine == DOT || routine == NRM2)
        return 1;
    return routine == GEMV_N || routine == GEMV_T ? n : n * n;
}
