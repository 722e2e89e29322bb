/* A built program for tensor cores, and what its launchers share. parts.cl is the device's side. */
#pragma once

#include "kernels/blas/product.h"

#define CREW 256 /* work-items in most work-groups */

/*
 * The scratch memory begins with a report. Its first word names fallbacks, and it has a byte to
 * mark each sliver of a and of b that residues.cl leaves to panels.
 */
#define MOST_MARKS 504
#define A_MARKS 16
#define B_MARKS (A_MARKS + MOST_MARKS)
#define REPORT_BYTES (B_MARKS + MOST_MARKS)

enum role {
    ROLE_CLEAR,
    ROLE_ADD_PARTS,
    ROLE_PACK_A,
    ROLE_PACK_B,
    ROLE_DESCRIBE,
    ROLE_MULTIPLY,
    ROLE_SOLVE,
    ROLE_SURVEY,
    ROLE_JUDGE,
    ROLE_REBUILD,
    ROLE_COUNT
};

/* How a micro-kernel wants its operands, if it packs them. */
struct packing {
    int piece_depth; /* in reals */
    int piece_bytes;
};

struct micro_kernel {
    enum dtype dtype;
    struct packing packing;
    bool falls_back;             /* it leaves some values to other arithmetic, and reports that */
    cl_kernel roles[ROLE_COUNT]; /* NULL where it has none */
};

/* Launches that many work-groups of CREW. */
bool micro_kernel_enqueue(struct launch *launch, cl_kernel kernel, int64_t groups,
                          const struct argument *arguments, size_t count, struct error *error);

/* Zeroes words of the scratch memory. */
bool micro_kernel_clear(struct launch *launch, const struct micro_kernel *kernel,
                        cl_ulong first_byte, cl_ulong words, struct error *error);

/* Once the scratch memory is taken, and before a kernel that may fall back. */
bool fallbacks_open(struct launch *launch, const struct micro_kernel *kernel, struct error *error);

/* After the launch's last product: sets launch->fell_back, in time. */
bool fallbacks_read(struct launch *launch, struct error *error);

/* The most scratch memory that the launch may take. */
uint64_t scratch_room(const struct launch *launch);
