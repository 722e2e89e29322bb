/* Any file as a vector of uint8. A regular one is read straight into the memory that a job uses. */
#pragma once

#include "client/cli/held.h"

/* "-" is standard input. */
bool bytes_read(struct held *held, struct client *client, const char *path, enum place place,
                struct error *error);
