#include "client/lib/connection.h"

#include "client/lib/forks.h"
#include "client/lib/interrupt.h"
#include "client/lib/pump.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

/* What may wait for the socket before starting a call blocks. */
#define BACKLOG_BYTES (16 * MIB)
#define BACKLOG_FDS 32

static struct identity identity_of(int fd)
{
    struct stat file;

    return fstat(fd, &file) == 0 ? (struct identity){file.st_dev, file.st_ino}
                                 : (struct identity){0};
}

static bool has_identity(int fd, struct identity expected)
{
    struct identity actual = identity_of(fd);

    return actual.device == expected.device && actual.inode == expected.inode;
}

struct hcd *connection_new(struct channel *channel, bool is_remote, struct error *error)
{
    int socket = channel->socket;
    struct hcd *hcd = calloc(1, sizeof *hcd);
    pthread_condattr_t attributes;

    if (!hcd || !forks_watch() || ioctl(socket, FIONBIO, &(int){true}) < 0 ||
        (hcd->nudge = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0) {
        error_format_errno(error, ERROR_SYSTEM, "setting up a connection");
        channel_close(channel);
        free(hcd);
        return NULL;
    }
    atomic_init(&hcd->references, 1);
    hcd->generation = forks_generation();
    hcd->socket_identity = identity_of(socket);
    hcd->nudge_identity = identity_of(hcd->nudge);
    pthread_mutex_init(&hcd->lock, NULL);
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&hcd->changed, &attributes);
    pthread_condattr_destroy(&attributes);
    hcd->is_remote = is_remote;
    pthread_mutex_init(&hcd->mirrors.lock, NULL);
    channel_move(&hcd->channel, channel);
    beacon_init(&hcd->beacon, socket);
    list_init(&hcd->announced);
    list_init(&hcd->orphans);
    return hcd;
}

bool connection_is_inherited(const struct hcd *hcd)
{
    return hcd->generation != forks_generation();
}

struct hcd *connection_hold(struct hcd *hcd)
{
    atomic_fetch_add(&hcd->references, 1);
    return hcd;
}

void connection_drop(struct hcd *hcd)
{
    if (atomic_fetch_sub(&hcd->references, 1) > 1 || connection_is_inherited(hcd))
        return;
    beacon_close(&hcd->beacon);
    channel_close(&hcd->channel);
    close(hcd->nudge);
    pthread_cond_destroy(&hcd->changed);
    pthread_mutex_destroy(&hcd->lock);
    pthread_mutex_destroy(&hcd->mirrors.lock);
    free(hcd);
}

void hcd_disconnect(struct hcd *hcd)
{
    const struct error closed = {ERROR_DISCONNECTED, "the connection was closed by this program"};

    if (!hcd || connection_is_inherited(hcd))
        return;
    pthread_mutex_lock(&hcd->lock);
    if (!hcd->failure.code)
        hcd->failure = closed;
    pump_end(hcd, &closed);
    pump_wake_others(hcd);
    pump_unlock(hcd);
}

void hcd_close(struct hcd *hcd)
{
    if (!hcd)
        return;

    /* A thread of the parent may have been changing the rest, so a child leaves that alone. */
    if (connection_is_inherited(hcd)) {
        beacon_close(&hcd->beacon);
        close(hcd->channel.socket);
        close(hcd->nudge);
        return;
    }
    hcd_disconnect(hcd);
    connection_drop(hcd);
}

bool hcd_has_descriptors(struct hcd *hcd)
{
    if (!hcd)
        return false;

    bool has_socket = has_identity(hcd->channel.socket, hcd->socket_identity);
    if (has_socket && has_identity(hcd->nudge, hcd->nudge_identity))
        return true;

    /* All eventfds look alike, so one that may still be ours is left open too. */
    if (!has_socket)
        hcd->channel.socket = -1;
    hcd->nudge = -1;
    beacon_init(&hcd->beacon, hcd->channel.socket);
    error_format(&hcd->failure, ERROR_DISCONNECTED, "the program closed the connection");
    return false;
}

bool connection_check(const struct hcd *hcd, struct error *error)
{
    if (!hcd)
        return error_set(error, ERROR_BAD_ARGUMENT, "the connection is NULL");
    if (connection_is_inherited(hcd))
        return error_set(error, ERROR_DISCONNECTED,
                         "the connection belongs to a parent process; connect again after fork");
    return true;
}

bool connection_is_over_tcp(const struct hcd *hcd)
{
    return hcd && hcd->is_remote;
}

struct mirror_table *connection_mirrors(struct hcd *hcd)
{
    return hcd->is_remote && !connection_is_inherited(hcd) ? &hcd->mirrors : NULL;
}

static bool is_backed_up(const struct hcd *hcd)
{
    return pump_is_sending(hcd) &&
           (hcd->channel.out.unsent > BACKLOG_BYTES || hcd->channel.out.unsent_fds > BACKLOG_FDS);
}

bool connection_throttle(struct hcd *hcd, struct error *error)
{
    bool must_wait;

    do {
        pthread_mutex_lock(&hcd->lock);
        if (is_backed_up(hcd))
            pump_take_turn(hcd, pump_deadline(interrupt_slice(HCD_FOREVER)));
        must_wait = is_backed_up(hcd);
        pump_unlock(hcd);
    } while (must_wait && interrupt_check(error));
    return !must_wait;
}

bool connection_next(struct hcd *hcd, double timeout, struct exchange **next, struct error *error)
{
    double deadline = pump_deadline(timeout);

    pthread_mutex_lock(&connection_hold(hcd)->lock);
    while (list_empty(&hcd->announced) && !hcd->has_ended && pump_take_turn(hcd, deadline))
        continue;
    *next = list_first(&hcd->announced, struct exchange, link);
    if (*next)
        list_remove(&(*next)->link);

    bool has_more = *next || !hcd->has_ended;
    if (!has_more)
        *error = hcd->failure;
    pump_unlock(hcd);
    connection_drop(hcd);
    return has_more;
}

int hcd_descriptor(struct hcd *hcd, struct hcd_error *error)
{
    struct error cause;
    int fd = -1;

    if (connection_check(hcd, &cause)) {
        pthread_mutex_lock(&hcd->lock);
        if (beacon_open(&hcd->beacon, &cause))
            fd = hcd->beacon.epoll;
        pump_unlock(hcd);
    }
    status_of(fd >= 0, &cause, error);
    return fd;
}
