/* A worker's loop: obeys the daemon's messages for one device. */
#pragma once

#include "proto/channel.h"

struct worker_options {
    const char *cache_dir; /* or NULL */
    bool is_sandbox;       /* it confines itself, and gets nothing but errands */
};

/* Returns true once the daemon hangs up. It cleans up nothing: the process is to exit. */
bool worker_run(struct channel *channel, const struct worker_options *options, struct error *error);
