/*
 * The store's parts, for the files of this folder. All belongs to the loop, but for `database` and
 * `witness`, which the committer takes over, and what never changes after store_open.
 */
#pragma once

#include "daemon/store/expiry.h"
#include "daemon/store/folder.h"
#include "daemon/store/ids.h"
#include "daemon/store/lanes.h"
#include "daemon/store/spool.h"

struct store {
    uv_loop_t *loop;
    uint64_t max_bytes;
    struct folder folder;
    struct database database;
    struct witness witness;
    struct committer committer;
    struct lanes lanes;
    struct spool spool;
    struct expiry expiry;
    struct sequence sequences[STORE_SEQUENCE_COUNT];
    uint64_t last_blob;

    size_t work; /* requests and jobs on the pool, which closing waits for */
    enum { STORE_OPEN, STORE_DRAINING, STORE_RETURNING_IDS } phase;
    store_done *closed;
    void *closed_context;
};

void store_work_begins(struct store *store);
void store_work_ends(struct store *store);

/* Fails if `bytes` more would pass the cap or fill the disk. Either thread may ask. */
bool store_has_room(const struct store *store, uint64_t database_bytes, uint64_t bytes,
                    struct error *error);
