/* What the director's parts share: a checked job, and a run of it. */
#pragma once

#include "scheduler/plans/director.h"
#include "scheduler/plans/sparse/compiler.h"

struct sparse_job {
    char file[256];
    struct hsp_program program;
    struct facts facts;
    struct footprint footprint;
    int exchange; /* the operand through which devices pass vectors, if it may be spread */
};

/* The first post leads: it runs the program, and the others help with its shared passes. */
enum duty {
    DUTY_PREPARE,
    DUTY_RUN,
    DUTY_PUBLISH, /* the lead writes what a shared pass reads to the exchange */
    DUTY_FETCH,   /* a helper reads that */
    DUTY_SHARE,
    DUTY_DELIVER, /* a helper writes its rows to the exchange */
    DUTY_COLLECT, /* the lead reads them, once all are there */
    DUTY_STORE,
    DUTY_WAIT,
    DUTY_NONE,
};

struct member {
    struct compiled compiled;
    enum duty duty;
    uint8_t stale[HSP_BUFFERS / 8]; /* buffers that the lead has changed since it fetched them */

    struct hsp_brief *brief;
    struct assigned_operand *visits;
    size_t visit_count;
    uint64_t moved_bytes;
};

struct sparse_run {
    const struct procedure *procedure;
    const struct sparse_job *job;
    struct target target;
    double shares[HSP_DEVICES];

    struct hsp_control control; /* the lead's, when last seen */
    int shared_pass;            /* that is under way or has just been collected, or HSP_STEER */
    int64_t entries[HSP_NAMES]; /* of each sparse output */
    uint64_t offsets[HSP_BUFFERS + 1]; /* in the exchange; the last is its size */

    struct member members[];
};

/* Room for any of the member's briefs and visits. */
bool briefs_open(const struct sparse_run *run, struct member *member, struct error *error);
void briefs_lay_out_exchange(struct sparse_run *run);

/* Writes the brief for the post's duty. */
void briefs_assign(struct sparse_run *run, int post, struct assignment *assignment);
