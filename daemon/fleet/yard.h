/* A yard: the sandboxes of one device. Each stay leases one, and a few are kept warm after that. */
#pragma once

#include "daemon/fleet/sandbox.h"

struct yard {
    /* Set before yard_init. */
    const struct fleet_options *fleet; /* with the program's and the cache's real paths */
    int device;
    struct worker_status *status;

    struct sandbox_options options;
    struct list sandboxes; /* the least recently leased first */
    uv_timer_t timer;
    bool keeps_idle;
    void (*on_closed)(struct yard *yard); /* set once it is closing */
};

void yard_init(struct yard *yard, uv_loop_t *loop, const struct link_start *start);

/* Kills all, answers nothing more, and calls back once they are reaped. */
void yard_close(struct yard *yard, void (*on_closed)(struct yard *yard));

void yard_send(struct yard *yard, const struct order *order, const struct errand_baggage *baggage);

/* False if the stay has no sandbox. */
bool yard_end_stay(struct yard *yard, uint64_t stay);

/* Whether some errand that may launch kernels has been running for so long. */
bool yard_has_long_errand(const struct yard *yard, double seconds);

void yard_keep_idle(struct yard *yard, bool keeps_idle);
void yard_forget_segment(struct yard *yard, int segment);
void yard_trim(struct yard *yard);
