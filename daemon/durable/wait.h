/* Answering `wait` from the store, which is where every durable job's result comes from. */
#pragma once

#include "daemon/request.h"

/* For a job that is not open. */
void wait_for_stored(struct request *request, uint64_t id);
