/* What is remembered of devices: their timings, and which are drained. */
#pragma once

#include "daemon/store/database.h"

bool stored_devices_replay_drained(struct database *database, const struct store_replay *replay,
                                   struct error *error);

/* Leaves out damaged histories, which will be measured again. */
bool stored_devices_replay_timings(struct database *database, const struct store_replay *replay,
                                   struct error *error);
