/*
 * The lobby: TCP clients that have yet to show a token.
 *
 * A stranger gets a few seconds, a few KiB and one message, and never reaches a method. When the
 * lobby is full the oldest one leaves, so silent clients lock nobody out. Handshakes run on libuv's
 * pool, one at a time, so a flood of them costs other clients neither the loop nor the pool.
 */
#pragma once

#include "proto/list.h"

#include <uv.h>

struct server;

struct lobby {
    struct list strangers; /* oldest first */
    size_t count;
    struct list shakers;      /* those whose handshake can take a step, in turn */
    struct stranger *shaking; /* the pool's, for now */
    uv_timer_t timer;         /* for the oldest */
    uint64_t refusals;
};

void lobby_init(struct server *server);

/* A listener_accepted. */
void lobby_accept(struct server *server, int socket, const struct sockaddr *peer);

/* For good. Harmless when repeated. */
void lobby_close(struct server *server);
