/* A user's kernel and how to launch it: the brief of both of its errands. Plain data. */
#pragma once

#include "proto/dtype.h"

#include <stdint.h>

#define KERNEL_MOST_PARAMS 128
#define KERNEL_MOST_SOURCE_BYTES (4 * MIB)
#define KERNEL_MOST_VALUE_BYTES 128 /* a vector of 16 doubles */
#define KERNEL_MOST_DIMENSIONS 3

enum kernel_language { LANGUAGE_OPENCL, LANGUAGE_CXX, LANGUAGE_SPIRV, LANGUAGE_BINARY };

enum kernel_param_kind { KERNEL_ARRAY, KERNEL_VALUE, KERNEL_LOCAL };

struct kernel_param {
    enum kernel_param_kind kind;
    enum dtype dtype;
    int operand; /* of an array, which is also its place among the visits */
    bool has_address;
    uint64_t address; /* of an array's first element, in its client */
    uint64_t size;    /* in bytes */
    unsigned char value[KERNEL_MOST_VALUE_BYTES];
};

/* The source follows the parameters, with a terminator. */
struct kernel_brief {
    enum kernel_language language;
    char file[LIMIT_NAME_BYTES + 1], entry[LIMIT_NAME_BYTES + 1];
    char options[KIB];
    int rank;
    size_t global[KERNEL_MOST_DIMENSIONS];
    size_t local[KERNEL_MOST_DIMENSIONS]; /* all 0 for the driver to choose */
    size_t source_size, param_count;
    struct kernel_param params[];
};

static inline const char *kernel_source(const struct kernel_brief *brief)
{
    return (const char *)&brief->params[brief->param_count];
}

static inline size_t kernel_brief_size(size_t param_count, size_t source_size)
{
    return sizeof(struct kernel_brief) + param_count * sizeof(struct kernel_param) + source_size +
           1;
}
