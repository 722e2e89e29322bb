/*
 * A sandbox: a confined worker of one user, which serves one stay at a time. Runs on the loop.
 *
 * It may send anything or nothing. Whatever it does, each errand gets exactly one answer, with our
 * id and times that can be true, and it is killed at the first message that was not asked for.
 */
#pragma once

#include "daemon/fleet/child.h"
#include "daemon/fleet/fleet.h"
#include "daemon/fleet/segment_set.h"

/* What the sandboxes of one device have in common. */
struct sandbox_options {
    uv_loop_t *loop;
    const char *program;
    const struct link_start *start;
    void *context;

    /* Neither is called from inside a sandbox_ call. The sandbox must outlast them. */
    void (*on_answer)(void *context, const struct report *report, const void *answer, size_t size);
    void (*on_change)(void *context);
};

struct sandbox {
    struct list link;
    const struct sandbox_options *options;
    struct sandbox_status status;
    uint64_t stay;    /* or 0 while it is idle */
    uint64_t idle_ms; /* since when */

    struct child *child; /* NULL once it is gone */
    int output;
    struct segment_set shared;
    bool is_ready, is_doomed;
    bool is_ending;    /* its stay ends with the errand under way */
    bool is_tidying;   /* it has yet to confirm the end of its last stay */
    double measured;   /* when its memory was */
    struct report end; /* what its stay's errands get once it is doomed */

    struct {
        bool is_open, is_aside, has_told_usage;
        uint64_t id;
        double start;
    } errand;
};

/* One that cannot start is doomed and gone from the first. NULL only for lack of memory. */
struct sandbox *sandbox_open(const struct sandbox_options *options, uint32_t user,
                             const char *folder);

/* It must be gone. */
void sandbox_free(struct sandbox *sandbox);

/* Begins or continues the errand's stay. If it is gone, sandbox_answer_for_it is then due. */
void sandbox_send(struct sandbox *sandbox, const struct order *order,
                  const struct errand_baggage *baggage);

/* Answers the open errand of one that is gone. */
void sandbox_answer_for_it(struct sandbox *sandbox);

void sandbox_end_stay(struct sandbox *sandbox);
void sandbox_forget_segment(struct sandbox *sandbox, int segment);
void sandbox_trim(struct sandbox *sandbox);

/* Kills it. An errand under way is refused. */
void sandbox_retire(struct sandbox *sandbox);
