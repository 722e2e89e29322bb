/* A listening socket of any kind: accepting from it, also while descriptors are short. */
#pragma once

#include "proto/error.h"
#include "proto/list.h"

#include <uv.h>

struct server;

/* Takes a non-blocking socket. */
typedef void listener_accepted(struct server *server, int socket, const struct sockaddr *peer);

struct listener {
    struct list link;
    struct server *server;
    listener_accepted *accepted;
    int socket;
    char address[128]; /* as clients give it */
    uv_poll_t poll;
    uv_timer_t pause; /* runs in place of `poll` while descriptors are short */
};

/* Takes the socket, even if it fails. */
struct listener *listener_open(struct server *server, int socket, listener_accepted *accepted,
                               struct error *error);
void listener_start(struct listener *listener);

/* It is freed later in the loop. */
void listener_close(struct listener *listener);
