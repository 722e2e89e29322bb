/* The host's side of lines.cl, which describes these structures: launching level 2's kernels. */
#pragma once

#include "kernels/blas/level1/packet.h"

enum sweep_kernel {
    SWEEP_ALONG,
    SWEEP_ACROSS,
    SWEEP_DENSE_ALONG, /* these two are not for CPUs */
    SWEEP_DENSE_ACROSS,
    SWEEP_MIRRORED,
    SWEEP_DIRECTLY,
    SWEEP_FINISH,
    SWEEP_UPDATE,
    SWEEP_SUBSTITUTE,
    SWEEP_KERNEL_COUNT
};

struct bounds {
    cl_long first, end;
};

struct lines {
    cl_long offset, step, stride, bend;
    cl_long before, after;
};

enum diagonal { DIAGONAL_NONE, DIAGONAL_STORED, DIAGONAL_REAL, DIAGONAL_UNIT };

struct sweep {
    struct lines a;
    struct vector x, y;
    struct bounds outputs, terms;
    cl_long is_along;
    cl_long is_mirrored;
    cl_long conjugate, conjugate_mirror;
    cl_long diagonal;
    cl_long is_backward;

    cl_long block, blocks;
    cl_long stretch, slots;
    cl_long members;
    cl_long partial_offset;
    cl_long is_partial;
};

/* How a kind of device likes its tiles. */
struct sweep_tuning {
    int64_t lines;          /* that a team takes at once */
    int64_t strip_bytes;    /* the most that a tile takes of a line, going across */
    int64_t tile_bytes;     /* less is not worth a work-group */
    int64_t tiles_per_unit; /* enough to even out the compute units' loads */
    int64_t direct_terms;   /* no more than this for each output are best summed directly */
    int64_t substitutions;  /* the most unknowns that are solved for without a product */
};

/* A sweep, and all else that its kernel takes. Launchers vary copies of it. */
struct sweeper {
    struct launch *launch;
    struct packet_shape shape;
    struct sweep_tuning tuning;
    cl_mem a, x, y, partials;
    int64_t partial_count; /* the elements that `partials` holds */
    struct sweep sweep;
    struct element alpha, beta;
};

static inline int64_t bounds_count(struct bounds bounds)
{
    return MAX(bounds.end - bounds.first, 0);
}

/* Builds the program, and warms the kernels that have a bit in `kernels`. */
bool sweep_prepare(struct device *device, const struct call *call, unsigned kernels,
                   struct error *error);

/* For the call's whole matrix, whose rows are the outputs. It has no vectors yet. */
struct sweeper sweeper_for(struct launch *launch);

/* Makes the columns the outputs. */
void sweeper_transpose(struct sweeper *sweeper);

/* Narrows the window to the outputs and terms that have entries in it. */
void sweeper_trim(struct sweeper *sweeper);

/*
 * Sets `members`, `block`, `stretch` and `slots` for about `tiles` tiles, as if the window had that
 * many outputs.
 */
void sweeper_cut(struct sweeper *sweeper, int64_t outputs, int64_t tiles);

/* Runs a work-group for each block, and for each slot too if the kernel takes tiles. */
bool sweeper_run(struct sweeper *sweeper, enum sweep_kernel kernel, struct error *error);
