/*
 * An arena: homes for one user's small operands, which cost no system call to make or free.
 *
 * It is a few slabs, each a segment cut into equal slots. Clients never see them, and the
 * bookkeeping is kept out of them, where no stray kernel can reach it.
 */
#pragma once

#include "daemon/segment.h"
#include "proto/list.h"

#define ARENA_CLASSES 5 /* slots of 256 bytes, and each fourfold up to LIMIT_SMALL_ARRAY_BYTES */

struct arena {
    struct server *server;
    struct list slabs[ARENA_CLASSES]; /* those with a free slot come first */
};

struct slot {
    struct slab *slab;
    struct segment *segment; /* mapped */
    uint64_t offset;
};

void arena_init(struct arena *arena, struct server *server);
void arena_close(struct arena *arena);

/* The slot holds whatever the user last had in it. */
bool arena_take(struct arena *arena, uint64_t size, struct slot *slot, struct error *error);
void arena_give_back(struct arena *arena, const struct slot *slot);

/* Frees the empty slabs, but for one of each class. */
void arena_trim(struct arena *arena);
