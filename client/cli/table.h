/* The daemon's answers as aligned text. Whatever a value holds, only printable text comes out. */
#pragma once

#include "proto/limits.h"

#include <msgpack.h>
#include <stdio.h>

enum style {
    STYLE_TEXT, /* also a flag, or a list */
    STYLE_SHAPE,
    STYLE_GAUGE, /* a fraction, as a bar */
    STYLE_COUNT, /* from here on, aligned to the right */
    STYLE_BYTES,
    STYLE_SECONDS,
    STYLE_AGE, /* of a Unix time */
    STYLE_PERCENT,
};

/* Lists of these end with a zeroed one. */
struct column {
    const char *title;
    const char *path; /* keys, with dots between them */
    enum style style;
};

struct cell {
    char text[LIMIT_ERROR_BYTES];
};

/* Empty if the map has nothing at that path. A NULL path means the value itself. */
struct cell table_cell(const msgpack_object *map, const char *path, enum style style);

/* A row for each map of a list, without the columns that are empty; or `if_none`. */
void table_print(const msgpack_object *list, const struct column *columns, const char *if_none);

/* Columns that do not fit `width` are left off the end, and longer cells are cut. */
struct table_bounds {
    int width, longest_cell;
    const char *before_titles;
};

void table_write(FILE *stream, msgpack_object_array rows, const struct column *columns,
                 struct table_bounds bounds);

/* Cuts text to that many of a terminal's cells, and returns how many it then takes. */
int table_clip(char *text, int width);

/* The number at a path, or 0. */
double table_number(const msgpack_object *map, const char *path);

/* A line for each column that the map has a value for. */
void table_print_fields(const msgpack_object *map, const struct column *columns);

/* The items of a list; none if it is anything else. */
msgpack_object_array table_rows(const msgpack_object *list);

/* Prints a string line by line. Anything else prints nothing. */
void table_print_lines(const msgpack_object *text);
