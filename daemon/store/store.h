/*
 * The store: all that outlasts the daemon. Jobs, persistent arrays, timings and drained devices.
 *
 * Call it from the loop only. SQLite runs on the store's own thread, large files on libuv's pool.
 *
 * Requests. A function that takes a callback queues a request. If it returns false (no memory),
 * the callback never runs. Otherwise it runs exactly once, on the loop, never within the call, and
 * after the commit. Its `error` is NULL on success; a request that failed has changed nothing. What
 * a callback is shown lasts until it returns. A store_done callback may be NULL. Arguments are
 * copied during the call, except the bytes of large contents.
 *
 * Order. One owner's submissions, finishes and array changes are committed and called back in the
 * order of the calls, with one exception that keeps large writes from holding up the rest:
 * submissions and finishes that replace no array may pass each other. Even so, a job's finish
 * never passes its own submission. Look-ups and reads see at least all that has been called back.
 */
#pragma once

#include "proto/view.h"

#include <sys/types.h>
#include <uv.h>

struct store;

typedef void store_done(void *context, const struct error *error);

struct store_bytes {
    const void *data;
    size_t size;
};

/* Blobs */

/*
 * The bytes of an array. A blob never changes, and goes with the last job or array that uses it.
 * Its id is for passing back to the store; keep it out of documents and results.
 *
 * Going in, a content is one of:
 *   {0}                 none
 *   {.data, .size}      new bytes; `data` is not NULL even if `size` is 0
 *   {.blob}             a blob that is stored; ERROR_DATA_LOST if it has gone
 *   {.blob, .data, .size}  shares that blob if it is stored or on its way, else writes the bytes
 * The call fills in `blob` before it returns. To snapshot an array once for each version, keep that
 * id beside the version and pass it with the bytes next time. There is nothing to release.
 * Up to LIMIT_SMALL_ARRAY_BYTES are copied at once; more must stay mapped until the callback.
 *
 * Coming out, `blob` and `size` are set (both 0 for none) and `data` is NULL.
 */
struct store_content {
    uint64_t blob;
    const void *data;
    uint64_t size;
};

/*
 * Fills `into`, which must stay mapped until the callback, with the whole blob. Fails with
 * ERROR_DATA_LOST if the blob has gone, is damaged or is not `size` bytes long.
 */
bool store_blob_read(struct store *store, uint64_t blob, void *into, uint64_t size,
                     store_done *done, void *context, struct error *error);

/* Ids */

enum store_sequence { STORE_JOB_IDS, STORE_ARRAY_IDS, STORE_SEQUENCE_COUNT };

/*
 * The next id, from 1, at once; also for jobs and arrays that are not stored. No restart repeats
 * it. Fails only if the disk has taken no write for the last half million ids.
 */
bool store_take_id(struct store *store, enum store_sequence which, uint64_t *id,
                   struct error *error);

/* Jobs */

/* The numbers are part of the stored format. A running job is stored as queued. */
enum store_state { STORE_QUEUED, STORE_DONE, STORE_FAILED, STORE_CANCELLED, STORE_STATE_COUNT };

#define STORE_DIGEST_BYTES 16

struct store_output {
    struct store_content content;
    uint64_t array; /* the id by which store_job_get_by_output finds it, or 0 */
};

struct store_job {
    uint64_t id;
    uid_t owner;
    const char *key;                    /* or NULL; unique among the owner's stored jobs */
    uint8_t digest[STORE_DIGEST_BYTES]; /* with a key: of all that makes two jobs the same */
    const char *label;                  /* or NULL */
    double submitted;                   /* seconds since 1970, like the other times */
    int document_version;               /* the daemon's, for both document and result */
    struct store_bytes document;
    struct store_content *inputs; /* by operand; dropped once done, but kept after a failure */
    size_t input_count;

    /* The rest is ignored by store_job_submit. */
    enum store_state state;
    double started, finished;
    struct store_bytes result;
    /*
     * Why it failed or was cancelled, or NULL. A job whose record is damaged comes with
     * ERROR_DATA_LOST here, and neither document nor result: if it is queued, finish it as failed.
     */
    const struct error *error;
    struct store_output *outputs; /* by operand */
    size_t output_count;
};

/*
 * `id` is the job's own, or that of the first job with the same key and digest, in which case
 * nothing was stored. The same key with another digest is ERROR_KEY_CONFLICT. A store at its cap,
 * like a full disk, is ERROR_STORE_FAILED. Submit the jobs of one owner in the order of their ids.
 */
typedef void store_submitted(void *context, uint64_t id, const struct error *error);

bool store_job_submit(struct store *store, struct store_job *job, store_submitted *submitted,
                      void *context, struct error *error);

/* Answers as if the job were submitted, but stores nothing: `id` is 0 if its key is new. */
bool store_job_find_key(struct store *store, const struct store_job *job,
                        store_submitted *submitted, void *context, struct error *error);

/*
 * Queues a failed or cancelled job again; ERROR_NOT_FOUND if the owner has no such job. `turn` is
 * a new job id, which gives it its place in a replay. The cap does not apply.
 */
bool store_job_requeue(struct store *store, uid_t owner, uint64_t id, uint64_t turn,
                       store_done *done, void *context, struct error *error);

/* A persistent array. Its elements are dense in `order`. */
struct store_array {
    uint64_t id;
    uid_t owner;
    const char *name; /* or NULL; unique among the owner's persistent arrays */
    enum dtype dtype;
    int rank;
    int64_t shape[LIMIT_RANK];
    enum array_order order;
    struct store_bytes sparse; /* the daemon's record of the matrix that it holds; or empty */
    struct store_content content;
};

struct store_outcome {
    uint64_t id;
    uid_t owner;
    enum store_state state; /* any but STORE_QUEUED */
    double started, finished;
    struct store_bytes result;    /* may be empty */
    const struct error *error;    /* or NULL */
    struct store_output *outputs; /* by operand */
    size_t output_count;
    /*
     * The persistent arrays that the job wrote. Each gets this type, shape, order and content, and
     * keeps the rest; one that has been removed stays so.
     */
    struct store_array *arrays;
    size_t array_count;
};

/*
 * Finishes a queued job and replaces the arrays in one transaction. ERROR_NOT_FOUND if no such job
 * is queued. The cap does not apply. If the disk is full, the job stays queued in the store
 * and runs again after a restart: let no job build on an array that it wrote until this succeeds.
 */
bool store_job_finish(struct store *store, struct store_outcome *outcome, store_done *done,
                      void *context, struct error *error);

/* `job` is NULL on an error, which is ERROR_NOT_FOUND if it was never stored or has expired. */
typedef void store_found(void *context, const struct store_job *job, const struct error *error);

/* Anybody's job: the caller checks the owner. */
bool store_job_get(struct store *store, uint64_t id, store_found *found, void *context,
                   struct error *error);

/* The job that has an output with this array id. */
bool store_job_get_by_output(struct store *store, uint64_t array, store_found *found, void *context,
                             struct error *error);

#define STORE_ANY_OWNER ((uid_t)-1)

struct store_filter {
    uid_t owner;       /* or STORE_ANY_OWNER */
    const char *label; /* or NULL for any */
    unsigned states;   /* bits 1 << state, or 0 for any */
    uint64_t before;   /* only ids below this, to get the next page; or 0 */
    size_t limit;
};

/* Newest first, with documents and results, but without inputs and outputs. */
typedef void store_listed(void *context, const struct store_job *jobs, size_t count,
                          const struct error *error);

bool store_job_list(struct store *store, const struct store_filter *filter, store_listed *listed,
                    void *context, struct error *error);

/* One owner's jobs with one label. */
struct store_group {
    uint64_t counts[STORE_STATE_COUNT];
    uint64_t *unfinished; /* the ids of those that failed or were cancelled, oldest first */
};

/* `group` is NULL on an error. */
typedef void store_surveyed(void *context, const struct store_group *group,
                            const struct error *error);

bool store_job_survey(struct store *store, uid_t owner, const char *label, store_surveyed *surveyed,
                      void *context, struct error *error);

/* Persistent arrays */

/*
 * Stores the array in place of any with its id and any of its owner's with its name. Refused like
 * a submission when the store is full.
 */
bool store_array_put(struct store *store, struct store_array *array, store_done *done,
                     void *context, struct error *error);

/* Succeeds also if there is no such array. */
bool store_array_remove(struct store *store, uid_t owner, uint64_t id, store_done *done,
                        void *context, struct error *error);

/* Devices, each known by a text that identifies it across restarts */

struct store_timing {
    const char *device;
    const char *key;
    struct store_bytes history;
};

/* Each replaces what was saved for its device and key. */
bool store_timings_save(struct store *store, const struct store_timing *timings, size_t count,
                        store_done *done, void *context, struct error *error);

bool store_set_drained(struct store *store, const char *device, bool drained, store_done *done,
                       void *context, struct error *error);

/* Life cycle: store_open, store_start, requests, store_close */

struct store_options {
    const char *folder;  /* made, with its parents, if need be */
    uint64_t max_bytes;  /* of database and spool together; 0 for no cap */
    double keep_seconds; /* finished jobs expire after this long, without being asked */
};

/* Locks the folder (ERROR_EXISTS if another daemon has it), and checks and tidies what is there. */
struct store *store_open(uv_loop_t *loop, const struct store_options *options, struct error *error);

/* Called in the order of the members; any may be NULL. Returning false fails store_start. */
struct store_replay {
    void *context;
    bool (*drained)(void *context, const char *device, struct error *error);
    bool (*timing)(void *context, const struct store_timing *timing, struct error *error);
    bool (*array)(void *context, const struct store_array *array, struct error *error);
    bool (*job)(void *context, const struct store_job *job,
                struct error *error); /* queued, in turn */
};

/*
 * Replays what is stored before it returns, reading no array's bytes, and then starts to serve
 * requests. The replay's callbacks may make some. Close the store even if this fails.
 */
bool store_start(struct store *store, const struct store_replay *replay, struct error *error);

struct store_usage {
    uint64_t database_bytes, spool_bytes, max_bytes;
};

/* As of the last commit that was called back. */
struct store_usage store_usage(const struct store *store);

/*
 * Completes all requests, also those that their callbacks make, then unlocks the folder, frees the
 * store and calls `closed`. Until then an open store keeps the loop running.
 */
void store_close(struct store *store, store_done *closed, void *context);
