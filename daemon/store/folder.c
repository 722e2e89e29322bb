#include "daemon/store/folder.h"

#include "proto/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>
#include <xxhash.h>

/* Several times what the log and a checkpoint of it take. */
#define HEADROOM_BYTES (64 * MIB)

/* Small enough to stay in cache between copying and hashing. */
#define CHUNK_BYTES (256 * KIB)

/* A commit's fsync may have to wait for other files' dirty pages, so few are left lying. */
#define WRITE_BACK_BYTES (8 * MIB)

static bool sync_parent(const char *path)
{
    int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int parent = openat(fd, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool ok = parent >= 0 && fsync(parent) == 0;

    if (parent >= 0)
        close(parent);
    if (fd >= 0)
        close(fd);
    return ok;
}

static bool make_folder(const char *path, struct error *error)
{
    if (mkdir(path, 0700) == 0 ? sync_parent(path) : errno == EEXIST)
        return true;
    return error_errno(error, ERROR_STORE_FAILED, "cannot make %s", path);
}

static bool make_with_parents(char *path, struct error *error)
{
    for (char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        if (slash == path)
            continue;
        *slash = '\0';
        if (!make_folder(path, error))
            return false;
        *slash = '/';
    }
    return make_folder(path, error);
}

static bool claim(const struct folder *folder, struct error *error)
{
    struct stat status;

    if (flock(folder->fd, LOCK_EX | LOCK_NB) < 0) {
        if (errno == EWOULDBLOCK)
            return error_set(error, ERROR_EXISTS, "another hcd is using the state folder %s",
                             folder->path);
        return error_errno(error, ERROR_STORE_FAILED, "cannot lock %s", folder->path);
    }
    if (fstat(folder->fd, &status) < 0)
        return error_errno(error, ERROR_STORE_FAILED, "cannot examine %s", folder->path);
    /* Making a folder like /tmp private would lock everybody else out of it. */
    if (status.st_uid != geteuid() || (status.st_mode & S_ISVTX))
        return error_set(error, ERROR_DENIED,
                         "the state folder %s is shared or another user's; hcd needs its own",
                         folder->path);
    if (fchmod(folder->fd, 0700) < 0)
        return error_errno(error, ERROR_STORE_FAILED, "cannot make %s private", folder->path);
    return true;
}

bool folder_open(struct folder *folder, const char *path, struct error *error)
{
    *folder = (struct folder){.path = strdup(path), .fd = -1, .spool_fd = -1};
    if (!folder->path)
        return error_no_memory(error);
    if (!make_with_parents(folder->path, error))
        return false;
    folder->fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder->fd < 0)
        return error_errno(error, ERROR_STORE_FAILED, "cannot open the state folder %s", path);
    if (!claim(folder, error))
        return false;
    if (mkdirat(folder->fd, "spool", 0700) == 0 ? fsync(folder->fd) == 0 : errno == EEXIST)
        folder->spool_fd = openat(folder->fd, "spool", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder->spool_fd < 0)
        return error_errno(error, ERROR_STORE_FAILED, "cannot open %s/spool", path);
    return true;
}

void folder_close(struct folder *folder)
{
    if (folder->spool_fd >= 0)
        close(folder->spool_fd);
    if (folder->fd >= 0)
        close(folder->fd);
    free(folder->path);
}

static struct phrase blob_name(uint64_t blob)
{
    struct phrase name;

    snprintf(name.text, sizeof name.text, "%" PRIu64 ".blob", blob);
    return name;
}

static bool write_all(int fd, const char *data, size_t size)
{
    while (size > 0) {
        ssize_t count = write(fd, data, size);

        if (count < 0 && errno == EINTR)
            continue;
        if (count < 0)
            return false;
        data += count;
        size -= (size_t)count;
    }
    return true;
}

/* A client may still be changing `data`. Hashing a copy keeps the checksum true of the file. */
static bool write_hashed(int fd, const char *data, uint64_t size, uint64_t *checksum)
{
    XXH3_state_t *hash = XXH3_createState();
    char *chunk = malloc(CHUNK_BYTES);
    bool ok = hash && chunk && XXH3_64bits_reset(hash) == XXH_OK;

    for (uint64_t done = 0; ok && done < size;) {
        size_t count = MIN(size - done, CHUNK_BYTES);

        memcpy(chunk, data + done, count);
        XXH3_64bits_update(hash, chunk, count);
        ok = write_all(fd, chunk, count);
        done += count;
        if (ok && done % WRITE_BACK_BYTES == 0)
            ok =
                sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE) == 0;
    }
    if (ok)
        *checksum = XXH3_64bits_digest(hash);
    free(chunk);
    XXH3_freeState(hash);
    return ok;
}

bool folder_has_room(const struct folder *folder, uint64_t bytes, struct error *error)
{
    struct statfs disk;

    if (fstatfs(folder->fd, &disk) < 0 || disk.f_blocks == 0)
        return true;

    uint64_t left = disk.f_bavail * disk.f_frsize;
    uint64_t headroom = MIN(HEADROOM_BYTES, disk.f_blocks * disk.f_frsize / 2);
    return bytes + headroom <= left ||
           error_set(error, ERROR_STORE_FAILED,
                     "the disk is full: no space for %s in %s, as %s is left and %s is kept for "
                     "finishing jobs",
                     text_bytes(bytes).text, folder->path, text_bytes(left).text,
                     text_bytes(headroom).text);
}

bool folder_write_blob(const struct folder *folder, uint64_t blob, const void *data, uint64_t size,
                       uint64_t *checksum, struct error *error)
{
    struct phrase name = blob_name(blob);
    int fd = openat(folder->spool_fd, name.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool ok = fd >= 0 && write_hashed(fd, data, size, checksum) && fdatasync(fd) == 0 &&
              fsync(folder->spool_fd) == 0;

    if (!ok) {
        error_format_errno(error, ERROR_STORE_FAILED, "cannot write %s to %s/spool",
                           text_bytes(size).text, folder->path);
        folder_remove_blob(folder, blob);
    }
    if (fd >= 0)
        close(fd);
    return ok;
}

static bool read_hashed(int fd, char *into, uint64_t size, XXH3_state_t *hash, struct error *error)
{
    XXH3_64bits_reset(hash);
    for (uint64_t done = 0; done < size;) {
        ssize_t count = read(fd, into + done, MIN(size - done, CHUNK_BYTES));

        if (count < 0 && errno == EINTR)
            continue;
        if (count < 0)
            return error_errno(error, errno == EIO ? ERROR_DATA_LOST : ERROR_STORE_FAILED,
                               "cannot be read");
        if (count == 0)
            return error_set(error, ERROR_DATA_LOST,
                             "damaged: it ends after %" PRIu64 " of %" PRIu64 " bytes", done, size);
        XXH3_64bits_update(hash, into + done, (size_t)count);
        done += (uint64_t)count;
    }
    return true;
}

static bool read_checked(int fd, void *into, uint64_t size, uint64_t checksum, struct error *error)
{
    XXH3_state_t *hash = XXH3_createState();

    if (!hash)
        return error_no_memory(error);

    bool ok = read_hashed(fd, into, size, hash, error);

    if (ok && XXH3_64bits_digest(hash) != checksum)
        ok = error_set(error, ERROR_DATA_LOST, "damaged: its checksum is wrong");
    XXH3_freeState(hash);
    return ok;
}

bool folder_read_blob(const struct folder *folder, uint64_t blob, void *into, uint64_t size,
                      uint64_t checksum, struct error *error)
{
    struct phrase name = blob_name(blob);
    int fd = openat(folder->spool_fd, name.text, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return error_errno(error, errno == ENOENT ? ERROR_DATA_LOST : ERROR_STORE_FAILED,
                           "%s/spool/%s", folder->path, name.text);

    bool ok = read_checked(fd, into, size, checksum, error);

    close(fd);
    return ok || error_context(error, "%s/spool/%s", folder->path, name.text);
}

void folder_remove_blob(const struct folder *folder, uint64_t blob)
{
    unlinkat(folder->spool_fd, blob_name(blob).text, 0);
}

bool folder_sweep(const struct folder *folder, bool (*is_wanted)(void *context, uint64_t blob),
                  void *context, struct error *error)
{
    struct dirent **entries;
    int count = scandirat(folder->spool_fd, ".", &entries, NULL, NULL);

    if (count < 0)
        return error_errno(error, ERROR_STORE_FAILED, "cannot list %s/spool", folder->path);
    for (int i = 0; i < count; i++) {
        uint64_t blob = strtoull(entries[i]->d_name, NULL, 10);

        if (strcmp(entries[i]->d_name, blob_name(blob).text) == 0 && !is_wanted(context, blob))
            folder_remove_blob(folder, blob);
        free(entries[i]);
    }
    free(entries);
    return true;
}
