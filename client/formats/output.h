/*
 * Output files that appear whole or not at all.
 *
 * A file is written aside and renamed into place, through any symbolic links, and keeps the
 * permissions of the file that it replaces. Pipes, devices and open descriptors (/dev/stdout) are
 * written directly. An open output stays at its address, and belongs to one thread.
 */
#pragma once

#include "client/formats/progress.h"
#include "proto/error.h"

#include <limits.h>
#include <stdio.h>

struct output {
    FILE *stream;     /* write here; output_commit reports any failure */
    const char *path; /* borrowed, for messages */
    int fd;
    int failure;              /* errno of the first write that failed */
    char target[PATH_MAX];    /* where the links lead; empty when writing directly */
    char temporary[PATH_MAX]; /* empty while the file has no name */

    struct progress progress; /* may be set once it is open */
    int64_t steps, steps_left;
};

/* For a writer's loop: whether steps are left and worth taking. It counts them for `progress`. */
static inline bool output_goes_on(struct output *output, int64_t steps_left)
{
    output->steps = MAX(output->steps, steps_left);
    output->steps_left = steps_left;
    return steps_left > 0 && !output->failure;
}

/* Whether the path leads to a pipe, a device or an open descriptor. */
bool output_is_direct(const char *path);

/* Whether output_open is likely to succeed. Creates nothing, and does not wait for a FIFO. */
bool output_check(const char *path, struct error *error);

/* On success, the caller ends with one call of output_commit or output_discard. */
bool output_open(struct output *output, const char *path, struct error *error);
bool output_commit(struct output *output, struct error *error);
void output_discard(struct output *output);

/* Opens, writes and commits. */
bool output_save(const char *path, const void *bytes, size_t size, struct error *error);
