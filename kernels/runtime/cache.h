/*
 * Program binaries on disk. Any number of threads and processes may share a folder.
 *
 * An entry appears whole or not at all, and carries a checksum, so none needs to be synced: after a
 * power cut a damaged entry reads as absent. The cache only saves time, and so reports no errors.
 */
#pragma once

#include "kernels/runtime/compile.h"

#include <limits.h>

struct binary {
    char *bytes; /* malloc'd, with a terminator past the end */
    size_t size;
};

/* Where the program's binary for that device and driver belongs. */
bool cache_path(char path[PATH_MAX], const char *folder, const struct device_info *info,
                const struct blueprint *blueprint);

bool cache_load(const char *path, struct binary *binary);

/* Makes a folder within the cache, which may be NULL. False unless it can be written. */
bool cache_make_folder(char path[PATH_MAX], const char *cache_dir, const char *name);

void cache_store(const char *path, const struct binary *binary);
