/* Having the driver make a program, or load it from the disk cache. Thread-safe. */
#pragma once

#include "kernels/runtime/device.h"

/* All that decides what a program is. */
struct blueprint {
    const char *const *sources; /* joined in order */
    size_t count;
    const char *options;
    char *(*rewrite)(const char *binary, size_t size, size_t *new_size); /* see struct recipe */
};

struct compilation {
    const struct device *device;
    const char *cache_dir; /* or NULL */

    bool was_loaded; /* from the cache */
    char *log;       /* malloc'd, if the driver found fault with the program; or else NULL */
};

cl_program compile_source(struct compilation *compilation, const struct blueprint *blueprint,
                          struct error *error);

/* From what the driver takes as a binary, or as intermediate language. */
cl_program compile_binary(struct compilation *compilation, const void *bytes, size_t size,
                          bool is_il, const char *options, struct error *error);

/* Makes the line of a compiler's first error the message. */
void compile_quote_log(const char *log, struct error *error);
