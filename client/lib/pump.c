#include "client/lib/pump.h"

#include "proto/clock.h"
#include "proto/value.h"

#include <math.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <time.h>

#define LONGEST_NAP 86400 /* seconds; keeps a deadline within the kernel's types */

double pump_deadline(double timeout)
{
    return timeout >= 0 ? clock_seconds() + timeout : INFINITY;
}

static struct timespec timespec_of(double seconds)
{
    return (struct timespec){(time_t)seconds, (long)(1e9 * (seconds - floor(seconds)))};
}

static double time_left(double deadline)
{
    return fmin(fmax(deadline - clock_seconds(), 0), LONGEST_NAP);
}

bool pump_is_sending(const struct hcd *hcd)
{
    return hcd->channel.out.unsent > 0 && !hcd->failure.code;
}

static void update_beacon(struct hcd *hcd)
{
    beacon_update(&hcd->beacon, !list_empty(&hcd->announced) || hcd->has_ended,
                  pump_is_sending(hcd));
}

void pump_wake_others(struct hcd *hcd)
{
    pthread_cond_broadcast(&hcd->changed);
    if (hcd->has_writer)
        eventfd_write(hcd->nudge, 1);
    update_beacon(hcd);
}

void pump_unlock(struct hcd *hcd)
{
    struct list orphans;

    list_init(&orphans);
    list_for_each (exchange, &hcd->orphans, struct exchange, link) {
        list_remove(&exchange->link);
        list_append(&orphans, &exchange->link);
    }
    update_beacon(hcd);
    pthread_mutex_unlock(&hcd->lock);
    list_for_each (exchange, &orphans, struct exchange, link)
        exchange->dispose(exchange);
}

void pump_complete(struct hcd *hcd, struct exchange *exchange)
{
    exchange->is_done = true;
    if (exchange->is_abandoned)
        list_append(&hcd->orphans, &exchange->link);
    else if (exchange->is_announced)
        list_append(&hcd->announced, &exchange->link);
}

/* Replies that have arrived can still be read, and then the reader meets the end. */
static void stop_sending(struct hcd *hcd, const struct error *cause)
{
    if (!hcd->failure.code)
        error_format(&hcd->failure, ERROR_DISCONNECTED, "lost the daemon: %s", cause->message);
    shutdown(hcd->channel.socket, SHUT_RDWR);
}

void pump_end(struct hcd *hcd, const struct error *cause)
{
    struct exchange *exchange = hcd->pending;

    stop_sending(hcd, cause);
    hcd->has_ended = true;
    HASH_CLEAR(hh, hcd->pending);
    for (; exchange; exchange = exchange->hh.next)
        pump_complete(hcd, exchange);
}

void pump_flush(struct hcd *hcd)
{
    struct error cause;
    enum channel_status status = channel_flush(&hcd->channel, &cause);

    if (status == CHANNEL_CLOSED || status == CHANNEL_FAILED)
        stop_sending(hcd, &cause);
}

/* Takes the message, unless it fails. */
static bool deliver(struct hcd *hcd, const struct message *message, struct error *error)
{
    const msgpack_object *root = &message->root;
    const msgpack_object *items = root->via.array.ptr;
    struct exchange *exchange;

    if (root->type != MSGPACK_OBJECT_ARRAY || root->via.array.size != 4 ||
        items[0].type != MSGPACK_OBJECT_POSITIVE_INTEGER || items[0].via.u64 != 1 ||
        items[1].type != MSGPACK_OBJECT_POSITIVE_INTEGER || items[1].via.u64 > UINT32_MAX)
        return error_set(error, ERROR_BAD_MESSAGE, "it sent something other than a reply");

    uint32_t msgid = (uint32_t)items[1].via.u64;
    HASH_FIND(hh, hcd->pending, &msgid, sizeof msgid, exchange);
    if (!exchange && items[2].type == MSGPACK_OBJECT_NIL)
        return error_set(error, ERROR_BAD_MESSAGE, "it answered %u, which was not asked", msgid);
    if (!exchange) {
        value_error(&items[2], error);
        if (!hcd->has_ended) /* its reason says more than the failure of a write */
            hcd->failure.code = ERROR_NONE;
        return false;
    }
    HASH_DELETE(hh, hcd->pending, exchange);
    exchange->reply = *message;
    pump_complete(hcd, exchange);
    return true;
}

static bool deliver_all(struct hcd *hcd, struct error *error)
{
    struct message message;
    enum channel_status status;

    while ((status = channel_next(&hcd->channel, &message, error)) == CHANNEL_OK) {
        if (!deliver(hcd, &message, error)) {
            message_close(&message);
            return false;
        }
    }
    return status == CHANNEL_AGAIN;
}

static void poll_until(struct pollfd *fds, size_t count, double deadline)
{
    struct timespec left = timespec_of(time_left(deadline));

    ppoll(fds, count, &left, NULL);
}

static enum channel_status keep_vigil(struct hcd *hcd, double deadline, struct error *error)
{
    enum channel_status status;

    if (deadline <= clock_seconds() || !vigil_renew(&hcd->vigil))
        return CHANNEL_AGAIN;
    do
        status = channel_receive(&hcd->channel, error);
    while (status == CHANNEL_AGAIN && vigil_holds(&hcd->vigil));
    return status;
}

static void take_turn_reading(struct hcd *hcd, double deadline)
{
    bool sending = pump_is_sending(hcd);
    struct pollfd watched = {hcd->channel.socket, sending ? POLLIN | POLLOUT : POLLIN, 0};
    struct error cause;

    hcd->has_reader = true;
    pthread_mutex_unlock(&hcd->lock);
    enum channel_status status = sending ? CHANNEL_AGAIN : keep_vigil(hcd, deadline, &cause);
    if (status == CHANNEL_AGAIN)
        poll_until(&watched, 1, deadline);
    if (watched.revents & ~POLLOUT)
        status = channel_receive(&hcd->channel, &cause);
    pthread_mutex_lock(&hcd->lock);
    hcd->has_reader = false;

    if (status != CHANNEL_AGAIN && (status != CHANNEL_OK || !deliver_all(hcd, &cause)))
        pump_end(hcd, &cause);
}

/* The reader may have gone to sleep before there was anything to send. */
static void take_turn_writing(struct hcd *hcd, double deadline)
{
    struct pollfd watched[] = {{hcd->channel.socket, POLLOUT, 0}, {hcd->nudge, POLLIN, 0}};
    eventfd_t count;

    hcd->has_writer = true;
    pthread_mutex_unlock(&hcd->lock);
    poll_until(watched, COUNT_OF(watched), deadline);
    pthread_mutex_lock(&hcd->lock);
    hcd->has_writer = false;
    eventfd_read(hcd->nudge, &count);
}

bool pump_take_turn(struct hcd *hcd, double deadline)
{
    if (!hcd->has_reader) {
        take_turn_reading(hcd, deadline);
    } else if (pump_is_sending(hcd) && !hcd->has_writer) {
        take_turn_writing(hcd, deadline);
    } else {
        struct timespec until = timespec_of(clock_seconds() + time_left(deadline));

        pthread_cond_timedwait(&hcd->changed, &hcd->lock, &until);
        return clock_seconds() < deadline;
    }
    if (pump_is_sending(hcd))
        pump_flush(hcd);
    pump_wake_others(hcd);
    return isinf(deadline) || clock_seconds() < deadline;
}
