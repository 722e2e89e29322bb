/* A worker's loop: one thread takes the daemon's messages, enqueues them, and reports. */
#pragma once

#include "proto/channel.h"

/* Serves until the daemon hangs up, which is success. What it opened ends with the process. */
bool worker_run(struct channel *channel, const char *program_cache, struct error *error);
