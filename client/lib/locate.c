#include "client/lib/locate.h"

#include "client/lib/dial.h"
#include "proto/endpoint.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static bool refused(const char *path, struct error *error)
{
    if (errno == EACCES || errno == EPERM)
        return error_errno(error, ERROR_DENIED, "cannot use the daemon at %s", path);
    return error_errno(error, ERROR_NO_DAEMON, "no daemon answers at %s", path);
}

static bool connect_path(const char *path, int *connected, struct error *error)
{
    struct timeval patience = {.tv_sec = LOCATE_PATIENCE_SECONDS};
    struct sockaddr_un address;

    if (!endpoint_address(path, &address, error))
        return false;

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return error_errno(error, ERROR_SYSTEM, "making a socket");

    /* The limit on sending also bounds the wait for room in the daemon's backlog. */
    if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) < 0 ||
        TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof address)) < 0) {
        refused(path, error);
        close(fd);
        return false;
    }
    *connected = fd;
    return true;
}

/* The user's socket may lie under /tmp, where anyone could have put a listener first. */
static bool check_owner(int fd, const char *path, struct error *error)
{
    struct ucred peer;
    socklen_t size = sizeof peer;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return error_errno(error, ERROR_SYSTEM, "asking who listens at %s", path);
    if (peer.uid != geteuid() && peer.uid != 0)
        return error_set(error, ERROR_DENIED,
                         "%s is served by user %u, not by you; name it in " ENDPOINT_VARIABLE
                         " if you trust it",
                         path, peer.uid);
    return true;
}

static bool connect_own(const char *path, int *connected, struct error *error)
{
    if (!connect_path(path, connected, error))
        return false;
    if (check_owner(*connected, path, error))
        return true;
    close(*connected);
    return false;
}

static bool connect_default(int *connected, struct error *error)
{
    struct endpoint_path own = endpoint_for_user();
    struct error second;

    if (connect_own(own.text, connected, error) ||
        connect_path(ENDPOINT_SYSTEM, connected, &second))
        return true;
    if (error->code != ERROR_NO_DAEMON)
        return false;
    if (second.code != ERROR_NO_DAEMON)
        return error_set(error, second.code, "%s", second.message);
    return error_set(error, ERROR_NO_DAEMON,
                     "no daemon answers at %s or %s; start one with \"hcd serve\"", own.text,
                     ENDPOINT_SYSTEM);
}

static bool connect_named(const char *address, int *connected, struct error *error)
{
    if (connect_path(address, connected, error))
        return true;
    if (error->code == ERROR_NO_DAEMON)
        error_format(error, ERROR_NO_DAEMON, "%s; start one with \"hcd serve --socket %s\"",
                     error->message, address);
    return false;
}

const char *locate_address(const char *address)
{
    const char *variable = secure_getenv(ENDPOINT_VARIABLE);

    return address || !variable || !variable[0] ? address : variable;
}

bool locate_daemon(const char *address, struct channel *channel, struct error *error)
{
    int socket;

    if (address && dial_is_url(address))
        return dial(address, channel, error);
    if (!(address ? connect_named(address, &socket, error) : connect_default(&socket, error)))
        return false;
    channel_init(channel, socket);
    return true;
}
