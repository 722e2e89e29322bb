/*
 * Where requests wait for their spool files, and for earlier requests that they must not pass.
 *
 * Owners are spread over the lanes by uid. Sharing a lane only adds order. Loop only.
 */
#pragma once

#include "daemon/store/committer.h"

#define LANE_COUNT 64

struct lane {
    struct list waiting;
    unsigned orderings; /* of all that wait */
    uint64_t first_job; /* the earliest submission that waits, or 0 */
};

struct lanes {
    struct committer *committer;
    struct lane lanes[LANE_COUNT];
};

void lanes_init(struct lanes *lanes, struct committer *committer);

/* Passes the request to the committer as soon as it may go. */
void lanes_add(struct lanes *lanes, struct store_request *request);

/* After a spool write has ended. */
void lanes_advance(struct lanes *lanes);
