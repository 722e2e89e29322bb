/*
 * A request: one unit of work for the store, which begins and ends on the loop.
 *
 * Once sent, it waits in its lane while large contents are written. Then the committer calls `run`,
 * and after the commit the loop completes it, which calls `reply`.
 *
 * It belongs to one thread at a time. Each kind embeds it as its first member.
 */
#pragma once

#include "daemon/store/database.h"
#include "proto/list.h"

/* One owner's requests keep their order if they have one of these in common. */
enum ordering {
    AMONG_SUBMISSIONS = 1,
    AMONG_FINISHES = 2,
    AMONG_ALL = AMONG_SUBMISSIONS | AMONG_FINISHES,
};

/* A content that a request brings or names. Its blob is 0 if there is none. */
struct part {
    struct store_content content; /* `data` only if it is small, and then a copy */
    struct spool_file *file;      /* if it is large; pinned */
    bool is_recorded;             /* `run` has made sure of its row */
};

struct dropped_blob {
    struct dropped_blob *next;
    uint64_t id;
};

struct store_request;

/* Within a transaction. It is called again if that is rolled back, so it must start afresh. */
typedef bool store_request_run(struct store_request *request, struct database *database,
                               struct error *error);
typedef void store_request_reply(struct store_request *request, const struct error *error);

struct store_request {
    struct list link;
    struct store *store;
    store_request_run *run;
    store_request_reply *reply; /* by default, calls `done` */
    store_done *done;
    void *context;

    uid_t owner;
    unsigned ordering;
    uint64_t job; /* that it submits or finishes */

    struct part *parts; /* in the embedding structure */
    size_t part_count;
    struct dropped_blob *dropped; /* the blobs whose rows `run` deleted */

    struct allocation *allocations;
    size_t bytes; /* in them: roughly what it adds to the database */
    bool lacks_memory;

    bool failed;
    struct error error;
};

/* `size` is that of the embedding structure, which is zeroed. */
void *store_request_new(struct store *store, size_t size, store_request_run *run, store_done *done,
                        void *context, struct error *error);

/*
 * Memory that goes with the request. A failure gives NULL and sets `lacks_memory`, which fails the
 * request when it is sent or has run. Copying a null pointer gives one.
 */
void *store_request_allocate(struct store_request *request, size_t size);
void *store_request_copy(struct store_request *request, const void *data, size_t size);
const char *store_request_copy_text(struct store_request *request, const char *text);

/* Frees the request if it fails. */
bool store_request_send(struct store_request *request, struct error *error);

void store_request_complete(struct store_request *request);
