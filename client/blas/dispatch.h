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

/* One exported name, as some callers see it. It lasts, unchanged, as long as the program. */
struct entry {
    struct owner owner;
    uint64_t floor; /* a call of a smaller size goes straight to the owner */
    const struct entry *next;
};

/* All that a name has so far. Usually one serves every caller. */
typedef const struct entry *_Atomic entry_list;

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

const struct entry *dispatch_bind(entry_list *list, const char *symbol, const void *caller);

static inline const struct entry *dispatch_entry(entry_list *list, const char *symbol,
                                                 const void *caller)
{
    for (const struct entry *entry = *list; entry; entry = entry->next)
        if (__builtin_expect(owner_serves(&entry->owner, caller), true))
            return entry;
    return dispatch_bind(list, symbol, caller);
}

/* True if the daemon has done the call. Otherwise the caller runs the local function. */
bool dispatch_begin(struct dispatch *dispatch);

/* Follows either. */
void dispatch_end(struct dispatch *dispatch);
