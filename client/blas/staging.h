/*
 * The memory through which one connection's calls pass, kept from call to call.
 *
 * A small block goes through private memory and travels in the job's message. A large one goes
 * through a shared array, of which there is one for each position and type; workers keep those
 * mapped and pinned. It belongs to the thread that has its lane.
 */
#pragma once

#include "client/blas/arguments.h"

#include <stdatomic.h>

/* The shared arrays of a whole process. */
struct staging_budget {
    uint64_t limit;
    _Atomic uint64_t used;
};

/* Zeroed but for its budget, it is empty. */
struct staging {
    struct staging_budget *budget;
    char *small;
    struct hcd_array *arrays[ROUTINE_ARRAYS][ROUTINE_TYPES];
    struct hcd_view views[ROUTINE_ARRAYS]; /* of the blocks that were staged last */
};

/* The bytes of shared memory that would have to be made for these blocks. */
uint64_t staging_shortfall(const struct staging *staging, const struct blocks *blocks);

/* Copies in the blocks that are read, and gives them all to the job. */
enum hcd_status staging_fill(struct staging *staging, struct hcd *hcd, const struct blocks *blocks,
                             struct hcd_job *job, struct hcd_error *error);

/* Copies out the blocks that are written: all of them, or on failure none. */
enum hcd_status staging_drain(struct staging *staging, const struct blocks *blocks,
                              struct hcd_error *error);

/* Leaves it empty. */
void staging_clear(struct staging *staging);
