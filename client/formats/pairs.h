/*
 * The pairs of a MapReduce as a table: a line for each key, with its cells and then those of its
 * values. Bytes with offsets are text.
 *
 * In TSV, text goes out as it is, but for a tab or a line ending, which become \t, \n and \r. In
 * CSV it is quoted where need be, and gets an apostrophe in front if a spreadsheet would run or
 * change it.
 */
#pragma once

#include "client/formats/output.h"
#include "proto/view.h"

/* An array, if `is_given`. */
struct pairs_array {
    bool is_given;
    struct view view;
    const char *memory;
};

struct pairs {
    struct pairs_array keys, key_offsets, values, value_offsets, group_offsets;
};

/* Whether the arrays fit together. What follows relies on that. */
bool pairs_check(const struct pairs *pairs, struct error *error);
int64_t pairs_count(const struct pairs *pairs);

/*
 * As .csv, as .npy, or else as TSV. A .npy file holds just the values where all sizes are fixed and
 * there are no groups, and otherwise a record of "key" and "value" for each value.
 */
bool pairs_write(const char *path, const struct pairs *pairs, const struct progress *progress,
                 struct error *error);

/* One key's line for a terminal: only printable text, and not too much of it. */
void pairs_show(FILE *stream, const struct pairs *pairs, int64_t key);
