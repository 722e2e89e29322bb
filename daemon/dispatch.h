/*
 * The dispatcher: ends each turn of the loop by carrying out the scheduler's decisions and writing
 * the replies, so that a whole batch of events is decided on together. It also keeps the timers,
 * none of which runs while the daemon is idle.
 */
#pragma once

#include "proto/vigil.h"

#include <stdbool.h>
#include <uv.h>

struct server;

/* What the scheduler knows a job or a lease by. */
struct ticket {
    bool is_lease;
    struct sched_job *sched; /* NULL once closed */
};

struct dispatcher {
    struct server *server;
    uv_check_t after_polling;
    uv_prepare_t before_polling; /* for what timers and closing handles did */
    uv_timer_t alarm;            /* at `alarm_time`, for the scheduler */
    double alarm_time;
    uv_timer_t sweeper;
    struct vigil vigil;
    uv_idle_t watchman; /* keeps the loop from sleeping while that holds */
};

void dispatcher_init(struct dispatcher *dispatcher, struct server *server);
void dispatcher_start(struct dispatcher *dispatcher);
void dispatcher_close(struct dispatcher *dispatcher);

/* Carries out the decisions now. Only for long work outside any turn, lest they pile up. */
void dispatcher_decide(struct dispatcher *dispatcher);

/* Something is cached or unsaved: sweep now and then until nothing is. */
void dispatcher_sweep_soon(struct dispatcher *dispatcher);
