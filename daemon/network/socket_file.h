/* The Unix socket's path: claiming it against other daemons, and opening it to the right users. */
#pragma once

#include "daemon/config.h"

/*
 * Makes the socket's folder, locks the path, and removes what a crashed daemon left there. `lock`
 * is to stay open until the daemon ends, and is the caller's even if this fails.
 */
bool socket_file_claim(const struct config *config, int *lock, struct error *error);

/* Makes the file. Returns a listening socket, or -1. */
int socket_file_listen(const struct config *config, struct error *error);
