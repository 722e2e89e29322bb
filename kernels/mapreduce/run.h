/* Runs: pairs in host memory, column by column, as batches have them on the device. */
#pragma once

#include "proto/error.h"

#include <stdint.h>

/* Bytes that grow. All zeros is an empty one. */
struct tape {
    char *bytes;
    size_t size, capacity;
};

/* Adds room at the end, and returns it. */
void *tape_extend(struct tape *tape, size_t size, struct error *error);
bool tape_add(struct tape *tape, const void *bytes, size_t size, struct error *error);
void tape_clear(struct tape *tape);

struct column {
    uint32_t width; /* of an item; or 0, and then item i ends at byte ends[i] */
    uint64_t count;
    struct tape bytes, ends;
};

static inline uint64_t tape_end_before(const struct tape *ends, uint64_t index)
{
    return index > 0 ? ((const uint64_t *)ends->bytes)[index - 1] : 0;
}

/* Where an item starts. `index` may be the count. */
static inline uint64_t column_offset(const struct column *column, uint64_t index)
{
    return column->width > 0 ? index * column->width : tape_end_before(&column->ends, index);
}

/* Counts the items whose bytes and ends were just added, with the ends counted from their first. */
void column_adopt(struct column *column, uint64_t count);

/* Orders runs as their pairs were emitted. */
struct origin {
    uint64_t input, position, window;
};

struct run {
    struct origin origin;
    uint64_t largest; /* no key and value take more together */
    struct column keys, values;
    struct tape
        group_ends; /* once it is grouped: each key is there once, and its values end here */
};

void run_clear(struct run *run);
bool run_append(struct run *run, const struct run *more, struct error *error);

/* The first value of a key. `key` may be the count. */
static inline uint64_t run_first_value(const struct run *run, uint64_t key)
{
    return run->group_ends.size > 0 ? tape_end_before(&run->group_ends, key) : key;
}

/*
 * Adds pairs `begin` to `end` of a sorted run to its groups, and with the last of them clears it.
 * `is_distinct` drops a value that repeats the one before it.
 */
bool run_group(struct run *groups, struct run *run, uint64_t begin, uint64_t end, bool is_distinct,
               struct error *error);

/* For another process. The run to unpack into has only its widths set. */
bool run_pack(const struct run *run, struct tape *parcel, struct error *error);
bool run_unpack(struct run *run, const struct tape *parcel, size_t *at, struct error *error);
