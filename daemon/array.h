/*
 * Arrays, and each user's table of them.
 *
 * An array is counted. Each job, lease and unsent reply that uses it holds a reference, and one
 * more is held while it is listed (has an id that clients can use) or lingers (is a client's memfd
 * that may well come again).
 */
#pragma once

#include "daemon/memory.h"
#include "proto/csr.h"

#include <msgpack.h>
#include <uthash.h>

struct connection;

enum array_kind {
    ARRAY_VOLATILE,
    ARRAY_PERSISTENT, /* a blob in the store, which only durable jobs replace */
    ARRAY_RESULT,     /* a blob in the store: a finished durable job's output */
};

struct array {
    struct user *user;
    unsigned references;
    enum array_kind kind;
    struct sched_array *sched;
    struct backing *backing;
    uint64_t version;

    struct view view;    /* dense; as of the last job submitted */
    struct view settled; /* as of the last job finished */
    unsigned reshapers;  /* the open jobs between the two */
    struct csr *sparse;  /* or NULL. Its views are then of uint8. */

    uint64_t id;
    char *name;
    bool is_listed;
    struct inode inode; /* once its backing is shared */
    struct list keeper; /* in a connection if it is listed without a name; or lingering */
    struct connection *lingers_for;
    double expiry;
    UT_hash_handle by_id, by_name, by_inode;

    uint64_t blob;                    /* its stored bytes, or its last snapshot; or 0 */
    uint64_t blob_version;            /* the version that the snapshot shows */
    char *literal;                    /* or NULL. In place of a blob: bytes from its job's record */
    bool needs_load;                  /* its home, if it has one, does not hold its blob */
    struct load *load;                /* under way; or NULL */
    unsigned chunk_writes;            /* array.write requests that wait or copy */
    bool is_being_stored;             /* it is on its way to being persistent */
    struct job *writer;               /* the durable job that is loaded to write it */
    struct list in_demand;            /* while it has durable users */
    size_t durable_users;             /* operands of open durable jobs, if it is persistent */
    size_t durable_writers, sleepers; /* those of them that write, and those of dormant jobs */
};

struct array_table {
    struct array *by_id, *by_name, *by_inode;
    struct list lingering; /* oldest first */
    struct list in_demand; /* the persistent arrays of open jobs, listed or not */
    size_t mappers;        /* open connections that have been given a stored array's memfd */
    size_t memfd_count;    /* of the homes that are charged to the user */
};

/* The caller holds its one reference. It has `size` bytes, but no home yet. */
struct array *array_new(struct user *user, const struct view *view, uint64_t size,
                        struct error *error);
bool array_allocate(struct array *array, enum backing_use use, struct error *error);

/* Says that its bytes are a sparse matrix that is laid out so, or with NULL that they are not. */
bool array_set_sparse(struct array *array, const struct csr *csr, struct error *error);

struct array *array_hold(struct array *array);

/* Takes a struct array, or NULL; untyped so that it can be a callback. */
void array_drop(void *held);

/* Gives a stored array a new backing without a home. Jobs keep the old one. */
bool array_unload(struct array *array, struct error *error);

/* A client may have written these elements through its own descriptor. */
void array_touch(struct array *array, const struct view *view);

/* Whether volatile jobs and host accesses may write to it. */
bool array_check_writable(const struct array *array, struct error *error);

/* "array "weights"", or "array 7". */
struct phrase array_title(const struct array *array);

/* Tables */

/* Lists it, under a new id unless it has one. Without a name it goes with `keeper`, if any. */
bool array_list(struct array *array, struct connection *keeper, struct error *error);
void array_unlist(struct array *array);

/* Refuses a name that another array has. `array` may be NULL. */
bool array_check_name(struct user *user, const struct array *array, const char *name,
                      struct error *error);

/* Names a listed array, and unlists any other that had the name. */
bool array_set_name(struct array *array, const char *name, struct error *error);

/* These return no reference. */
struct array *array_by_id(struct user *user, uint64_t id);
struct array *array_by_name(struct user *user, const char *name, size_t length);

/* By a REF. */
struct array *array_find(struct user *user, const msgpack_object *ref, struct error *error);

/* Gives up one array's home that is only a cache. Returns false if the user has none. */
bool arrays_shed(struct user *user);

void arrays_unlist_all(struct user *user);
