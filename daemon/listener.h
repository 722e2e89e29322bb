/* The Unix socket: claiming its path against other daemons, and accepting connections. */
#pragma once

#include "proto/error.h"

#include <uv.h>

struct server;

struct listener {
    struct server *server;
    int lock;   /* held from before the socket exists until the daemon ends; or -1 */
    int socket; /* or -1 */
    uv_poll_t poll;
    uv_timer_t pause; /* runs in place of `poll` while descriptors are short */
};

void listener_init(struct listener *listener, struct server *server);

/* Makes the socket's folder, locks the path, and removes what a crashed daemon left there. */
bool listener_claim(struct listener *listener, struct error *error);
void listener_release(struct listener *listener);

bool listener_start(struct listener *listener, struct error *error);

/* For good. Harmless if it never started, or has stopped. */
void listener_stop(struct listener *listener);
