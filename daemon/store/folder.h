/*
 * The state folder and the files in its spool. These calls block, and any thread may make them.
 *
 * A spool file holds a blob's bytes and nothing else. Its size and checksum are in the database.
 */
#pragma once

#include "proto/error.h"

#include <stdint.h>

struct folder {
    char *path;
    int fd; /* holds the lock */
    int spool_fd;
};

/* Makes the folder if need be, locks it and makes it private. Close it even if this fails. */
bool folder_open(struct folder *folder, const char *path, struct error *error);
void folder_close(struct folder *folder);

/* Fails if `bytes` more would leave the disk too little room to finish jobs and to start again. */
bool folder_has_room(const struct folder *folder, uint64_t bytes, struct error *error);

/* On success the file and its name are on disk; on failure there is no file. */
bool folder_write_blob(const struct folder *folder, uint64_t blob, const void *data, uint64_t size,
                       uint64_t *checksum, struct error *error);

bool folder_read_blob(const struct folder *folder, uint64_t blob, void *into, uint64_t size,
                      uint64_t checksum, struct error *error);

/* A file that this fails to remove is left to the next sweep. */
void folder_remove_blob(const struct folder *folder, uint64_t blob);

/* Removes the spool files that are not wanted. Files with other kinds of name are left alone. */
bool folder_sweep(const struct folder *folder, bool (*is_wanted)(void *context, uint64_t blob),
                  void *context, struct error *error);
