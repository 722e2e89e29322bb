/*
 * A job's `after`. The scheduler sees to the jobs that are still open; those that have finished are
 * looked up here, in memory and then in the store.
 */
#pragma once

#include "proto/error.h"

#include <msgpack.h>

struct after;

typedef void after_resolved(struct after *after, const struct error *error);

struct after {
    struct user *user;
    uint64_t *ids; /* of the jobs not yet known to be done */
    size_t count;
    bool allows_expired; /* the ids were checked once, so one that has no record was done */
    after_resolved *resolved;
};

/* `list` may be NULL. Free it even if this fails. */
bool after_parse(struct after *after, struct user *user, const msgpack_object *list,
                 struct error *error);
void after_free(struct after *after);

/*
 * Drops the jobs that are done. Calls back, perhaps at once, when all that are left are open, or
 * with the reason why the job cannot run.
 */
void after_resolve(struct after *after, after_resolved *resolved);

/* Fails if a prerequisite did. `cause` is why it failed or was cancelled, or NULL if it is done. */
bool after_check_outcome(uint64_t id, const struct error *cause, struct error *error);
