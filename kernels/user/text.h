#pragma once

#include "proto/ops/kernel.h"

/*
 * A kernel's source as a compiler should see it: under the user's name for it, and with hcd's
 * headers in place of their #include lines. malloc'd.
 */
char *kernel_text(const struct kernel_brief *brief, struct error *error);
