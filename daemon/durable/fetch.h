/* Bringing arrays from the store into memory, when they are first needed. */
#pragma once

#include "daemon/array.h"
#include "daemon/methods/methods.h"
#include "daemon/store/store.h"

/*
 * Reads the blob of an array that needs it into its home, which must exist, or joins the read that
 * is under way. `loaded` is called later, never within this call.
 */
bool fetch_load(struct array *array, store_done *loaded, void *context, struct error *error);

/*
 * Whether the store has nothing to add to what `ref` names: the array itself if it is a stored
 * job's output, and its bytes if they are needed. Otherwise the request either fails or is passed
 * to `again` later. A `ref` that is no REF is left for the request's method to refuse.
 */
bool fetch_array(struct request *request, const msgpack_object *ref, bool needs_bytes,
                 request_step *again);

/* Does that for every ref in the request's job, then has `handle` take over, perhaps at once. */
bool fetch_for_job(struct request *request, bool needs_bytes, method_handler *handle,
                   struct error *error);
