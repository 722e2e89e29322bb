/*
 * Errands: the tasks of a procedure, as a worker gets them. Plain data.
 *
 * A job's errands on one device make a stay. They come one at a time, and between them the engine
 * keeps what it likes within the stay's grant, until the stay is ended. An errand carries a brief
 * from the director to the engine and brings back an answer; nobody else reads either.
 */
#pragma once

#include "proto/procedure.h"

/* Where an array lives: at byte `base` of a memfd, which may hold other small arrays too. */
struct home {
    int segment; /* the memfd, by its descriptor number in the daemon */
    uint64_t base;
};

/* While an array has the same stamp, no job or client has said that it changed. */
struct stamp {
    uint64_t array, version;
};

/* An operand that the engine reads or writes in host memory. */
struct visit {
    int operand; /* among the procedure's */
    enum access access;
    struct home home;
    struct view view; /* from the home's base */
    struct stamp stamp;
};

struct errand {
    uint64_t stay; /* never 0, and never used again */
    enum procedure_id procedure;
    uint32_t user;

    /*
     * An errand that is neither of these is in line with the worker's other orders, and may have
     * operands on the device as they do. The others are answered whenever they end.
     */
    bool is_sandboxed;
    bool is_aside; /* such as a build: it may take long, and launches nothing that does */

    /* In line, and all that the job has to do. If it answers anything, it is ORDER_MISSED. */
    bool is_sole;

    uint64_t grant_bytes; /* of device memory, which is the same for the whole stay */
    uint64_t kept_bytes;  /* the most that a built-in worker's stays and shelf may hold in all */
    double seconds;       /* that it should take, unless it is aside or cannot be cut short */
    size_t visit_count, brief_size;
};

/* What travels beside an errand's order. */
struct errand_baggage {
    const struct visit *visits;
    const void *brief;
};

static inline bool errand_is_in_line(const struct errand *errand)
{
    return !errand->is_sandboxed && !errand->is_aside;
}
