/*
 * The server: all of the daemon's state, and its life from start-up to shutdown.
 *
 * Everything belongs to the thread of the one libuv loop. Work on libuv's pool touches only the
 * bytes that it was handed.
 */
#pragma once

#include "daemon/config.h"
#include "daemon/devices.h"
#include "daemon/dispatch.h"
#include "daemon/fleet/fleet.h"
#include "daemon/job.h"
#include "daemon/memory.h"
#include "daemon/network/network.h"
#include "daemon/store/store.h"
#include "proto/channel.h"
#include "scheduler/scheduler.h"

enum server_phase {
    SERVER_STARTING, /* waits for the first workers */
    SERVER_SERVING,
    SERVER_DRAINING, /* takes no client and no job, and waits for the jobs that a stop would lose */
    SERVER_STOPPING, /* takes no request, and waits for those that it has */
    SERVER_STOPPED,  /* waits for handles to close */
};

struct server {
    uv_loop_t loop;
    struct config *config;
    enum server_phase phase;
    double started;
    struct error failure; /* why it stopped, unless it was asked to */
    uv_signal_t signals[2];
    uv_timer_t patience; /* bounds each phase that waits */

    struct store *store;
    struct scheduler *scheduler;
    struct fleet *fleet; /* NULL once it is closed */

    struct network network;
    struct dispatcher dispatcher;
    struct devices devices;
    struct memory memory;
    struct job_table jobs;
    struct list users;
    struct list connections;
    size_t connection_count; /* of open ones */
    uint64_t last_connection;
    struct list resting;    /* connections that have had their share of this turn of the loop */
    uv_idle_t waker;        /* of those */
    struct list stirred;    /* connections with something to do in this turn of the loop */
    struct channel discard; /* takes the replies that nobody is to read */
};

/* Serves until it is stopped. */
bool server_run(struct config *config, struct error *error);

/* Stops after at most `stop_timeout`, or at once if it is draining already. */
void server_drain(struct server *server);
void server_stop(struct server *server);

/* Moves to the next phase if the present one is over. Called at the end of each turn. */
void server_advance(struct server *server);

/* Refuses new work once the server is stopping. */
bool server_is_open(const struct server *server, struct error *error);

/* Monotonic seconds. Reading the clock also sets the scheduler's. */
double server_now(struct server *server);

/* Seconds since 1970 at a time of that clock. */
double server_wall_time(double monotonic);
