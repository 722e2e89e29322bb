/*
 * A block: the elements of one of the program's arrays that a routine references, and the gapless
 * form in which a job takes them. Copies in either direction touch no other element.
 */
#pragma once

#include "client/include/hcd.h"

enum packing {
    PACKING_NONE,
    PACKING_COLUMNS, /* a packed triangle, in the order that jobs use */
    PACKING_ROWS
};

struct block {
    const char *name;
    enum hcd_dtype dtype;
    bool is_read, is_written;

    /*
     * Element (i, j) lies origin + i * step + j * lead elements past `memory`, unless it is packed.
     * Staged, it lies at i + j * rows. A row-major matrix is described by its transpose.
     */
    char *memory;
    int64_t rows, columns, origin, step, lead;
    bool is_vector, is_transposed;

    /* Column j has the rows from first + j * first_slope to before end + j * end_slope. */
    int64_t first, first_slope, end, end_slope;

    enum packing packing;
    bool is_upper; /* if it is packed */
};

/* The size of the staged form. */
int64_t block_count(const struct block *block);
uint64_t block_bytes(const struct block *block);

/* The staged form as a view of `room`, a vector of at least block_count elements. */
struct hcd_view block_view(const struct block *block, struct hcd_view room);

/* These use several threads for a large block, all of which have ended when they return. */
void block_gather(const struct block *block, void *staged);
void block_scatter(const struct block *block, void *staged);

/*
 * Faults in an output that is not read, without changing it. Such memory is often new, and this can
 * be done while the job runs.
 */
void block_prepare(const struct block *block);
