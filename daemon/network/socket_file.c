#include "daemon/network/socket_file.h"

#include "proto/endpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_shared(const struct config *config)
{
    return config->socket_group != CONFIG_NO_GROUP;
}

static bool make_folder(const struct config *config, struct sockaddr_un address,
                        struct error *error)
{
    const char *folder = dirname(address.sun_path);
    struct stat status;

    if (mkdir(folder, is_shared(config) ? 0755 : 0700) < 0 && errno != EEXIST)
        return error_errno(error, ERROR_SYSTEM, "making the socket's folder %s", folder);

    /* The default folder may be in /tmp, where anyone could have made it first. */
    if (strcmp(config->socket, endpoint_for_user().text) != 0)
        return true;
    if (lstat(folder, &status) < 0)
        return error_errno(error, ERROR_SYSTEM, "examining %s", folder);
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() ||
        (status.st_mode & (S_IWGRP | S_IWOTH)))
        return error_set(error, ERROR_DENIED,
                         "%s is not a folder that only you can write to (owner %u, mode %03o)",
                         folder, status.st_uid, status.st_mode & 0777);
    return true;
}

static bool take_lock(const char *path, int *lock, struct error *error)
{
    char name[sizeof(struct sockaddr_un) + sizeof ".lock"];

    snprintf(name, sizeof name, "%s.lock", path);
    *lock = open(name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (*lock < 0)
        return error_errno(error, ERROR_SYSTEM, "opening %s", name);
    if (flock(*lock, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        return error_set(error, ERROR_EXISTS, "another daemon is already serving %s", path);
    return error_errno(error, ERROR_SYSTEM, "locking %s", name);
}

/* As a service manager may, which takes no lock. */
static bool is_listened_on(const struct sockaddr_un *address)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return false;

    bool answers =
        connect(fd, (const struct sockaddr *)address, sizeof *address) == 0 || errno == EAGAIN;
    close(fd);
    return answers;
}

static bool remove_stale_socket(const struct sockaddr_un *address, struct error *error)
{
    const char *path = address->sun_path;
    struct stat status;

    if (lstat(path, &status) < 0)
        return true;
    if (!S_ISSOCK(status.st_mode))
        return error_set(error, ERROR_EXISTS, "%s exists, and is not a socket", path);
    if (is_listened_on(address))
        return error_set(error, ERROR_EXISTS, "another process is already serving %s", path);
    if (unlink(path) < 0)
        return error_errno(error, ERROR_SYSTEM, "removing the stale socket %s", path);
    return true;
}

bool socket_file_claim(const struct config *config, int *lock, struct error *error)
{
    struct sockaddr_un address;

    return endpoint_address(config->socket, &address, error) &&
           make_folder(config, address, error) && take_lock(config->socket, lock, error) &&
           remove_stale_socket(&address, error);
}

static bool bind_and_listen(const struct config *config, int socket, struct error *error)
{
    const char *path = config->socket;
    struct sockaddr_un address;

    if (!endpoint_address(path, &address, error))
        return false;
    if (bind(socket, (struct sockaddr *)&address, sizeof address) < 0)
        return error_errno(error, ERROR_SYSTEM, "binding %s", path);

    /* Nobody can connect before listen, so the mode is never too wide. */
    if ((is_shared(config) && chown(path, (uid_t)-1, config->socket_group) < 0) ||
        chmod(path, is_shared(config) ? 0660 : 0600) < 0 || listen(socket, SOMAXCONN) < 0)
        return error_errno(error, ERROR_SYSTEM, "opening %s to clients", path);
    return true;
}

int socket_file_listen(const struct config *config, struct error *error)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0) {
        error_format_errno(error, ERROR_SYSTEM, "making the socket");
    } else if (!bind_and_listen(config, fd, error)) {
        close(fd);
        fd = -1;
    }
    return fd;
}
