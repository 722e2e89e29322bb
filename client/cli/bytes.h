/* Any file as a vector of uint8. A regular one is read straight into the memory that a job uses. */
#pragma once

#include "client/cli/held.h"

/* "-" is standard input. */
bool bytes_read(struct held *held, struct client *client, const char *path, enum place place,
                struct error *error);

/* Files one after the other. `sizes` gets the size of each. */
bool bytes_join(struct held *held, struct client *client, const char *const *paths, uint64_t *sizes,
                size_t count, enum place place, struct error *error);
