/*
 * Lanes: a process's few connections to the daemon, each with its own staging memory.
 *
 * A lane belongs to one thread from lanes_take to lanes_give, and connects when it is first needed.
 * A job that is given up on stays in its lane until it ends, so that a cold daemon goes on building
 * its programs, and a busy one is sent nothing more.
 */
#pragma once

#include "client/blas/staging.h"

#include <pthread.h>

#define LANE_COUNT 4 /* enough to overlap one thread's copies with another's job */

struct lane {
    bool is_taken; /* under the lock of the lanes */
    struct hcd *hcd;
    bool is_inherited; /* through fork, so the connection can only be closed */
    struct staging staging;
    struct hcd_call *overdue;
    double flops, next_survey; /* the best device's nominal rate, and when to ask again */
};

struct lanes {
    pthread_mutex_t lock;
    pthread_cond_t freed;
    struct lane items[LANE_COUNT];
    struct staging_budget budget;
    _Atomic double next_attempt; /* to connect, after one that failed */
};

/* What a job gave beside its arrays. */
struct receipt {
    double value[2]; /* real and imaginary */
    char device[16];
};

void lanes_init(struct lanes *lanes);

/* In a child of fork: starts afresh, and closes the parent's connections when it next needs one. */
void lanes_disown(struct lanes *lanes);

/* NULL if all are taken, unless it `waits`. */
struct lane *lanes_take(struct lanes *lanes, bool waits);
void lanes_give(struct lanes *lanes, struct lane *lane);

/*
 * These give VERDICT_OFFLOADED on success. Otherwise they may leave a cause in `error`, and the
 * program's arrays are untouched.
 */

/* Makes the lane ready for a job. */
enum verdict lane_open(struct lanes *lanes, struct lane *lane, struct hcd_error *error);

/* Stages the blocks, runs the job for at most `patience` seconds, and copies its outputs back. */
enum verdict lane_run(struct lane *lane, struct hcd_job *job, const struct blocks *blocks,
                      double patience, struct receipt *receipt, struct hcd_error *error);
