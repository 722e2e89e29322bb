/*
 * The descriptor that a program's event loop polls: an epoll set of the socket and a flag.
 *
 * It is made on first use, so a connection that is never polled pays nothing. The connection's
 * lock guards it.
 */
#pragma once

#include "proto/error.h"

struct beacon {
    int epoll; /* -1 until it is opened */
    int flag;  /* an eventfd */
    int socket;
    bool is_raised, watches_room;
};

void beacon_init(struct beacon *beacon, int socket);
bool beacon_open(struct beacon *beacon, struct error *error);
void beacon_close(struct beacon *beacon);

/* Besides when bytes arrive, it is readable if `raised`, or if `sending` and there is room. */
void beacon_update(struct beacon *beacon, bool raised, bool sending);
