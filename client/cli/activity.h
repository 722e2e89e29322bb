/* What the daemon has been doing, from the difference between two looks at its counters. */
#pragma once

#include "client/cli/client.h"

/* A zeroed one may be closed. */
struct look {
    struct answer status, devices, running, queued;
};

/* Lists up to `most_jobs` of each state. Close it also when this fails. */
bool look_take(struct look *look, struct client *client, int most_jobs, struct error *error);
void look_close(struct look *look);

/*
 * {"status", "seconds", "jobs_per_second", "devices", "clients", "jobs"}. A device has gained
 * "load", "memory_load", "upload_rate" and "download_rate". A client has gained "share", of all
 * device time; the largest comes first, and a user's stored jobs count as one client. It lives in
 * `zone`, and points into `after`.
 */
bool activity_between(const struct look *before, const struct look *after, msgpack_zone *zone,
                      msgpack_object *activity, struct error *error);
