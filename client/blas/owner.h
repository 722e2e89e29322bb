/* Finds the program's own BLAS, one name at a time, since names may have different owners. */
#pragma once

typedef void any_function(void);

/*
 * The function that the code at `caller` would have reached without this library, or else the
 * system's. Its library stays loaded. If there is none, the program ends, as the dynamic linker
 * would have ended it. For any thread.
 */
any_function *owner_find(const char *name, const void *caller);
