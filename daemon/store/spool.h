/*
 * The large blobs: which files there are, who uses them, and their I/O on libuv's pool. Loop only.
 *
 * A file is on disk before a row names it, and is removed once no row names it and no request pins
 * it. So a crash leaves at worst a file without a row, which the next start removes.
 */
#pragma once

#include "daemon/store/database.h"

#include <stdatomic.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

struct spool_file {
    /* Fixed before the committer sees a request that pins the file. */
    uint64_t blob, size, checksum;
    enum { SPOOL_NEW, SPOOL_WRITING, SPOOL_WRITTEN, SPOOL_FAILED } state;
    struct error error; /* if failed */

    struct spool *spool;
    const void *data; /* until written */
    size_t pins;
    bool is_recorded; /* in the database, as far as the loop has heard */
    uv_work_t work;
    UT_hash_handle hh;
};

struct spool {
    struct store *store;
    struct spool_file *files; /* by blob; all but the failed */
    _Atomic uint64_t bytes;   /* of those; the committer reads it too */
};

/* Learns of the recorded files and removes the others. Close it even if this fails. */
bool spool_open(struct spool *spool, struct store *store, struct error *error);
void spool_close(struct spool *spool);

/* These two pin the file that they return. */
struct spool_file *spool_find(struct spool *spool, uint64_t blob);
struct spool_file *spool_add(struct spool *spool, uint64_t blob, const void *data, uint64_t size);
void spool_unpin(struct spool_file *file);

/* Fails a new file before it is written. */
void spool_refuse(struct spool_file *file, const struct error *error);

/* Starts to write the file if it is new. The lanes are advanced when that ends. */
void spool_write(struct spool_file *file);

/* Takes over the caller's pin on a written file, also if it fails. */
bool spool_read(struct spool_file *file, void *into, store_done *done, void *context,
                struct error *error);

/* The blob's row has gone. */
void spool_drop(struct spool *spool, uint64_t blob);
