/* A call's arguments in one form for every interface, and what they ask for. */
#pragma once

#include "client/blas/block.h"
#include "client/blas/routines.h"
#include "client/blas/verdict.h"

#include <complex.h>

#define LETTER_INVALID '?'

struct number {
    const void *address;
    bool is_real; /* even if the routine's type is complex */
};

/* Each has its reference name. Whatever the routine does not take is zero. */
struct blas_arguments {
    enum routine_id routine;
    enum hcd_dtype dtype;
    char order; /* R or C */
    char side, uplo, trans, transa, transb, diag;
    int64_t m, n, k, kl, ku;
    struct number alpha, beta, sb, cosine, sine;
    void *a, *b, *c, *x, *y, *param;
    int64_t lda, ldb, ldc, incx, incy;
    void *result; /* where CBLAS wants a complex dot product */
};

struct blocks {
    struct block items[ROUTINE_ARRAYS];
    int count;
};

static inline bool type_is_complex(enum hcd_dtype dtype)
{
    return dtype == HCD_COMPLEX64 || dtype == HCD_COMPLEX128;
}

static inline bool type_is_double(enum hcd_dtype dtype)
{
    return dtype == HCD_FLOAT64 || dtype == HCD_COMPLEX128;
}

/* From 0 to before ROUTINE_TYPES. */
static inline int type_index(enum hcd_dtype dtype)
{
    return 2 * type_is_complex(dtype) + type_is_double(dtype);
}

/* Numbers the pairs of a routine and a type, from 0 to before KIND_COUNT. */
#define KIND_COUNT (ROUTINE_COUNT * ROUTINE_TYPES)

static inline int arguments_kind(const struct blas_arguments *given)
{
    return (int)given->routine * ROUTINE_TYPES + type_index(given->dtype);
}

/* Describes the arrays. Gives VERDICT_OFFLOADED if a job can do the call, and otherwise why not. */
enum verdict arguments_describe(const struct blas_arguments *given, struct blocks *blocks);

/* A job with all but the arrays. `precision` may be NULL. */
struct hcd_job *arguments_job(const struct blas_arguments *given, const char *precision);
