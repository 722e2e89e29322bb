/* Compiling ahead of a driver, with Clang and the SPIR-V translator. It runs them as programs. */
#pragma once

#include "kernels/runtime/cache.h"

/* What a driver takes. */
enum target { TARGET_SPIRV, TARGET_SPIR, TARGET_PTX };

struct translation {
    const char *source; /* C++ for OpenCL, or SPIR-V */
    size_t size;
    bool is_spirv;
    const char *options;
    enum target target;
    int address_bits;
    bool has_generic_pointers;

    char *log; /* malloc'd, if a tool failed and said something; or else NULL */
};

/* A fault in the program, like a tool that is not installed, is ERROR_BUILD_FAILED. */
bool toolchain_translate(struct translation *translation, struct binary *result,
                         struct error *error);
