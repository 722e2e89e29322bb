#include "daemon/store/committer.h"

#include <errno.h>

/* These bound a transaction's share of the log, and how long its callbacks occupy the loop. */
#define BATCH_REQUESTS 1024
#define BATCH_BYTES (4 * MIB)

static void move_all(struct list *to, struct list *from)
{
    for (struct store_request *request; (request = list_first(from, struct store_request, link));) {
        list_remove(&request->link);
        list_append(to, &request->link);
    }
}

/* Whether the transaction may go on: the request succeeded, or was refused before it wrote. */
static bool run_request(struct database *database, struct store_request *request)
{
    int changes = sqlite3_total_changes(database->connection);
    uint64_t faults = database->faults;

    request->dropped = NULL;
    request->lacks_memory = false;
    for (size_t i = 0; i < request->part_count; i++)
        request->parts[i].is_recorded = false;

    bool ok = request->run(request, database, &request->error) &&
              (!request->lacks_memory || error_no_memory(&request->error));

    request->failed = !ok;
    return ok ||
           (database->faults == faults && sqlite3_total_changes(database->connection) == changes);
}

/* Runs the requests from `first` up to `end`. If that fails, the one to blame has the error. */
static bool transact(struct committer *committer, struct list *first, const struct list *end)
{
    struct database *database = committer->database;
    int changes = sqlite3_total_changes(database->connection);
    struct store_request *leader = CONTAINER_OF(first, struct store_request, link);
    uint64_t used_bytes = database->used_bytes;
    bool ok = database_run(database, PLAIN_QUERY("BEGIN"), &leader->error);

    for (struct list *link = first; ok && link != end; link = link->next)
        ok = run_request(database, CONTAINER_OF(link, struct store_request, link));

    bool has_written = sqlite3_total_changes(database->connection) != changes;
    if (ok && database_measure(database, &leader->error) &&
        (has_written ? witness_commit(committer->witness, database, &leader->error)
                     : database_run(database, PLAIN_QUERY("COMMIT"), &leader->error)))
        return true;
    leader->failed = true;
    database_roll_back(database);
    database->used_bytes = used_bytes;
    return false;
}

/* Failures are rare, so finding the culprit by trying each alone beats a savepoint for each. */
static void commit_batch(struct committer *committer, struct list *batch)
{
    if (transact(committer, batch->next, batch) || batch->next == batch->prev)
        return;
    for (struct list *link = batch->next; link != batch; link = link->next)
        transact(committer, link, link->next);
}

/* False when it is time to stop. */
static bool take_batch(struct committer *committer, struct list *batch)
{
    size_t count = 0, bytes = 0;

    pthread_mutex_lock(&committer->mutex);
    while (committer->phase == COMMITTER_PAUSED ||
           (committer->phase == COMMITTER_RUNNING && list_empty(&committer->queued)))
        pthread_cond_wait(&committer->wake_thread, &committer->mutex);
    list_for_each (request, &committer->queued, struct store_request, link) {
        list_remove(&request->link);
        list_append(batch, &request->link);
        bytes += request->bytes;
        if (++count == BATCH_REQUESTS || bytes >= BATCH_BYTES)
            break;
    }
    pthread_mutex_unlock(&committer->mutex);
    return count > 0;
}

static void *serve(void *argument)
{
    struct committer *committer = argument;
    struct list batch;

    list_init(&batch);
    while (take_batch(committer, &batch)) {
        commit_batch(committer, &batch);
        pthread_mutex_lock(&committer->mutex);
        move_all(&committer->committed, &batch);
        committer->committed_bytes = committer->database->used_bytes;
        pthread_mutex_unlock(&committer->mutex);
        uv_async_send(&committer->wake_loop);
    }
    return NULL;
}

static void on_committed(uv_async_t *handle)
{
    struct committer *committer = CONTAINER_OF(handle, struct committer, wake_loop);
    struct list committed;

    list_init(&committed);
    pthread_mutex_lock(&committer->mutex);
    move_all(&committed, &committer->committed);
    committer->database_bytes = committer->committed_bytes;
    pthread_mutex_unlock(&committer->mutex);
    list_for_each (request, &committed, struct store_request, link)
        store_request_complete(request);
}

static void set_phase(struct committer *committer, enum committer_phase phase)
{
    pthread_mutex_lock(&committer->mutex);
    committer->phase = phase;
    pthread_mutex_unlock(&committer->mutex);
    pthread_cond_signal(&committer->wake_thread);
}

static void stop_thread(struct committer *committer)
{
    set_phase(committer, COMMITTER_STOPPING);
    pthread_join(committer->thread, NULL);
}

bool committer_open(struct committer *committer, uv_loop_t *loop, struct database *database,
                    struct witness *witness, struct error *error)
{
    *committer = (struct committer){
        .database = database,
        .witness = witness,
        .database_bytes = database->used_bytes,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .wake_thread = PTHREAD_COND_INITIALIZER,
        .committed_bytes = database->used_bytes,
    };
    list_init(&committer->queued);
    list_init(&committer->committed);
    errno = pthread_create(&committer->thread, NULL, serve, committer);
    if (errno)
        return error_errno(error, ERROR_SYSTEM, "cannot start the store's thread");
    pthread_setname_np(committer->thread, "hcd-store");

    int status = uv_async_init(loop, &committer->wake_loop, on_committed);

    if (status < 0) {
        stop_thread(committer);
        return error_set(error, ERROR_SYSTEM, "cannot start the store: %s", uv_strerror(status));
    }
    return true;
}

void committer_resume(struct committer *committer)
{
    set_phase(committer, COMMITTER_RUNNING);
}

void committer_add(struct committer *committer, struct store_request *request)
{
    pthread_mutex_lock(&committer->mutex);
    list_append(&committer->queued, &request->link);
    pthread_mutex_unlock(&committer->mutex);
    pthread_cond_signal(&committer->wake_thread);
}

void committer_close(struct committer *committer, uv_close_cb closed)
{
    stop_thread(committer);
    uv_close((uv_handle_t *)&committer->wake_loop, closed);
}
