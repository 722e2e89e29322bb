/*
 * Arrays in .npy, .mtx, .csv and .tsv files. The extension, in any case, picks the format.
 *
 * A pipe or device, such as /dev/stdin, needs no extension: it is read as what its first byte
 * suggests, and written as CSV. Nothing here depends on the locale or shares state between calls.
 */
#pragma once

#include "proto/view.h"

struct array_request {
    /*
     * Called at most once, before the data is read. Sets `*memory` to view_bytes(view) zeroed
     * bytes, or refuses. The view is dense, in either order. The memory stays the caller's, also
     * when reading then fails.
     */
    bool (*allocate)(void *context, const struct view *view, void **memory, struct error *error);

    /* Optional. Called about once for each MiB; `total` is 0 while it is unknown. */
    void (*progress)(void *context, uint64_t done, uint64_t total);
    void *context;

    /* Optional. Text is parsed straight to this type. A .npy file keeps its own. */
    const enum dtype *dtype;
};

/* Whether the path ends in one of the four extensions. */
bool array_file_has_extension(const char *path);

/*
 * Fills the memory from `request->allocate`, and describes it in `view`. Text gives a matrix, also
 * when it has one column. A fault is ERROR_BAD_FILE; the allocator's refusal keeps its code.
 */
bool array_file_read(const char *path, const struct array_request *request, struct view *view,
                     struct error *error);

/* Whether the extension and the folder would let array_file_write succeed. Creates nothing. */
bool array_file_check_output(const char *path, struct error *error);

/*
 * Writes any view of `memory`, whole or not at all. Text holds at most two dimensions: a vector is
 * written as a column.
 */
bool array_file_write(const char *path, const struct view *view, const void *memory,
                      struct error *error);
