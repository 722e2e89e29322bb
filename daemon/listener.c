#include "daemon/listener.h"

#include "daemon/connection.h"
#include "daemon/log.h"
#include "daemon/server.h"
#include "proto/endpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define PAUSE_MS 100
#define ACCEPTS_PER_TURN 32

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

static bool take_lock(struct listener *listener, const char *path, struct error *error)
{
    char name[sizeof(struct sockaddr_un) + sizeof ".lock"];

    snprintf(name, sizeof name, "%s.lock", path);
    listener->lock = open(name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (listener->lock < 0)
        return error_errno(error, ERROR_SYSTEM, "opening %s", name);
    if (flock(listener->lock, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        return error_set(error, ERROR_EXISTS, "another daemon is already serving %s", path);
    return error_errno(error, ERROR_SYSTEM, "locking %s", name);
}

static bool remove_stale_socket(const char *path, struct error *error)
{
    struct stat status;

    if (lstat(path, &status) < 0)
        return true;
    if (!S_ISSOCK(status.st_mode))
        return error_set(error, ERROR_EXISTS, "%s exists, and is not a socket", path);
    if (unlink(path) < 0)
        return error_errno(error, ERROR_SYSTEM, "removing the stale socket %s", path);
    return true;
}

bool listener_claim(struct listener *listener, struct error *error)
{
    const struct config *config = listener->server->config;
    struct sockaddr_un address;

    return endpoint_address(config->socket, &address, error) &&
           make_folder(config, address, error) && take_lock(listener, config->socket, error) &&
           remove_stale_socket(config->socket, error);
}

void listener_release(struct listener *listener)
{
    if (listener->lock >= 0)
        close(listener->lock);
}

static void on_connectable(uv_poll_t *poll, int status, int events);

static void resume_accepting(uv_timer_t *timer)
{
    struct listener *listener = CONTAINER_OF(timer, struct listener, pause);

    uv_poll_start(&listener->poll, UV_READABLE, on_connectable);
}

static void on_connectable(uv_poll_t *poll, int status, int events)
{
    struct listener *listener = CONTAINER_OF(poll, struct listener, poll);
    struct error error;

    (void)status, (void)events;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int socket = accept4(listener->socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

        if (socket < 0 && errno == EAGAIN)
            return;
        if (socket < 0) {
            /* The client stays in the backlog, which would wake the loop without end. */
            uv_poll_stop(poll);
            uv_timer_start(&listener->pause, resume_accepting, PAUSE_MS, 0);
            return;
        }
        if (!connection_open(listener->server, socket, &error))
            log_line("dropped a new connection: %s", error.message);
    }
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

bool listener_start(struct listener *listener, struct error *error)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return error_errno(error, ERROR_SYSTEM, "making the socket");

    int status = uv_poll_init(&listener->server->loop, &listener->poll, fd);
    if (status < 0) {
        close(fd);
        return error_set(error, ERROR_SYSTEM, "polling the socket: %s", uv_strerror(status));
    }
    listener->socket = fd;
    if (!bind_and_listen(listener->server->config, fd, error))
        return false;
    resume_accepting(&listener->pause);
    return true;
}

void listener_init(struct listener *listener, struct server *server)
{
    *listener = (struct listener){.server = server, .lock = -1, .socket = -1};
    uv_timer_init(&server->loop, &listener->pause);
}

void listener_stop(struct listener *listener)
{
    if (!uv_is_closing((uv_handle_t *)&listener->pause))
        uv_close((uv_handle_t *)&listener->pause, NULL);
    if (listener->socket < 0)
        return;
    unlink(listener->server->config->socket);
    uv_close((uv_handle_t *)&listener->poll, NULL);
    close(listener->socket);
    listener->socket = -1;
}
