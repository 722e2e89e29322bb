/* The lines of a table, and their cells. */
#pragma once

#include "client/formats/input.h"

/* Zeroed, it is empty. Free `text` when done. */
struct line {
    char *text; /* terminated; a quoted cell may hold line endings */
    size_t capacity;
    int64_t number; /* in the file, where it starts */
};

/* Reads the next line that is no comment. At the end of the file, `number` is 0. */
bool line_read(struct line *line, struct input *input, struct error *error);

/* A cell's text, without its quotes and the padding around it. */
struct field {
    const char *text;
    size_t length;
    bool is_quoted;
    bool is_broken; /* its quote is not closed, or something follows the closing one */
};

struct splitter {
    const char *rest; /* NULL after the last cell */
    char separator;   /* a space stands for any run of spaces */
};

bool splitter_next(struct splitter *splitter, struct field *field);
