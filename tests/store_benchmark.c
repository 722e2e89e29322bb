/*
 * Usage: store_benchmark NEW_FOLDER
 *
 * Pipelined small submissions against SQLite committing the same bytes one row at a time, and the
 * time to restart with all of them queued. The folder is left for the caller to remove.
 */
#include "daemon/store/store.h"

#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define ROUNDS 5
#define JOBS 20000
#define ROWS 2000
#define IN_FLIGHT 256
#define DOCUMENT_BYTES 200
#define INPUT_BYTES 256

struct run {
    uv_loop_t loop;
    struct store *store;
    int sent, acknowledged, replayed;
};

static const char bytes[DOCUMENT_BYTES + 2 * INPUT_BYTES];

static void require(bool ok, const char *cause)
{
    if (!ok) {
        fprintf(stderr, "store_benchmark: %s\n", cause);
        exit(1);
    }
}

static double now(void)
{
    return (double)uv_hrtime() / 1e9;
}

static double rows_per_second(sqlite3 *peer)
{
    sqlite3_stmt *insert;
    double start = now();

    require(sqlite3_prepare_v2(peer, "INSERT INTO jobs VALUES (?)", -1, &insert, NULL) == SQLITE_OK,
            "cannot prepare the peer's statement");
    sqlite3_bind_blob(insert, 1, bytes, sizeof bytes, SQLITE_STATIC);
    for (int i = 0; i < ROWS; i++) {
        require(sqlite3_step(insert) == SQLITE_DONE, "the peer cannot write");
        sqlite3_reset(insert);
    }
    sqlite3_finalize(insert);
    return ROWS / (now() - start);
}

static void on_submitted(void *context, uint64_t id, const struct error *error)
{
    (void)id;
    if (error)
        require(false, error->message);
    ((struct run *)context)->acknowledged++;
}

static void submit(struct run *run)
{
    struct store_input input = {.content = {.data = bytes, .size = INPUT_BYTES}};
    struct store_job job = {.document = {bytes, DOCUMENT_BYTES}, .inputs = {input, input}};
    struct error error;

    require(store_take_id(run->store, STORE_JOB_IDS, &job.id, &error) &&
                store_job_submit(run->store, &job, on_submitted, run, &error),
            error.message);
}

static double jobs_per_second(struct run *run)
{
    double start = now();

    for (run->sent = run->acknowledged = 0; run->acknowledged < JOBS;) {
        for (; run->sent < MIN(JOBS, run->acknowledged + IN_FLIGHT); run->sent++)
            submit(run);
        uv_run(&run->loop, UV_RUN_ONCE);
    }
    return JOBS / (now() - start);
}

static bool on_replayed(void *context, const struct store_job *job, struct error *error)
{
    (void)job, (void)error;
    ((struct run *)context)->replayed++;
    return true;
}

static void open_store(struct run *run, const char *folder)
{
    struct error error;

    run->store = store_open(&run->loop, &(struct store_options){folder, 0, 3600}, &error);
    require(run->store &&
                store_start(run->store, &(struct store_replay){run, .job = on_replayed}, &error),
            error.message);
}

static void close_store(struct run *run)
{
    store_close(run->store, NULL, NULL);
    uv_run(&run->loop, UV_RUN_DEFAULT);
}

static sqlite3 *open_peer(const char *folder)
{
    char *path = sqlite3_mprintf("%s/peer.db", folder);
    sqlite3 *peer = NULL;

    require(path && sqlite3_open(path, &peer) == SQLITE_OK &&
                sqlite3_exec(peer,
                             "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                             "CREATE TABLE jobs (job BLOB)",
                             NULL, NULL, NULL) == SQLITE_OK,
            "cannot make the peer's database");
    sqlite3_free(path);
    return peer;
}

int main(int count, char **arguments)
{
    struct run run = {0};
    double rows = 0, jobs = 0;

    require(count == 2 && access(arguments[1], F_OK) < 0, "name a folder that does not exist yet");
    require(uv_loop_init(&run.loop) == 0, "cannot make a loop");
    open_store(&run, arguments[1]);

    sqlite3 *peer = open_peer(arguments[1]);

    for (int round = 0; round < ROUNDS; round++) {
        double row_rate = rows_per_second(peer), job_rate = jobs_per_second(&run);

        rows = MAX(rows, row_rate);
        jobs = MAX(jobs, job_rate);
    }
    sqlite3_close(peer);
    close_store(&run);
    printf("one row a commit: %.0f/s\npipelined jobs: %.0f/s (%.1f x)\n", rows, jobs, jobs / rows);

    double start = now();

    open_store(&run, arguments[1]);
    printf("restart with %d queued: %.3f s\n", run.replayed, now() - start);
    close_store(&run);
    return uv_loop_close(&run.loop) == 0 ? 0 : 1;
}
