/*
 * What a MapReduce program says of itself: its `#pragma hcd` lines, and which of the framework's
 * functions it defines. Plain data. The source is not compiled here, so macros are not expanded.
 */
#pragma once

#include "proto/view.h"

#define MAPREDUCE_SOURCE_BYTES MIB
#define MAPREDUCE_PARAMS 32
#define MAPREDUCE_NAME_BYTES 40
#define MAPREDUCE_PHRASE_BYTES 96

enum mapreduce_input { INPUT_LINES, INPUT_WORDS, INPUT_RECORDS, INPUT_ROWS };
enum mapreduce_order { KEYS_ASCENDING, KEYS_DESCENDING, KEYS_UNSORTED };

struct mapreduce_type {
    int line; /* of its pragma, or 0 if there is none */
    bool is_bytes, is_array;
    enum dtype dtype;                   /* uint8 for bytes */
    char sizes[MAPREDUCE_PHRASE_BYTES]; /* between an array's brackets; empty for any shape */
};

struct mapreduce_param {
    char name[MAPREDUCE_NAME_BYTES];
    struct mapreduce_type type;
    bool is_state; /* `iterate` may change it, and it is an output */
    bool has_default;
    char default_text[MAPREDUCE_PHRASE_BYTES];
};

struct mapreduce_program {
    char file[LIMIT_NAME_BYTES + 1];
    enum mapreduce_input input;
    unsigned char delimiter;
    int64_t record_bytes;
    struct mapreduce_type element; /* of rows, if they are to be converted */
    struct mapreduce_type key, value, result;
    enum mapreduce_order order;
    bool is_grouped, is_distinct;
    int64_t scratch_bytes; /* for each work-item */

    bool has_combine, has_reduce, has_compare, has_iterate;
    bool combine_adds;  /* it is the plain sum of two integers */
    bool wants_numbers; /* of its records */

    struct mapreduce_param params[MAPREDUCE_PARAMS];
    int param_count;
};

/* A fault is ERROR_BAD_PROGRAM, and names `file` and the line. */
bool mapreduce_read(struct mapreduce_program *program, const char *source, size_t size,
                    const char *file, struct error *error);

/* The param's index, or -1. */
int mapreduce_find_param(const struct mapreduce_program *program, const char *name, size_t length);

/* The source of an application. */
const char *mapreduce_app(const char *name, size_t length, struct error *error);

/* The type's name in OpenCL C, or NULL if programs cannot use it. */
const char *mapreduce_scalar_name(enum dtype dtype);
