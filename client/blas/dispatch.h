/*
 * The one decision: whether a call runs in the daemon or in the program's own BLAS.
 *
 * This is the only state that the library keeps for the process, which BLAS gives no handle for.
 * Everything here is for any thread, and leaves errno and the floating-point environment as it
 * found them.
 */
#pragma once

#include "client/blas/owner.h"
#include "client/blas/predict.h"

#include <stdatomic.h>

/* One exported name. Zeroed, it is not yet bound. */
struct entry {
    _Atomic uint64_t floor; /* a call of a smaller size goes straight to `local` */
    any_function *_Atomic local;
};

/* A call that was not below the floor. */
struct dispatch {
    struct blas_arguments given;
    const char *name; /* such as "dgemm" */
    uint64_t size;    /* about as many multiply-adds */

    double complex value; /* what an offloaded function returns; an index counts from 0 */

    /* The rest is private. */
    struct prediction prediction;
    double start;
    bool is_running_locally;
};

/* Finds the entry's local function, if that is yet to be done. */
void dispatch_bind(struct entry *entry, const char *symbol, const void *caller);

/* True if the daemon has done the call. Otherwise the caller runs the local function. */
bool dispatch_begin(struct dispatch *dispatch);

/* Follows either. */
void dispatch_end(struct dispatch *dispatch);
