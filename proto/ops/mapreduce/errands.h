/*
 * What the MapReduce director and its engine tell each other.
 *
 * Each post maps ranges of the inputs into sorted runs in host memory. The others send theirs to
 * the leading post through a mailbox operand, and that one merges them, reduces and writes the
 * outputs. An errand that runs out of time says so, and is given again.
 */
#pragma once

#include "proto/ops/mapreduce/program.h"

enum mapreduce_step {
    MAPREDUCE_BUILD,   /* aside; its brief is the setup */
    MAPREDUCE_LOAD,    /* visits the params that are arrays; after round 0, the states */
    MAPREDUCE_MAP,     /* visits an input */
    MAPREDUCE_DRAIN,   /* turns what is left on the device into runs */
    MAPREDUCE_SEND,    /* visits the mailbox */
    MAPREDUCE_RECEIVE, /* likewise */
    MAPREDUCE_FINISH,  /* merges the runs; then iterates, or makes the result */
    MAPREDUCE_PUBLISH, /* visits the states */
    MAPREDUCE_WRITE,   /* visits the outputs that the job has, in the order below */
};

enum mapreduce_output {
    OUTPUT_KEYS,
    OUTPUT_KEY_OFFSETS,
    OUTPUT_VALUES,
    OUTPUT_VALUE_OFFSETS,
    OUTPUT_GROUP_OFFSETS,
    MAPREDUCE_OUTPUTS
};

/* A work-item holds several of these in private memory. */
#define MAPREDUCE_FIELD_BYTES (16 * KIB)

/* Places within a piece of input, and twice a record's size, fit 32 bits. */
#define MAPREDUCE_PIECE_BYTES (2 * GIB - 1)

struct mapreduce_field {
    enum dtype dtype;
    uint32_t length; /* of an array, or 0 */
    uint32_t bytes;  /* or 0 if that varies */
};

/* A param's value, and its place in the device's buffer of them. */
struct mapreduce_binding {
    uint64_t offset, count;
    uint64_t bits;        /* of each element, unless it is an array or text */
    bool is_visited;      /* it was given as an array */
    uint64_t text_offset; /* after the setup */
};

/* The source follows it, then a NUL, and then the params' texts. */
struct mapreduce_setup {
    enum mapreduce_step step;
    struct mapreduce_program program;
    bool is_users; /* and no application */
    struct mapreduce_field key, value, result;
    enum dtype element; /* of rows on the device */
    int64_t columns;
    uint64_t unit_bytes;  /* of a record; or 1 for text, whose ranges count bytes */
    uint64_t input_bytes; /* of all inputs */
    struct mapreduce_binding bindings[MAPREDUCE_PARAMS];
    uint64_t params_bytes;
};

/* The buffer of params starts with this much for each, of which a number is the first word. */
#define MAPREDUCE_CELL_BYTES 24

struct mapreduce_brief {
    enum mapreduce_step step;
    uint32_t round;
    uint32_t input;
    bool is_sent;        /* draining: the runs are for another post */
    uint64_t begin, end; /* the records that start there; or the bytes of a parcel */
    uint64_t parcel_bytes;
};

struct mapreduce_answer {
    uint32_t is_done, goes_on;
    uint64_t stride_bytes; /* of input, that the next errand could map in its time */
    uint64_t parcel_bytes;
    uint64_t keys, key_bytes, values, value_bytes; /* of the result */
};

static inline bool mapreduce_reads_text(const struct mapreduce_program *program)
{
    return program->input == INPUT_LINES || program->input == INPUT_WORDS;
}

/* Units `begin` to `end` of an input. Unless it has rows, that is a vector of bytes. */
static inline struct view mapreduce_records(const struct mapreduce_setup *setup, struct view input,
                                            uint64_t begin, uint64_t end)
{
    int64_t unit = (int64_t)setup->unit_bytes, size = (int64_t)dtype_size(input.dtype);

    if (setup->program.input != INPUT_ROWS)
        return (struct view){DTYPE_UINT8, 1, input.offset * size + (int64_t)begin * unit,
                             .shape = {(int64_t)(end - begin) * unit}, .strides = {1}};
    if (input.rank > 0)
        view_narrow(&input, 0, (int64_t)begin, (int64_t)(end - begin));
    return input;
}

static inline bool mapreduce_has_output(const struct mapreduce_setup *setup,
                                        enum mapreduce_output output)
{
    return output == OUTPUT_KEY_OFFSETS ? setup->key.bytes == 0
           : output == OUTPUT_VALUE_OFFSETS
               ? setup->result.bytes == 0
               : output != OUTPUT_GROUP_OFFSETS || setup->program.is_grouped;
}
