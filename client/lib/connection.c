#include "client/lib/connection.h"

#include "client/lib/beacon.h"
#include "client/lib/forks.h"
#include "client/lib/interrupt.h"
#include "proto/clock.h"
#include "proto/value.h"
#include "proto/vigil.h"

#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* What may wait for the socket before starting a call blocks. */
#define BACKLOG_BYTES (16 * MIB)
#define BACKLOG_FDS 32

#define ENVELOPE_BYTES 16 /* of a request, beside its method and params */
#define LONGEST_NAP 86400 /* seconds; keeps a deadline within the kernel's types */

/* Tells an open file from another that has taken its number. Zero if there is none. */
struct identity {
    dev_t device;
    ino_t inode;
};

struct hcd {
    atomic_size_t references;
    unsigned generation; /* of the process that connected */
    int nudge;           /* an eventfd that wakes the writer */
    struct identity socket_identity, nudge_identity;
    bool is_remote;
    struct mirror_table mirrors;

    pthread_mutex_t lock; /* guards all below, but the channel's input is the reader's */
    pthread_cond_t changed;
    struct channel channel;
    struct vigil vigil; /* the reader's too */
    struct beacon beacon;
    bool has_reader, has_writer;
    uint32_t last_msgid;
    struct exchange *pending; /* by msgid */
    struct list announced;    /* done, for connection_next */
    struct list orphans;      /* done and abandoned; disposed of on unlocking */
    struct error failure;     /* once set, nothing more is sent */
    bool has_ended;           /* nothing more is received either */
};

static double deadline_after(double timeout)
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

static bool is_inherited(const struct hcd *hcd)
{
    return hcd->generation != forks_generation();
}

static bool is_sending(const struct hcd *hcd)
{
    return hcd->channel.out.unsent > 0 && !hcd->failure.code;
}

static void update_beacon(struct hcd *hcd)
{
    beacon_update(&hcd->beacon, !list_empty(&hcd->announced) || hcd->has_ended, is_sending(hcd));
}

static void wake_others(struct hcd *hcd)
{
    pthread_cond_broadcast(&hcd->changed);
    if (hcd->has_writer)
        eventfd_write(hcd->nudge, 1);
    update_beacon(hcd);
}

/* The caller holds a reference, or else uses the connection no more. */
static void unlock(struct hcd *hcd)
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

static void complete(struct hcd *hcd, struct exchange *exchange)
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

static void end(struct hcd *hcd, const struct error *cause)
{
    struct exchange *exchange = hcd->pending;

    stop_sending(hcd, cause);
    hcd->has_ended = true;
    HASH_CLEAR(hh, hcd->pending);
    for (; exchange; exchange = exchange->hh.next)
        complete(hcd, exchange);
}

static void flush(struct hcd *hcd)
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
    complete(hcd, exchange);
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
    enum channel_status status = CHANNEL_AGAIN;

    if (deadline > clock_seconds() && vigil_renew(&hcd->vigil))
        while (status == CHANNEL_AGAIN && vigil_holds(&hcd->vigil))
            status = channel_receive(&hcd->channel, error);
    return status;
}

static void take_turn_reading(struct hcd *hcd, double deadline)
{
    bool sending = is_sending(hcd);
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
        end(hcd, &cause);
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

/* Waits for something to change, and tells whether there is time to wait again. */
static bool take_turn(struct hcd *hcd, double deadline)
{
    if (!hcd->has_reader) {
        take_turn_reading(hcd, deadline);
    } else if (is_sending(hcd) && !hcd->has_writer) {
        take_turn_writing(hcd, deadline);
    } else {
        struct timespec until = timespec_of(clock_seconds() + time_left(deadline));

        pthread_cond_timedwait(&hcd->changed, &hcd->lock, &until);
        return clock_seconds() < deadline;
    }
    if (is_sending(hcd))
        flush(hcd);
    wake_others(hcd);
    return isinf(deadline) || clock_seconds() < deadline;
}

/* Connections */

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

struct hcd *connection_hold(struct hcd *hcd)
{
    atomic_fetch_add(&hcd->references, 1);
    return hcd;
}

void connection_drop(struct hcd *hcd)
{
    if (atomic_fetch_sub(&hcd->references, 1) > 1 || is_inherited(hcd))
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

    if (!hcd || is_inherited(hcd))
        return;
    pthread_mutex_lock(&hcd->lock);
    if (!hcd->failure.code)
        hcd->failure = closed;
    end(hcd, &closed);
    wake_others(hcd);
    unlock(hcd);
}

void hcd_close(struct hcd *hcd)
{
    if (!hcd)
        return;

    /* A thread of the parent may have been changing the rest, so a child leaves that alone. */
    if (is_inherited(hcd)) {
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
    if (is_inherited(hcd))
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
    return hcd->is_remote && !is_inherited(hcd) ? &hcd->mirrors : NULL;
}

static bool is_backed_up(const struct hcd *hcd)
{
    return is_sending(hcd) &&
           (hcd->channel.out.unsent > BACKLOG_BYTES || hcd->channel.out.unsent_fds > BACKLOG_FDS);
}

bool connection_throttle(struct hcd *hcd, struct error *error)
{
    bool must_wait;

    do {
        pthread_mutex_lock(&hcd->lock);
        if (is_backed_up(hcd))
            take_turn(hcd, deadline_after(interrupt_slice(HCD_FOREVER)));
        must_wait = is_backed_up(hcd);
        unlock(hcd);
    } while (must_wait && interrupt_check(error));
    return !must_wait;
}

bool connection_next(struct hcd *hcd, double timeout, struct exchange **next, struct error *error)
{
    double deadline = deadline_after(timeout);

    pthread_mutex_lock(&connection_hold(hcd)->lock);
    while (list_empty(&hcd->announced) && !hcd->has_ended && take_turn(hcd, deadline))
        continue;
    *next = list_first(&hcd->announced, struct exchange, link);
    if (*next)
        list_remove(&(*next)->link);

    bool has_more = *next || !hcd->has_ended;
    if (!has_more)
        *error = hcd->failure;
    unlock(hcd);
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
        unlock(hcd);
    }
    status_of(fd >= 0, &cause, error);
    return fd;
}

/* Exchanges */

msgpack_packer *request_init(struct request *request, const char *method, size_t count)
{
    request->method = method;
    request->fd_count = 0;
    request->payload = NULL;
    request->undo = NULL;
    msgpack_pack_array(buffer_init(&request->params), count);
    return &request->params.packer;
}

static bool check_size(const struct request *request, struct error *error)
{
    size_t size = ENVELOPE_BYTES + strlen(request->method) + request->params.size;

    if (size > LIMIT_MESSAGE_BYTES)
        return error_set(error, ERROR_TOO_LARGE, "the request has %zu bytes; the limit is %s", size,
                         text_bytes(LIMIT_MESSAGE_BYTES).text);
    return buffer_check(&request->params, error);
}

static bool enrol(struct hcd *hcd, struct exchange *exchange, struct error *error)
{
    struct exchange *holder;

    if (hcd->failure.code) {
        *error = hcd->failure;
        return false;
    }
    do { /* The numbers wrap around, and the daemon uses 0 for what it cannot read. */
        exchange->msgid = ++hcd->last_msgid;
        HASH_FIND(hh, hcd->pending, &exchange->msgid, sizeof exchange->msgid, holder);
    } while (holder || exchange->msgid == 0);
    HASH_ADD(hh, hcd->pending, msgid, sizeof exchange->msgid, exchange);
    if (!exchange->hh.tbl)
        return error_no_memory(error);
    list_init(&exchange->link);
    exchange->hcd = connection_hold(hcd);
    return true;
}

static void send_request(struct hcd *hcd, uint32_t msgid, const struct request *request)
{
    msgpack_packer *packer = channel_packer(&hcd->channel);
    bool was_sending = is_sending(hcd);

    for (size_t i = 0; i < request->fd_count; i++)
        channel_attach_fd(&hcd->channel, request->fds[i]);
    msgpack_pack_array(packer, 4);
    msgpack_pack_int(packer, 0);
    msgpack_pack_uint32(packer, msgid);
    pack_text(packer, request->method);
    pack_verbatim(packer, request->params.bytes, request->params.size);
    if (request->payload)
        channel_pack_borrowed(&hcd->channel, request->payload, request->payload_size, NULL, NULL);
    flush(hcd);
    if (is_sending(hcd) != was_sending)
        wake_others(hcd);
}

bool exchange_start(struct exchange *exchange, struct hcd *hcd, struct request *request,
                    struct error *error)
{
    bool started = connection_check(hcd, error) && check_size(request, error);

    if (started) {
        pthread_mutex_lock(&hcd->lock);
        started = enrol(hcd, exchange, error);
        if (started)
            send_request(hcd, exchange->msgid, request);
        unlock(hcd);
    }
    buffer_close(&request->params);
    return started;
}

bool exchange_wait(struct exchange *exchange, double timeout)
{
    struct hcd *hcd = exchange->hcd;
    double deadline = deadline_after(timeout);

    if (is_inherited(hcd))
        return true;
    pthread_mutex_lock(&hcd->lock);

    bool was_announced = exchange->is_announced;
    exchange->is_announced = false;
    list_remove(&exchange->link);
    while (!exchange->is_done && take_turn(hcd, deadline))
        continue;
    exchange->is_announced = was_announced;

    bool is_done = exchange->is_done;
    unlock(hcd);
    return is_done;
}

static bool read_outcome(const struct exchange *exchange, struct error *error)
{
    const msgpack_object *items = exchange->reply.root.via.array.ptr;

    if (exchange->reply.bytes && items[2].type == MSGPACK_OBJECT_NIL)
        return true;
    if (exchange->reply.bytes)
        value_error(&items[2], error);
    else
        *error = exchange->hcd->failure;
    return false;
}

bool exchange_peek(struct exchange *exchange, enum error_code *outcome)
{
    struct hcd *hcd = exchange->hcd;
    struct error cause;

    pthread_mutex_lock(&hcd->lock);

    bool is_done = exchange->is_done;
    if (is_done)
        *outcome = read_outcome(exchange, &cause) ? ERROR_NONE : cause.code;
    unlock(hcd);
    return is_done;
}

bool exchange_take(struct exchange *exchange, struct reply *reply, struct error *error)
{
    if (!connection_check(exchange->hcd, error) || !read_outcome(exchange, error))
        return false;
    *reply = (struct reply){exchange->reply, &exchange->reply.root.via.array.ptr[3]};
    exchange->reply = (struct message){0};
    return true;
}

void exchange_close(struct exchange *exchange)
{
    message_close(&exchange->reply);
    connection_drop(exchange->hcd);
}

void exchange_abandon(struct exchange *exchange)
{
    struct hcd *hcd = exchange->hcd;

    if (is_inherited(hcd)) {
        exchange->dispose(exchange);
        return;
    }
    pthread_mutex_lock(&hcd->lock);
    exchange->is_abandoned = true;
    list_remove(&exchange->link);
    if (exchange->is_done)
        complete(hcd, exchange);
    unlock(hcd);
}
