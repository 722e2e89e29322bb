/* Bringing arrays from the store into memory, when they are first needed. */
#pragma once

#include "daemon/array.h"
#include "daemon/request.h"

struct load_waiter {
    struct list link;
    void (*loaded)(void *context, const struct error *error);
    void *context;
};

/*
 * Reads the blob of an array that needs it into its home, which must exist, or joins the read that
 * is under way. The waiter is called later, never within this call.
 */
bool fetch_load(struct array *array, struct load_waiter *waiter, struct error *error);

/*
 * Whether the store has nothing to add to what `ref` names: the array itself if it is a stored
 * job's output, and its bytes if they are needed. Otherwise the request either fails or is passed
 * to `again` later. A `ref` that is no REF is left for the request's method to refuse.
 */
bool fetch_array(struct request *request, const msgpack_object *ref, bool needs_bytes,
                 request_step *again);
