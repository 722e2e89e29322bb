/*
 * Host memory: the backings that are arrays' homes, within --host-memory and each user's quota.
 *
 * A backing belongs to the scheduler's array, and goes with DECIDE_ARRAY_CLOSED. So it outlives the
 * daemon's array for as long as a worker may still touch it.
 */
#pragma once

#include "daemon/arena.h"
#include "proto/order.h"

struct user;

enum backing_use {
    BACKING_PRIVATE, /* no client will see it: it may share a segment, and holds anything */
    BACKING_OUTPUT,  /* a client may map it once it is overwritten: it holds anything */
    BACKING_ZEROED,  /* a client may map it at once */
};

struct backing {
    struct list link;
    struct user *user;
    uint64_t size;
    struct slot slot; /* its segment is NULL while there is no home; its slab, if that is `own` */
    struct segment own;
    bool is_charged;
    bool is_shared; /* a client has had its memfd */
    double expiry;  /* of a spare */
};

struct memory {
    uint64_t array_bytes; /* charged */
    struct list backings;
    struct list spares; /* large homes that workers still have mapped and pinned; oldest first */
    size_t spare_count;
    uint64_t spare_bytes;
};

void memory_init(struct memory *memory);
void memory_close(struct server *server);

/* What counts against --host-memory: arrays, and the workers' SVM pools. */
uint64_t memory_used(const struct server *server);

/* Whether the user could have that much more now, after dropping what is only cached. */
bool memory_admit(struct user *user, uint64_t size, struct error *error);

/* Whether the user could have that much if nothing else were held. */
bool memory_could_admit(const struct user *user, uint64_t size, struct error *error);

/* Frees the spares that went unused. Returns whether some are left. */
bool memory_sweep(struct server *server, double now);

/* It has no home yet, and costs nothing. */
struct backing *backing_new(struct user *user, uint64_t size, struct error *error);

bool backing_allocate(struct backing *backing, enum backing_use use, struct error *error);

/* Makes a client's memfd the home. Takes the descriptor if it succeeds. */
bool backing_adopt(struct backing *backing, const struct segment *segment, struct error *error);

static inline bool backing_has_home(const struct backing *backing)
{
    return backing->slot.segment;
}

struct home backing_home(const struct backing *backing);

/* Maps its home, without touching it, unless it is mapped already. */
bool backing_map(struct backing *backing, struct error *error);

/* Of one that is mapped. */
static inline char *backing_bytes(const struct backing *backing)
{
    return backing->slot.segment->mapping + backing->slot.offset;
}

/* To one that is mapped, from any thread. */
void backing_write(const struct backing *backing, uint64_t offset, const void *bytes, size_t size);

/* Leaves it without a home. No worker may be using that. */
void backing_vacate(struct backing *backing);

/* Stops counting a backing that is about to be freed. */
void backing_discharge(struct backing *backing);
void backing_free(struct backing *backing);
