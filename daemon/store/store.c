/* The store's life cycle. */
#include "daemon/store/arrays.h"
#include "daemon/store/devices.h"
#include "daemon/store/jobs.h"
#include "daemon/store/schema.h"
#include "daemon/store/state.h"

#include <stdlib.h>

static void destroy(struct store *store)
{
    spool_close(&store->spool);
    witness_close(&store->witness);
    database_close(&store->database);
    folder_close(&store->folder);
    free(store);
}

static bool recover(struct store *store, const char *folder, struct error *error)
{
    struct database *database = &store->database;
    uint64_t version;

    return folder_open(&store->folder, folder, error) && database_open(database, folder, error) &&
           schema_read_version(database, &version, error) &&
           witness_open(&store->witness, &store->folder, database, version == 0, error) &&
           schema_prepare(database, version, error) && spool_open(&store->spool, store, error) &&
           database_integer(database, PLAIN_QUERY("SELECT max(id) FROM blobs"), &store->last_blob,
                            error) &&
           ids_open(store, error) && database_measure(database, error);
}

struct store *store_open(uv_loop_t *loop, const struct store_options *options, struct error *error)
{
    struct store *store = calloc(1, sizeof *store);

    if (!store) {
        (void)error_no_memory(error);
        return NULL;
    }
    store->loop = loop;
    store->witness.fd = -1;
    store->max_bytes = options->max_bytes;
    if (!recover(store, options->folder, error) ||
        !committer_open(&store->committer, loop, &store->database, &store->witness, error)) {
        destroy(store);
        return NULL;
    }
    lanes_init(&store->lanes, &store->committer);
    expiry_init(&store->expiry, loop, options->keep_seconds);
    return store;
}

bool store_start(struct store *store, const struct store_replay *replay, struct error *error)
{
    struct database *database = &store->database;

    /* One transaction spares each query its own locking. */
    bool ok = database_run(database, PLAIN_QUERY("BEGIN"), error) &&
              (!replay->drained || stored_devices_replay_drained(database, replay, error)) &&
              (!replay->timing || stored_devices_replay_timings(database, replay, error)) &&
              (!replay->array || stored_arrays_replay(database, replay, error)) &&
              (!replay->job || stored_jobs_replay(database, replay, error));

    database_roll_back(database);
    if (!ok)
        return false;
    committer_resume(&store->committer);
    expiry_start(&store->expiry);
    return true;
}

struct store_usage store_usage(const struct store *store)
{
    return (struct store_usage){store->committer.database_bytes, store->spool.bytes,
                                store->max_bytes};
}

bool store_has_room(const struct store *store, uint64_t database_bytes, uint64_t bytes,
                    struct error *error)
{
    uint64_t used = database_bytes + store->spool.bytes;

    if (!store->max_bytes || used + bytes <= store->max_bytes)
        return folder_has_room(&store->folder, bytes, error);
    return error_set(error, ERROR_STORE_FAILED,
                     "the store is full: it holds %s, this needs %s, and store_size is %s",
                     text_bytes(used).text, text_bytes(bytes).text,
                     text_bytes(store->max_bytes).text);
}

void store_work_begins(struct store *store)
{
    store->work++;
}

static void on_committer_closed(uv_handle_t *handle)
{
    struct store *store = CONTAINER_OF(handle, struct store, committer.wake_loop);
    store_done *closed = store->closed;
    void *context = store->closed_context;

    destroy(store);
    if (closed)
        closed(context, NULL);
}

void store_work_ends(struct store *store)
{
    if (store->work == 1 && store->phase == STORE_DRAINING) {
        store->phase = STORE_RETURNING_IDS;
        ids_return(store);
    }
    if (--store->work == 0 && store->phase == STORE_RETURNING_IDS)
        committer_close(&store->committer, on_committer_closed);
}

static void on_timer_closed(uv_handle_t *handle)
{
    store_work_ends(CONTAINER_OF(handle, struct store, expiry.timer));
}

void store_close(struct store *store, store_done *closed, void *context)
{
    store->phase = STORE_DRAINING;
    store->closed = closed;
    store->closed_context = context;
    committer_resume(&store->committer);
    store_work_begins(store);
    uv_close((uv_handle_t *)&store->expiry.timer, on_timer_closed);
}
