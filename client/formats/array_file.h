/*
 * Arrays in .npy, .mtx, .csv and .tsv files. The extension, in any case, picks the format.
 *
 * A pipe or device, such as /dev/stdin, needs no extension: it is read as what its first byte
 * suggests, and written as CSV. Nothing here depends on the locale or shares state between calls.
 */
#pragma once

#include "client/formats/progress.h"
#include "client/formats/sparse.h"

struct array_request {
    /*
     * Called before the data is stored: at most once, or for each part of a sparse matrix. The view
     * is dense, in either order. The memory stays the caller's, also when reading then fails.
     */
    array_allocator *allocate;

    /* Optional. Called about once for each MiB; `total` is 0 while it is unknown. */
    void (*progress)(void *context, uint64_t done, uint64_t total);
    void *context;

    /* Optional. Text is parsed straight to this type. A .npy file keeps its own. */
    const enum dtype *dtype;

    /* Optional. A coordinate file goes here, and its view gets the rank ARRAY_FILE_SPARSE. */
    struct sparse *sparse;
};

#define ARRAY_FILE_SPARSE (-1)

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
 * written as a column. `progress` may be NULL.
 */
bool array_file_write(const char *path, const struct view *view, const void *memory,
                      const struct progress *progress, struct error *error);

/* Whether the name ends in .mtx or has no format of its own, so that the next may be used. */
bool array_file_holds_sparse(const char *path);
bool array_file_write_sparse(const char *path, const struct sparse *sparse,
                             const struct progress *progress, struct error *error);
