/* What became of each of many jobs: a line at once, or JSON at the end. */
#pragma once

#include "client/cli/client.h"

struct tally {
    const struct client *client;
    bool is_list; /* in JSON, however many there are */
    struct buffer json;
    uint32_t count, failures;
    bool has_failed_job; /* rather than only faulty input */
};

void tally_begin(struct tally *tally, const struct client *client, bool is_list);

/* `id` is 0 for a job that never got one. `key` may be empty, and `failure` NULL. */
void tally_add(struct tally *tally, uint64_t id, const char *key, const char *state,
               const struct error *failure);
void tally_fail(struct tally *tally, uint64_t id, const char *key, const struct error *failure);

/* Fails if any job did. If the list is not whole, `error` already tells why. */
bool tally_end(struct tally *tally, bool is_whole, struct error *error);

/* Whether there is no use in going on to the next job. */
static inline bool tally_must_stop(const struct client *client, const struct error *error)
{
    return client->is_cut_off || error->code == ERROR_DISCONNECTED || error->code == ERROR_STOPPING;
}
