#include "daemon/network/listener.h"

#include "daemon/log.h"
#include "daemon/server.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PAUSE_MS 100
#define ACCEPTS_PER_TURN 32

static void resume(uv_timer_t *timer)
{
    listener_start(CONTAINER_OF(timer, struct listener, pause));
}

static void on_connectable(uv_poll_t *poll, int status, int events)
{
    struct listener *listener = CONTAINER_OF(poll, struct listener, poll);

    (void)status, (void)events;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        struct sockaddr_storage peer = {0};
        int socket = accept4(listener->socket, (struct sockaddr *)&peer, &(socklen_t){sizeof peer},
                             SOCK_NONBLOCK | SOCK_CLOEXEC);

        if (socket >= 0) {
            listener->accepted(listener->server, socket, (struct sockaddr *)&peer);
        } else if (errno == EAGAIN) {
            return;
        } else if (errno != ECONNABORTED) {
            /* The client stays in the backlog, which would wake the loop without end. */
            log_sparingly("new clients of %s must wait: %s", listener->address, strerror(errno));
            uv_poll_stop(poll);
            uv_timer_start(&listener->pause, resume, PAUSE_MS, 0);
            return;
        }
    }
}

void listener_start(struct listener *listener)
{
    uv_poll_start(&listener->poll, UV_READABLE, on_connectable);
}

struct listener *listener_open(struct server *server, int socket, listener_accepted *accepted,
                               struct error *error)
{
    struct listener *listener = calloc(1, sizeof *listener);
    int status = listener ? uv_poll_init(&server->loop, &listener->poll, socket) : UV_ENOMEM;

    if (status < 0) {
        error_format(error, ERROR_SYSTEM, "polling a socket: %s", uv_strerror(status));
        close(socket);
        free(listener);
        return NULL;
    }
    listener->server = server;
    listener->accepted = accepted;
    listener->socket = socket;
    list_init(&listener->link);
    uv_timer_init(&server->loop, &listener->pause);
    return listener;
}

static void on_pause_closed(uv_handle_t *pause)
{
    free(CONTAINER_OF(pause, struct listener, pause));
}

static void on_poll_closed(uv_handle_t *poll)
{
    uv_close((uv_handle_t *)&CONTAINER_OF(poll, struct listener, poll)->pause, on_pause_closed);
}

void listener_close(struct listener *listener)
{
    list_remove(&listener->link);
    uv_timer_stop(&listener->pause);
    uv_close((uv_handle_t *)&listener->poll, on_poll_closed);
    close(listener->socket);
}
