/* What each BLAS routine does with its arrays, whatever its type and interface. Constant data. */
#pragma once

#include <stdbool.h>

/* clang-format off */
enum routine_id {
    ROTG, ROTMG, ROT, ROTM, SWAP, SCAL, REAL_SCAL, COPY, AXPY,
    DOT, DOTU, DOTC, DSDOT, SDSDOT, NRM2, ASUM, IAMAX,
    GEMV, GBMV, SYMV, SBMV, SPMV, HEMV, HBMV, HPMV, TRMV, TBMV, TPMV, TRSV, TBSV, TPSV,
    GER, GERU, GERC, SYR, SPR, HER, HPR, SYR2, SPR2, HER2, HPR2,
    GEMM, SYMM, HEMM, SYRK, HERK, SYR2K, HER2K, TRMM, TRSM,
    ROUTINE_COUNT
};
/* clang-format on */

#define ROUTINE_ARRAYS 3
#define ROUTINE_TYPES 4 /* float32, float64, complex64 and complex128 */

/* Which elements an array has. All from LAYOUT_TRIANGLE on follow `uplo`. */
enum array_layout {
    LAYOUT_VECTOR,
    LAYOUT_MATRIX,
    LAYOUT_BAND,
    LAYOUT_TRIANGLE,
    LAYOUT_HALF_BAND,
    LAYOUT_PACKED
};

enum array_use {
    USE_READ,
    USE_UPDATE,
    USE_WRITE,
    USE_SCALED /* written, and read unless beta is 0 */
};

/* The option that, unless it is N, exchanges the two letters of a shape. */
enum array_flip { FLIP_NEVER, FLIP_TRANS, FLIP_TRANSA, FLIP_TRANSB };

struct role {
    const char *name; /* in a job; its first letter is the argument's name */
    enum array_layout layout;
    const char
        *shape; /* two of m, n, k and s, which is m or n by `side`. A vector has the first. */
    enum array_use use;
    enum array_flip flip;
};

struct routine {
    const char *op; /* NULL if it works on scalars only */
    int level;
    struct role roles[ROUTINE_ARRAYS];
    bool needs_positive_increment; /* otherwise it returns at once, or libraries differ */
    char complex_trans;            /* if set, complex types take only this and N */
};

extern const struct routine routines[ROUTINE_COUNT];
