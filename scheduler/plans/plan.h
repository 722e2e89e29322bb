/*
 * Plans: how a job becomes tasks.
 *
 * A plan is a short series of passes, each a call with a planner that cuts it up. Each device that
 * works on the job has a lane, and asks for its next task only when it can take one, so that every
 * task is cut to what is known of the device by then. A lane's tasks run in order.
 */
#pragma once

#include "proto/order.h"

/* A job's arrays are numbered: its operands' first, then the plan's temporaries. */
#define PLAN_ARRAYS (2 * LIMIT_OPERANDS)

struct task {
    struct call call; /* over tiles of the operands */
    int arrays[LIMIT_OPERANDS];
    int64_t origin[LIMIT_AXES];
    uint64_t series; /* equal for tasks in which a tile of an input always holds the same values */
    bool is_final;   /* what it writes may be part of the job's result */
    uint64_t scratch_bytes;
};

/* What a device can take. */
struct offer {
    const struct device_info *device;
    uint64_t memory_bytes;
    double nominal_seconds; /* of the task that it would like */
    uint64_t number;        /* differs from that of any other offer */
};

/* A call's axes from the outermost loop to the innermost: the split axis first, sums last. Those
 * that must not be cut are left out. */
struct axes {
    int order[LIMIT_AXES];
    int count;
    int free_count; /* of those that are not summed over */
};

/* Progress through the tiles of one call. */
struct walk {
    bool has_tile; /* `origin` and `size` hold a tile that has been given out */
    struct axes axes;
    int64_t origin[LIMIT_AXES], size[LIMIT_AXES];
    int64_t largest[LIMIT_AXES]; /* the tile that fits the device's memory */
    uint64_t series;
};

/* A call over parts of a job's arrays. */
struct step {
    struct call call;
    int arrays[LIMIT_OPERANDS];
};

/* Progress through the blocks along a matrix's diagonal. */
struct descent {
    struct range columns; /* of b, in the lane's band */
    struct range rest;    /* of the band's rows, beyond `block` */
    struct range block;
    int64_t side; /* of the largest block */
    int stage;    /* of `step`, among those of the block */
    bool has_step, is_final;
    struct step step;
};

/* One device's progress through a plan. */
struct lane {
    int64_t quota;  /* how much more of the split axis is meant for it */
    bool has_begun; /* until then, the others leave its quota alone */
    bool mops_up;   /* it is fast enough to go on past its quota */
    struct walk walk;
    struct descent descent;
};

struct pass {
    struct call call;
    int arrays[LIMIT_OPERANDS];
    const struct planner *planner;
    int64_t extent;   /* of the split axis */
    int64_t frontier; /* along it: what lies before has been given to lanes */
    int64_t reserved; /* of what lies beyond, for lanes that have not begun */
};

struct planner {
    /* Into how many independent parts of equal work the call falls. NULL stands for 1. */
    int64_t (*extent)(const struct call *call);
    bool (*has_next)(const struct pass *pass, const struct lane *lane);
    void (*next)(struct pass *pass, struct lane *lane, const struct offer *offer,
                 struct task *task);
};

/* Along the axes that the operation's row in the table declares. */
extern const struct planner tiles_planner;

/* Likewise where the only axis is summed over, so that one device must do it all. */
extern const struct planner sum_planner;

/* A square that is transposed in place, by pairs of tiles that mirror each other. */
extern const struct planner mirror_planner;

/* A triangle or a band, by blocks along its diagonal and the general ones beside them. */
extern const struct planner blocks_planner;

struct plan {
    struct pass main;
    struct pass *copies; /* come first, and move inputs that an output overlaps to temporaries */
    size_t copy_count;
    size_t current; /* counts the copies, then the main pass */
};

/* Whether the device has room for the smallest task that the call can be cut into. */
bool plan_fits(const struct call *call, const struct device_info *device, struct error *error);

/* `call` is checked. Copy i writes array LIMIT_OPERANDS + i, which the caller must provide. */
bool plan_open(struct plan *plan, const struct call *call, struct error *error);
void plan_close(struct plan *plan);

uint64_t plan_temporary_bytes(const struct plan *plan, size_t copy);

/* Whether there is nothing to compute. */
bool plan_is_empty(const struct plan *plan);

/* Whether running it again gives the same result, however far it had come. */
bool plan_is_repeatable(const struct plan *plan);

bool plan_can_split(const struct plan *plan);

/* Whether each device that shares the job needs all of this operand. */
bool plan_replicates(const struct plan *plan, int operand);

/* Starts from the beginning, with one lane for each share. */
void plan_start(struct plan *plan, struct lane *const *lanes, const double *shares, size_t count);

bool plan_has_next(const struct plan *plan, const struct lane *lane);
void plan_next(struct plan *plan, struct lane *lane, const struct offer *offer, struct task *task);

/* A call of the kind that most of a begun lane's tasks have, if that is not the job's own. */
bool plan_companion(const struct plan *plan, const struct lane *lane, struct call *call);
