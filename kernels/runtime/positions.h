#pragma once

#include "kernels/runtime/compile.h"

/*
 * Some compilers ignore #line in their messages. This replaces a malloc'd log of theirs with one
 * that has the files and lines that the directives give, and says whether it did.
 */
bool positions_restore(char **log, const struct blueprint *blueprint);
