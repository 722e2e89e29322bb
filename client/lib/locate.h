/* Finding the daemon's socket. */
#pragma once

#include "proto/channel.h"

/* How long a daemon may take to accept and greet a client. It may still be starting. */
#define LOCATE_PATIENCE_SECONDS 30

/* `address`, or if that is NULL the one in the environment. NULL stands for the default daemon. */
const char *locate_address(const char *address);

/* Makes a channel to such an address, on a blocking socket. On failure there is none. */
bool locate_daemon(const char *address, struct channel *channel, struct error *error);
