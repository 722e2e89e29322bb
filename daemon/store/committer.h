/*
 * The store's thread. It runs whatever has queued up as one transaction, so that many requests
 * share an fsync, and hands them back to the loop in the same order. Call it from the loop.
 */
#pragma once

#include "daemon/store/request.h"
#include "daemon/store/witness.h"

#include <pthread.h>

struct committer {
    struct database *database;
    struct witness *witness;
    uint64_t database_bytes; /* the loop's copy of `committed_bytes` */
    pthread_t thread;
    uv_async_t wake_loop;

    pthread_mutex_t mutex; /* for the rest */
    pthread_cond_t wake_thread;
    enum committer_phase { COMMITTER_PAUSED, COMMITTER_RUNNING, COMMITTER_STOPPING } phase;
    struct list queued, committed;
    uint64_t committed_bytes;
};

/* It begins paused, and leaves the database to the loop until it is resumed. */
bool committer_open(struct committer *committer, uv_loop_t *loop, struct database *database,
                    struct witness *witness, struct error *error);
void committer_resume(struct committer *committer);

void committer_add(struct committer *committer, struct store_request *request);

/* Once every request is complete. `closed` is given `wake_loop`. */
void committer_close(struct committer *committer, uv_close_cb closed);
