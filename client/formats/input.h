/*
 * An array file being read: its bytes or characters, the position for messages, and progress.
 *
 * A failed read looks like the end of the file; input_close reports it. Owned by one thread.
 */
#pragma once

#include "client/formats/array_file.h"

#include <stdio.h>

struct input {
    const char *path;
    const struct array_request *request;
    FILE *stream;
    int failure;  /* errno of a failed read */
    int64_t size; /* -1 for a pipe */
    int64_t position;
    int64_t repeated; /* bytes that are read more than once, as often as they are repeated */
    int64_t rewound;  /* those of them that lie behind */

    /* For text only. */
    int current; /* the next character, or EOF; every kind of line ending is one '\n' */
    int64_t line;
    struct {
        int current;
        int64_t line;
        int64_t position;
    } mark;
};

bool input_open(struct input *input, const char *path, const struct array_request *request,
                struct error *error);

/* Fails if any read did, since that is the cause of whatever the reader saw. */
bool input_close(struct input *input, struct error *error);

/* The next byte, which stays unread, or EOF. */
int input_peek(struct input *input);

/* Returns how many bytes were read, which is fewer only at the end. */
size_t input_read(struct input *input, void *bytes, size_t size);

/* Asks the caller for the memory of a dense array. */
bool input_allocate(struct input *input, const struct view *view, void **memory,
                    struct error *error);

#define INPUT_ZERO_BYTE "a zero byte; text must be UTF-8, or UTF-16 with a byte order mark"

/* Loads the first character, past any byte order mark. From here on, the text is not UTF-16. */
bool input_start_text(struct input *input, struct error *error);
void input_advance(struct input *input);
void input_skip_line(struct input *input);

static inline bool input_at_line_end(const struct input *input)
{
    return input->current == '\n' || input->current == EOF;
}

/* Text after a mark can be read again, even from a pipe. `readings` of all of it are to come. */
bool input_mark(struct input *input, struct error *error);
bool input_rewind(struct input *input, int readings, struct error *error);

/* Makes an error ERROR_BAD_FILE, and puts the file and the current line before its message. */
void input_locate(const struct input *input, struct error *error);

#define input_fail(input, error, ...) \
    (error_format(error, ERROR_BAD_FILE, __VA_ARGS__), input_locate(input, error), error_false())
