/*
 * Leases: turns at an array's home among the jobs that use it, for a client or for the daemon.
 *
 * Each is opened for a request. Whoever opened it closes it, whether it was granted or failed.
 */
#pragma once

#include "daemon/array.h"
#include "daemon/dispatch.h"
#include "daemon/request.h"

struct lease;

/* Called once, never from inside lease_open. `error` is NULL if the lease is granted. */
typedef void lease_answered(struct lease *lease, const struct error *error);

struct lease {
    struct ticket ticket;
    struct list link; /* in its connection, while it waits and while the client holds it */
    struct request *request;
    struct array *array;
    struct backing *backing; /* the array's, when the lease was opened */
    struct view view;
    enum access access;
    lease_answered *answered;
    bool is_granted, is_closed;
    unsigned pins;
    uint64_t id; /* by which the client knows it */
};

struct lease *lease_open(struct request *request, struct array *array, const struct view *view,
                         enum access access, lease_answered *answered, struct error *error);

/* Takes a struct lease, or NULL; untyped so that it can be a callback. */
void lease_close(void *opened);

/* A closed, pinned lease leaves its list at once, but keeps its turn until it is unpinned. */
void lease_pin(struct lease *lease);
void lease_unpin(void *pinned);

void lease_on_granted(struct lease *lease);
void lease_on_failed(struct lease *lease);

void leases_fail_waiting(struct connection *connection, const struct error *reason);
void leases_release_held(struct connection *connection);
