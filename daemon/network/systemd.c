#include "daemon/network/systemd.h"

#include "daemon/log.h"
#include "proto/endpoint.h"
#include "proto/text.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define MOST_SOCKETS 32

static long number_in(const char *variable)
{
    const char *text = getenv(variable);

    return text ? strtol(text, NULL, 10) : 0;
}

static int socket_option(int fd, int name)
{
    int value = 0;

    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

static bool take_sockets(struct systemd *systemd, struct error *error)
{
    long count = number_in("LISTEN_PID") == getpid() ? number_in("LISTEN_FDS") : 0;
    const char *name = getenv("LISTEN_FDNAMES");

    if (count > MOST_SOCKETS)
        return error_set(error, ERROR_BAD_ARGUMENT, "LISTEN_FDS is %ld; the limit is %d", count,
                         MOST_SOCKETS);
    for (int i = 0; i < count; i++) {
        int fd = SYSTEMD_FIRST_SOCKET + i;

        if (socket_option(fd, SO_TYPE) != SOCK_STREAM || !socket_option(fd, SO_ACCEPTCONN) ||
            fcntl(fd, F_SETFD, FD_CLOEXEC) < 0)
            return error_set(error, ERROR_BAD_ARGUMENT,
                             "the inherited descriptor %d is not a listening stream socket; "
                             "use ListenStream= and Accept=no",
                             fd);
        systemd->socket_count++;
        if (!name)
            continue;

        size_t length = strcspn(name, ":");
        systemd->metrics_sockets |= (uint32_t)text_equals(name, length, "metrics") << i;
        name += length + (name[length] == ':');
    }
    return true;
}

static bool connect_notify(struct systemd *systemd, const char *path, struct error *error)
{
    struct sockaddr_un address;

    if (!endpoint_address(path, &address, error))
        return error_context(error, "NOTIFY_SOCKET");
    if (path[0] == '@') /* an abstract address */
        address.sun_path[0] = '\0';
    systemd->notify = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (systemd->notify < 0 || connect(systemd->notify, (struct sockaddr *)&address,
                                       offsetof(struct sockaddr_un, sun_path) + strlen(path)) < 0)
        return error_errno(error, ERROR_SYSTEM, "reaching the service manager at %s", path);
    return true;
}

bool systemd_open(struct systemd *systemd, struct error *error)
{
    static const char *const variables[] = {"LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES",
                                            "NOTIFY_SOCKET"};
    const char *notify = getenv("NOTIFY_SOCKET");
    struct error failure;

    *systemd = (struct systemd){.notify = -1};
    if (!take_sockets(systemd, error))
        return false;

    /* The variable may have been meant for an ancestor, so this is no reason not to serve. */
    if (notify && !connect_notify(systemd, notify, &failure))
        log_line("%s", failure.message);
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        unsetenv(variables[i]);
    return true;
}

void systemd_close(struct systemd *systemd)
{
    if (systemd->notify >= 0)
        close(systemd->notify);
}

void systemd_notify(const struct systemd *systemd, const char *state)
{
    if (systemd->notify >= 0)
        send(systemd->notify, state, strlen(state), MSG_NOSIGNAL);
}
