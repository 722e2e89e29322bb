#include "client/formats/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define OWN_DESCRIPTORS "/proc/self/fd"
#define LINK_LIMIT 40 /* the kernel's */

/* What a path leads to. The static functions here fail with errno set. */
struct destination {
    enum { DESTINATION_FILE, DESTINATION_DEVICE, DESTINATION_DESCRIPTOR } kind;
    int descriptor;
    bool exists;
    struct stat status;
    char path[PATH_MAX]; /* after following links */
    char folder[PATH_MAX];
};

static bool fail_with(int number)
{
    errno = number;
    return false;
}

static bool cannot_write(const char *path, struct error *error)
{
    return error_errno(error, ERROR_BAD_FILE, "cannot write %s", path);
}

/* Up to and including the last slash. */
static int folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? (int)(slash - path + 1) : 0;
}

/* Makes the path of `name`, taken relative to the folder that holds `neighbour`. */
static bool path_beside(char *path, const char *neighbour, const char *name)
{
    char joined[PATH_MAX];
    int prefix = name[0] == '/' ? 0 : folder_length(neighbour);

    if (snprintf(joined, sizeof joined, "%.*s%s", prefix, neighbour, name) >= PATH_MAX)
        return fail_with(ENAMETOOLONG);
    memcpy(path, joined, strlen(joined) + 1);
    return true;
}

/* Reopening /dev/stdout would lose the position and append mode that the shell gave it. */
static bool names_descriptor(struct destination *destination)
{
    const char *name = destination->path + folder_length(destination->path);
    char folder[PATH_MAX];
    char own[PATH_MAX];

    if (!destination->exists || !realpath(destination->folder, folder) ||
        !realpath(OWN_DESCRIPTORS, own) || strcmp(folder, own) != 0)
        return false;
    destination->descriptor = (int)strtol(name, NULL, 10);
    return true;
}

static bool follow_links(struct destination *destination)
{
    char link[PATH_MAX];

    for (int count = 0; count <= LINK_LIMIT; count++) {
        if (!path_beside(destination->folder, destination->path, "."))
            return false;
        if (names_descriptor(destination)) {
            destination->kind = DESTINATION_DESCRIPTOR;
            return true;
        }
        ssize_t length = readlink(destination->path, link, sizeof link - 1);
        if (length < 0)
            return errno == EINVAL || errno == ENOENT;
        link[length] = '\0';
        if (!path_beside(destination->path, destination->path, link))
            return false;
    }
    return fail_with(ELOOP);
}

static bool resolve(const char *path, struct destination *destination)
{
    /* The kernel goes first, so that its rules on whose links may be followed apply. */
    destination->exists = stat(path, &destination->status) == 0;
    if (!destination->exists && (errno != ENOENT || path[0] == '\0'))
        return false;
    if (destination->exists && S_ISDIR(destination->status.st_mode))
        return fail_with(EISDIR);

    bool is_file = !destination->exists || S_ISREG(destination->status.st_mode);
    destination->kind = is_file ? DESTINATION_FILE : DESTINATION_DEVICE;
    return path_beside(destination->path, "", path) && follow_links(destination);
}

static bool may_write(const char *path, const struct destination *destination)
{
    if (destination->kind == DESTINATION_DESCRIPTOR)
        return (fcntl(destination->descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY ||
               fail_with(EBADF);
    if (destination->exists && access(path, W_OK) != 0)
        return false;
    return destination->kind == DESTINATION_DEVICE || access(destination->folder, W_OK | X_OK) == 0;
}

bool output_is_direct(const char *path)
{
    struct destination destination;

    return resolve(path, &destination) && destination.kind != DESTINATION_FILE;
}

bool output_check(const char *path, struct error *error)
{
    struct destination destination;

    return (resolve(path, &destination) && may_write(path, &destination)) ||
           cannot_write(path, error);
}

static bool pick_temporary(const struct output *output, char *path)
{
    uint64_t number;
    char name[32];

    if (getrandom(&number, sizeof number, 0) != sizeof number)
        return false;
    snprintf(name, sizeof name, ".hcd-%016" PRIx64, number);
    return path_beside(path, output->target, name);
}

/* A file without a name leaves nothing behind even if we are killed, but not all systems can. */
static bool create_aside(struct output *output, const char *folder, mode_t mode)
{
    char path[PATH_MAX];

    if (access(OWN_DESCRIPTORS, X_OK) == 0)
        output->fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    if (output->fd >= 0)
        return true;
    if (!pick_temporary(output, path))
        return false;
    output->fd = open(path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
    if (output->fd < 0)
        return false;
    memcpy(output->temporary, path, sizeof path);
    return true;
}

/* Only root may keep the owner. If the group cannot be kept, the new one gains no rights. */
static void inherit_access(int fd, const struct stat *old)
{
    mode_t mode = old->st_mode & ACCESSPERMS;

    if (fchown(fd, old->st_uid, old->st_gid) != 0 && fchown(fd, (uid_t)-1, old->st_gid) != 0)
        mode &= ~S_IRWXG | (mode & S_IRWXO) << 3;
    fchmod(fd, mode);
}

static bool open_destination(struct output *output, const struct destination *destination)
{
    if (destination->kind != DESTINATION_FILE) {
        output->fd = destination->kind == DESTINATION_DESCRIPTOR
                         ? fcntl(destination->descriptor, F_DUPFD_CLOEXEC, 0)
                         : open(output->path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
        return output->fd >= 0;
    }
    memcpy(output->target, destination->path, strlen(destination->path) + 1);
    if (!create_aside(output, destination->folder, destination->exists ? 0600 : 0666))
        return false;
    if (destination->exists)
        inherit_access(output->fd, &destination->status);
    return true;
}

/* A plain stream remembers that a write failed, but not why. */
static ssize_t write_remembering(void *cookie, const char *bytes, size_t size)
{
    struct output *output = cookie;
    size_t done = 0;

    while (done < size && !output->failure) {
        ssize_t written = write(output->fd, bytes + done, size - done);
        if (written >= 0)
            done += written;
        else if (errno != EINTR)
            output->failure = errno;
    }
    if (output->progress.report && !output->failure)
        output->progress.report(output->progress.context, output->steps - output->steps_left,
                                output->steps);
    return (ssize_t)done;
}

bool output_open(struct output *output, const char *path, struct error *error)
{
    struct destination destination;

    *output = (struct output){.path = path, .fd = -1};
    if (!resolve(path, &destination) || !may_write(path, &destination) ||
        !open_destination(output, &destination))
        return cannot_write(path, error);

    output->stream = fopencookie(output, "w", (cookie_io_functions_t){.write = write_remembering});
    if (!output->stream) {
        output_discard(output);
        return error_no_memory(error);
    }
    return true;
}

/* A link cannot replace a file, so a nameless one first gets a temporary name. */
static bool give_name(struct output *output)
{
    char source[sizeof OWN_DESCRIPTORS + 16];
    char path[PATH_MAX];

    snprintf(source, sizeof source, OWN_DESCRIPTORS "/%d", output->fd);
    if (!pick_temporary(output, path) ||
        linkat(AT_FDCWD, source, AT_FDCWD, path, AT_SYMLINK_FOLLOW) != 0)
        return false;
    memcpy(output->temporary, path, sizeof path);
    return true;
}

static bool publish(struct output *output)
{
    fflush(output->stream);
    if (output->failure)
        return fail_with(output->failure);
    if (!output->target[0])
        return true;

    /* Some file systems report a full disk only now. */
    if (fsync(output->fd) != 0 && errno != EINVAL)
        return false;
    if ((!output->temporary[0] && !give_name(output)) ||
        rename(output->temporary, output->target) != 0)
        return false;
    output->temporary[0] = '\0';
    return true;
}

bool output_commit(struct output *output, struct error *error)
{
    bool published = publish(output) || cannot_write(output->path, error);

    output_discard(output);
    return published;
}

void output_discard(struct output *output)
{
    output->failure = ECANCELED; /* drops whatever is still buffered */
    if (output->stream)
        fclose(output->stream);
    close(output->fd);
    if (output->temporary[0])
        unlink(output->temporary);
}

bool output_save(const char *path, const void *bytes, size_t size, struct error *error)
{
    struct output output;

    if (!output_open(&output, path, error))
        return false;
    if (size > 0)
        fwrite(bytes, 1, size, output.stream);
    return output_commit(&output, error);
}
