/* Finds the program's own BLAS, one name at a time, since names may have different owners. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef void any_function(void);

/* Libraries that are opened locally, as Python's modules are, may each bring their own BLAS. */
struct owner {
    any_function *function;
    uintptr_t first_caller, last_caller; /* the code that it serves */
};

static inline bool owner_serves(const struct owner *owner, const void *caller)
{
    return (uintptr_t)caller >= owner->first_caller && (uintptr_t)caller <= owner->last_caller;
}

/*
 * The function that the code at `caller` would have reached without this library, or else the
 * system's. Its library stays loaded. If there is none, the program ends, as the dynamic linker
 * would have ended it. For any thread.
 */
struct owner owner_find(const char *name, const void *caller);
