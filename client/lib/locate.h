/* Finding the daemon's socket. */
#pragma once

#include "proto/error.h"

/* How long a daemon may take to accept and greet a client. It may still be starting. */
#define LOCATE_PATIENCE_SECONDS 30

/* Connects a blocking socket to `address`, or if that is NULL to the default daemon. */
bool locate_daemon(const char *address, int *connected, struct error *error);
