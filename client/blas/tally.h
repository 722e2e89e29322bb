/*
 * The counts behind `hcd exec --report`. They lie in shared memory that the command makes and all
 * the program's processes add to, so they outlast any of those. Texts may be torn or unterminated.
 */
#pragma once

#include "client/blas/arguments.h"

#include <fcntl.h>
#include <stdatomic.h>

#define TALLY_VARIABLE "HCD_BLAS_REPORT" /* a path that opens the memory */

/* Its seals and exact size tell the memory from any other file that a stale path may lead to. */
#define TALLY_SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

struct tally_row {
    char routine[8];
    char device[16]; /* of the last call that was offloaded */
    _Atomic uint64_t calls[VERDICT_COUNT];
    _Atomic uint64_t offloaded_nanoseconds, local_nanoseconds;
};

struct tally {
    struct tally_row rows[KIND_COUNT];
    char last_failure[sizeof((struct hcd_error *)NULL)->message];
};

/* The tally that the environment names, or NULL. */
struct tally *tally_open(void);
