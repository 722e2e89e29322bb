#include "kernels/runtime/cache.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>
#include <xxhash.h>

/* An entry is the binary followed by this. */
#define CHECKSUM_BYTES sizeof(XXH64_hash_t)

bool cache_path(char path[PATH_MAX], const char *folder, const struct device_info *info,
                const struct blueprint *blueprint)
{
    const char *const facts[] = {info->platform, info->vendor, info->name, info->driver,
                                 blueprint->options};
    XXH3_state_t *state = XXH3_createState();

    if (!state)
        return false;
    XXH3_128bits_reset(state);
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        XXH3_128bits_update(state, facts[i], strlen(facts[i]) + 1);
    for (size_t i = 0; i < blueprint->count; i++)
        XXH3_128bits_update(state, blueprint->sources[i], strlen(blueprint->sources[i]) + 1);
    XXH128_hash_t key = XXH3_128bits_digest(state);
    XXH3_freeState(state);
    return snprintf(path, PATH_MAX, "%s/%016" PRIx64 "%016" PRIx64 ".bin", folder, key.high64,
                    key.low64) < PATH_MAX;
}

static bool read_entry(int fd, struct binary *binary)
{
    struct stat status;
    XXH64_hash_t checksum;

    if (fstat(fd, &status) || status.st_size <= (off_t)CHECKSUM_BYTES)
        return false;
    size_t size = (size_t)status.st_size - CHECKSUM_BYTES;
    char *bytes = malloc(size + 1);
    struct iovec parts[] = {{bytes, size}, {&checksum, sizeof checksum}};
    if (!bytes || readv(fd, parts, COUNT_OF(parts)) != status.st_size ||
        checksum != XXH3_64bits(bytes, size)) {
        free(bytes);
        return false;
    }
    bytes[size] = '\0';
    *binary = (struct binary){bytes, size};
    return true;
}

bool cache_load(const char *path, struct binary *binary)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return false;
    bool is_intact = read_entry(fd, binary);
    close(fd);
    return is_intact;
}

/* Makes the folders that lead to `path`, where they are missing. */
static void make_parents(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

bool cache_make_folder(char path[PATH_MAX], const char *cache_dir, const char *name)
{
    if (!cache_dir || snprintf(path, PATH_MAX, "%s/%s/", cache_dir, name) >= PATH_MAX)
        return false;
    make_parents(path);
    return access(path, W_OK) == 0;
}

void cache_store(const char *path, const struct binary *binary)
{
    char draft[PATH_MAX];
    XXH64_hash_t checksum = XXH3_64bits(binary->bytes, binary->size);
    struct iovec parts[] = {{binary->bytes, binary->size}, {&checksum, sizeof checksum}};

    if (snprintf(draft, sizeof draft, "%s.XXXXXX", path) >= (int)sizeof draft)
        return;
    make_parents(draft);
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return;
    ssize_t written = writev(fd, parts, COUNT_OF(parts));
    if (close(fd) || written != (ssize_t)(binary->size + CHECKSUM_BYTES) || rename(draft, path))
        unlink(draft);
}
