#include "kernels/user/tool.h"

#include "proto/text.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define OLDEST_VERSION 14 /* the first with C++ for OpenCL 2021 */
#define NEWEST_VERSION 40

static bool find_on_path(const char *name, int version, struct tool *tool)
{
    const char *folder = getenv("PATH");

    for (size_t length; folder && *folder; folder += length + (folder[length] == ':')) {
        length = strcspn(folder, ":");
        snprintf(tool->path, sizeof tool->path, "%.*s/%s", (int)length, folder, name);
        if (version)
            text_append(tool->path, sizeof tool->path, "-%d", version);
        tool->version = version;
        if (access(tool->path, X_OK) == 0)
            return true;
    }
    return false;
}

bool tool_find(const char *name, bool wants_newest, struct tool *tool)
{
    for (int i = 0; i <= NEWEST_VERSION - OLDEST_VERSION; i++)
        if (find_on_path(name, wants_newest ? NEWEST_VERSION - i : OLDEST_VERSION + i, tool))
            return true;
    return find_on_path(name, 0, tool);
}

/* Without bytes if it fails. */
static struct binary read_whole(int fd)
{
    struct binary whole = {0};
    struct stat status;

    if (fstat(fd, &status) == 0 && (whole.bytes = calloc(1, (size_t)status.st_size + 1)))
        whole.size = (size_t)MAX(pread(fd, whole.bytes, (size_t)status.st_size, 0), 0);
    return whole;
}

static bool run(const struct tool *tool, const char *const *arguments, const int streams[3],
                int *status, struct error *error)
{
    posix_spawn_file_actions_t actions;
    pid_t child;

    if (posix_spawn_file_actions_init(&actions))
        return error_no_memory(error);

    int failure = 0;
    for (int i = 0; i < 3 && !failure; i++)
        failure = posix_spawn_file_actions_adddup2(&actions, streams[i], i);
    if (!failure)
        failure = posix_spawn(&child, tool->path, &actions, NULL, (char **)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    while (!failure && waitpid(child, status, 0) < 0)
        failure = errno == EINTR ? 0 : errno;
    errno = failure;
    return !failure || error_errno(error, ERROR_BUILD_FAILED, "running %s", tool->path);
}

static bool filter(const struct tool *tool, const char *const *arguments, const int streams[3],
                   struct binary *data, char **log, struct error *error)
{
    int status;

    if (streams[0] < 0 || streams[1] < 0 || streams[2] < 0 ||
        pwrite(streams[0], data->bytes, data->size, 0) != (ssize_t)data->size)
        return error_errno(error, ERROR_SYSTEM, "handing a program to %s", tool->path);
    if (!run(tool, arguments, streams, &status, error))
        return false;
    if (status != 0) {
        *log = read_whole(streams[2]).bytes;
        return error_set(error, ERROR_BUILD_FAILED, "%s failed", tool->path);
    }
    free(data->bytes);
    *data = read_whole(streams[1]);
    return data->bytes || error_no_memory(error);
}

/* It has no name, so a sandbox that is killed leaves nothing behind. */
static int open_stream(void)
{
    const char *folder = getenv("TMPDIR");
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/hcd-XXXXXX", folder ? folder : "/tmp");
    int stream = mkostemp(path, O_CLOEXEC);
    if (stream >= 0)
        unlink(path);
    return stream;
}

bool tool_filter(const struct tool *tool, const char *const *arguments, struct binary *data,
                 char **log, struct error *error)
{
    int streams[3];

    for (int i = 0; i < 3; i++)
        streams[i] = open_stream();

    bool succeeded = filter(tool, arguments, streams, data, log, error);
    for (int i = 0; i < 3; i++)
        if (streams[i] >= 0)
            close(streams[i]);
    return succeeded;
}
