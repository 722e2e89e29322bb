/* Each device's tile parameters, which the store keeps among its timings, for one driver. */
#pragma once

#include "daemon/store/store.h"
#include "proto/tuning.h"

struct request;
struct server;

/* Uses them from now on, and answers the request once they are on disk. */
bool tuning_keep(struct request *request, int device, const struct tuning *tuning,
                 struct error *error);

/* Takes what was stored for the device, if it is the tuning for its present driver. */
void tuning_restore(struct server *server, int device, const struct store_timing *stored);
