/* Noticing fork without a system call on each request. This is the library's only global state. */
#pragma once

#include <stdbool.h>

/* Starts counting, once for the process. Fails only for lack of memory. */
bool forks_watch(void);

/* A number that is greater in a child than it was in its parent. */
unsigned forks_generation(void);
