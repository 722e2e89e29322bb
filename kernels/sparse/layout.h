/*
 * Laying a matrix out for a device, in host memory. sparse.cl describes the result.
 *
 * matrix_demand, in scheduler/plans/spmv/, bounds what the rules here can come to.
 */
#pragma once

#include "kernels/sparse/matrix.h"

/* Longer rows are summed apart from the others, in pieces. */
#define LONG_ROW 128

/* The rows of a slice, on devices that walk alone and in teams. */
#define SOLO_HEIGHT 8
#define TEAM_HEIGHT 32

/* What a work-group keeps of x in local memory. */
#define HUB_BYTES (128 * KIB)

static inline uint64_t most_hubs(enum dtype dtype)
{
    return HUB_BYTES / dtype_size(dtype);
}

/* As in sparse.cl. */
#define NONE UINT32_MAX
enum unit_kind { UNIT_RUN, UNIT_DIAGONALS, UNIT_COLUMNS, UNIT_TOTALS };
struct unit {
    uint16_t kind, size;
    uint32_t row, entry, rest;
};

/* A growing array. After a failure it takes nothing more. */
struct pile {
    void *items;
    size_t count, capacity;
    bool has_failed;
};

struct matrix_layout {
    /* Given. */
    struct csr csr;    /* borrowed; its starts need not begin at 0 */
    int64_t first_row; /* of the whole, which says where the diagonal is */
    enum matrix_format format;
    enum matrix_partition partition;
    bool has_hubs;
    uint32_t height;
    size_t teams; /* in a work-group */
    size_t most_groups;

    struct pile units; /* first the pieces */
    struct pile words; /* the tables that follow the units in the plan */
    struct pile work;  /* as in struct sparse_matrix */
    size_t pieces;
    uint64_t column_slots; /* of sliced ELL, padding included */

    /* The result. Columns and values may be those of `csr`. */
    struct walk_header header;
    size_t groups, piece_groups;
    const void *contents[MATRIX_BUFFERS];
    uint64_t bytes[MATRIX_BUFFERS];
    void *owned[MATRIX_BUFFERS];
};

/* layout_free is due either way. */
bool layout_make(struct matrix_layout *layout, struct error *error);
void layout_free(struct matrix_layout *layout);

/* For slices.c and hubs.c */

/* Room for `count` more items at the end, or NULL. */
void *pile_extend(struct pile *pile, size_t count, size_t size);
void layout_add_unit(struct matrix_layout *layout, struct unit unit);
void *layout_allocate(struct matrix_layout *layout, enum matrix_buffer buffer, uint64_t bytes);

/* Adds the units for all rows that are not long, and fills the columns and values. */
bool slices_make(struct matrix_layout *layout);

/* Lists the hubs, if there are enough to pay, and renumbers them in the columns. */
bool hubs_make(struct matrix_layout *layout);
