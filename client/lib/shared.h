/* Shared arrays: the daemon's memfds mapped here, or mirrors of them; and leases, in lease.c. */
#pragma once

#include "client/lib/connection.h"
#include "proto/csr.h"

struct hcd_array {
    struct hcd *hcd;
    uint64_t id;
    struct view whole;
    char *memory;          /* NULL if it has no elements */
    struct mirror *mirror; /* which `memory` belongs to; NULL if it is mapped */
    bool is_temporary;     /* closing the handle removes the array */
    bool is_persistent;
    bool is_sparse; /* then `whole` is its bytes, and `csr` tells what lies where in them */
    struct csr csr;
};

/* Sends a request that is answered by an array's description and memory. */
struct hcd_array *shared_obtain(struct hcd *hcd, struct request *request, bool is_new,
                                struct error *error);

/* `ref` is a name or an id. */
struct hcd_array *shared_open(struct hcd *hcd, const msgpack_object *ref, struct error *error);

/* Removes an array without waiting. */
void shared_discard(struct hcd *hcd, uint64_t id);

/* Before a job uses an array: the daemon gets what a new mirror was filled with. */
bool shared_publish(struct hcd *hcd, uint64_t id, struct error *error);

/* Makes a view's memory valid, through a read lease that is released at once. */
bool shared_bring_home(struct hcd *hcd, uint64_t id, const struct view *view, struct error *error);

/* The three fields "offset", "shape" and "strides". */
void shared_pack_placement(msgpack_packer *packer, const struct view *view);
