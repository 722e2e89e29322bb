/*
 * Where the numbers of a table are, as its first lines tell: what separates cells, which lines are
 * titles and headers, and which columns are empty or name the rows.
 *
 * Nothing that may be data is skipped. A line or a column that could be either is an error.
 */
#pragma once

#include "client/formats/input.h"

struct table_layout {
    char separator;
    int64_t first_line; /* of the numbers, or else of what should have been */
    int64_t margin;     /* empty columns on the left */
    enum {
        LABELS_NONE,
        LABELS_TEXT, /* the next column names the rows, as long as it holds no number */
        LABELS_ANY,  /* the header says that it does, whatever it holds */
    } labels;
};

/* Reads some lines. `usual` is the separator that the file's name suggests. */
bool layout_find(struct table_layout *layout, struct input *input, char usual, struct error *error);
