/*
 * Directors: the planners of procedures. They are pure, like the rest of the scheduler.
 *
 * Each device that works on a job is a post, with one errand under way at most. A director is asked
 * for a post's next errand at the start, and again after each answer from any post. If a worker
 * dies, the run is ended and a new one starts from the beginning.
 */
#pragma once

#include "proto/device.h"
#include "proto/errand.h"

/* Device memory for one post. It gets `least_bytes`, and as much of `wanted_bytes` as is spare. */
struct demand {
    uint64_t least_bytes, wanted_bytes; /* for the engine to allocate */
    uint64_t placed_bytes;              /* the most that one errand's placed operands take */
};

struct post {
    const struct device_info *device;
    double share; /* of the work that suits its speed; the shares add up to 1 */
    uint64_t grant_bytes;
    bool has_shelved; /* an earlier job was done here with what the shelved operands now hold */
};

struct assigned_operand {
    int operand;
    enum access access; /* within the operand's own */
    struct view view;   /* within the operand's own; or all of a late one, dense from 0 */
};

/* What it points to is the run's, and holds until that post's answer is taken. */
struct assignment {
    bool is_aside;
    double traffic; /* of its kernels, in bytes, for learning the device's speed; or 0 */
    const void *brief;
    size_t brief_size;

    /*
     * Operands that the scheduler brings to the device, and leaves there for later jobs. What is
     * written goes home after the errand unless the job says `keep`. Only for an errand that is in
     * line, and not for late operands. Unused ones have ACCESS_NONE.
     */
    struct assigned_operand placed[LIMIT_OPERANDS];

    /* Operands that are valid at home, for the engine to fetch and write as it sees fit. */
    const struct assigned_operand *visited;
    size_t visited_count;
};

enum cue {
    CUE_ERRAND,
    CUE_WAIT, /* for another post's answer */
    CUE_DONE, /* the post's stay ends; the job is done when all have */
};

struct director {
    /*
     * Checks `args` and the given operands, adds the other operands, and sets the director's part
     * of the procedure. It runs on the daemon's loop, so it must be quick whatever it is given.
     */
    bool (*check)(struct procedure *procedure, struct error *error);

    /* Fails, with the reason, if the device could never take part. */
    bool (*demand)(const struct procedure *procedure, const struct device_info *device,
                   struct demand *demand, struct error *error);

    /* Returns the run. The procedure outlasts it, and so do the posts. */
    void *(*start)(const struct procedure *procedure, const struct post *posts, size_t count,
                   struct error *error);

    /* `assignment` comes zeroed. Whatever can fail belongs in `start` and `take`. */
    enum cue (*next)(void *run, size_t post, struct assignment *assignment);

    /* An answer is not aligned. One from a sandbox may be anything. False fails the job. */
    bool (*take)(void *run, size_t post, const void *answer, size_t size, struct error *error);

    double (*progress)(const void *run); /* from 0 to 1; may be NULL */
    void (*end)(void *run);

    /*
     * Whether the job, alone on that device and with `has_shelved`, is one errand in line. May be
     * NULL. Such a *sole* errand is not waited for, so a chain of them leaves no gaps. It uses
     * only placed operands and the shelf. If it answers, the job starts again without
     * `has_shelved`.
     */
    bool (*is_one_errand)(const struct procedure *procedure, const struct device_info *device);
};

extern const struct director kernel_director, mapreduce_director, spmv_director, sparse_director;

const struct director *director_get(enum procedure_id id);

/* The director's check, and then that no output overlaps another operand. */
bool procedure_check(struct procedure *procedure, struct error *error);

/* Whether running it again gives the same result, however far it had come. */
bool procedure_is_repeatable(const struct procedure *procedure);
