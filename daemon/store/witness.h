/*
 * Notices when the database has lost commits. SQLite takes a damaged log for one that a crash cut
 * short, and a missing file for a new one, and in both cases says nothing.
 *
 * So the database counts its commits, and a file beside it repeats each count once that is on disk.
 * The file is never synced: it may lag, but it cannot be ahead unless something was lost.
 */
#pragma once

#include "daemon/store/database.h"
#include "daemon/store/folder.h"

struct witness {
    int fd; /* or -1 */
    uint64_t commits;
};

/* Fails if commits are missing. Writes nothing to the database. Close it even if this fails. */
bool witness_open(struct witness *witness, const struct folder *folder, struct database *database,
                  bool is_new, struct error *error);
void witness_close(struct witness *witness);

/* Counts the open transaction, and commits it. */
bool witness_commit(struct witness *witness, struct database *database, struct error *error);
