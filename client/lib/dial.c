#include "client/lib/dial.h"

#include "client/lib/interrupt.h"
#include "client/lib/locate.h"
#include "proto/clock.h"
#include "proto/inet.h"
#include "proto/tls.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PLAIN "tcp://"
#define SECURE "tls://"
#define SCHEME_LENGTH (sizeof PLAIN - 1)

static bool is_secure(const char *url)
{
    return strncmp(url, SECURE, SCHEME_LENGTH) == 0;
}

bool dial_is_url(const char *address)
{
    return is_secure(address) || strncmp(address, PLAIN, SCHEME_LENGTH) == 0;
}

/* Sets errno if it fails. */
static bool await(int socket, short events, double deadline)
{
    struct error interruption;

    for (double left; (left = deadline - clock_seconds()) > 0;) {
        int milliseconds = (int)(1000 * interrupt_slice(left));
        int ready = poll(&(struct pollfd){socket, events, 0}, 1, milliseconds);

        if (ready > 0 || (ready < 0 && errno != EINTR))
            return ready > 0;
        if (!interrupt_check(&interruption)) {
            errno = EINTR;
            return false;
        }
    }
    errno = ETIMEDOUT;
    return false;
}

static bool connect_within(int socket, const struct addrinfo *entry, double deadline)
{
    int outcome = 0;

    if ((connect(socket, entry->ai_addr, entry->ai_addrlen) < 0 && errno != EINPROGRESS) ||
        !await(socket, POLLOUT, deadline) ||
        getsockopt(socket, SOL_SOCKET, SO_ERROR, &outcome, &(socklen_t){sizeof outcome}) < 0)
        return false;
    errno = outcome;
    return outcome == 0;
}

/* Tries each address in turn. Returns the socket, or -1. */
static int connect_any(const char *url, const struct addrinfo *list, struct error *error)
{
    for (const struct addrinfo *entry = list; entry; entry = entry->ai_next) {
        /* The token and the data would cross a network in the clear. */
        if (!is_secure(url) && !inet_is_loopback(entry->ai_addr)) {
            error_format(error, ERROR_BAD_ARGUMENT,
                         "plain TCP is only for a loopback address, which %s is not; use " SECURE
                         "%s",
                         inet_text(entry->ai_addr).text, url + SCHEME_LENGTH);
            return -1;
        }

        int fd = socket(entry->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        int patience = entry->ai_next ? LOCATE_PATIENCE_SECONDS / 6 : LOCATE_PATIENCE_SECONDS;
        if (fd >= 0 && connect_within(fd, entry, clock_seconds() + patience))
            return fd;
        error_format(error, ERROR_NO_DAEMON,
                     "no daemon answers at %s: %s; start one there with \"hcd serve --listen "
                     "HOST:PORT\"",
                     url, strerror(errno));
        if (fd >= 0)
            close(fd);
    }
    return -1;
}

static bool shake_hands(struct channel *channel, const char *host, struct error *error)
{
    const char *trusted = secure_getenv(DIAL_CA_VARIABLE);
    double deadline = clock_seconds() + LOCATE_PATIENCE_SECONDS;
    enum channel_status status;
    bool wants_room;

    if (trusted && !trusted[0])
        trusted = NULL;
    if (!tls_connect(channel, host, trusted, error))
        return false;
    while ((status = tls_handshake(channel, &wants_room, error)) == CHANNEL_AGAIN)
        if (!await(channel->socket, wants_room ? POLLOUT : POLLIN, deadline))
            return error_errno(error, ERROR_NO_DAEMON, "waiting for the TLS handshake");
    if (status == CHANNEL_OK)
        return true;
    if (error->code != ERROR_DENIED)
        return error_set(error, ERROR_NO_DAEMON, "%s; does the daemon have --tls-cert?",
                         error->message);
    if (!trusted)
        error_format(error, ERROR_DENIED, "%s; " DIAL_CA_VARIABLE " names a certificate to trust",
                     error->message);
    return false;
}

bool dial(const char *url, struct channel *channel, struct error *error)
{
    struct inet_place place;
    struct addrinfo *list;

    if (!inet_parse(url + SCHEME_LENGTH, &place, error))
        return error_context(error, "%s", url);
    if (!inet_resolve(&place, &list, error))
        return error_set(error, ERROR_NO_DAEMON, "%s", error->message);

    int socket = connect_any(url, list, error);
    freeaddrinfo(list);
    if (socket < 0)
        return false;
    inet_tune(socket);
    channel_init(channel, socket);
    if (!is_secure(url) || shake_hands(channel, place.host, error))
        return true;
    channel_close(channel);
    return error_context(error, "%s", url);
}
