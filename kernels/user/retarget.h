#pragma once

#include <stddef.h>

/* Turns LLVM assembly for 64-bit SPIR into NVIDIA's, in place. Returns its length. */
size_t retarget_to_ptx(char *assembly);
