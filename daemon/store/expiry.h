/* Removes finished jobs when their time is up, a few in each request. Loop only. */
#pragma once

#include <uv.h>

struct expiry {
    uv_timer_t timer; /* closing it ends the expiry */
    double keep_seconds;
};

void expiry_init(struct expiry *expiry, uv_loop_t *loop, double keep_seconds);
void expiry_start(struct expiry *expiry);
