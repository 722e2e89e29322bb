/* Where a daemon listens when nobody says otherwise. */
#pragma once

#include "proto/error.h"

#include <sys/un.h>

#define ENDPOINT_VARIABLE "HCD_SOCKET"
#define ENDPOINT_SYSTEM "/run/hcd/hcd.sock"

struct endpoint_path {
    char text[256];
};

/*
 * $XDG_RUNTIME_DIR/hcd/hcd.sock, or else /tmp/hcd-UID/hcd.sock. Anyone can make the latter's
 * folder, so both ends check who owns it.
 */
struct endpoint_path endpoint_for_user(void);

/* Refuses a path that a socket address would cut short. */
bool endpoint_address(const char *path, struct sockaddr_un *address, struct error *error);
