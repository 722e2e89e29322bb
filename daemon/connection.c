#include "daemon/connection.h"

#include "daemon/envelope.h"
#include "daemon/lease.h"
#include "daemon/methods/methods.h"
#include "daemon/server.h"
#include "daemon/sharing.h"
#include "daemon/user.h"
#include "proto/value.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/socket.h>

/* Past any of these, the client has to wait until some of its requests are answered and read. */
#define MAX_REQUESTS 4096
#define MAX_REQUEST_BYTES (128 * MIB)
#define MAX_UNSENT_BYTES (4 * MIB)
#define MAX_UNSENT_FDS LIMIT_MESSAGE_FDS

/*
 * libuv reports a hang-up as whichever events are watched. Watching only this one, which clients
 * have no use for, tells a client that has gone from one that has merely stopped sending. TCP
 * cannot tell the two apart, so there either counts as gone.
 */
#define HANG_UP UV_PRIORITIZED

/* Of the loop's time that one connection's requests take before the others get a turn. */
#define TURN_NANOSECONDS 500000

#define LULL_MS 3

void connection_stir(struct connection *connection)
{
    if (list_empty(&connection->stirred_link))
        list_append(&connection->server->stirred, &connection->stirred_link);
}

bool connection_is_full(const struct connection *connection)
{
    return connection->request_count >= MAX_REQUESTS ||
           connection->request_bytes >= MAX_REQUEST_BYTES;
}

static bool wants_requests(const struct connection *connection)
{
    const struct channel *channel = &connection->channel;

    if (connection->is_finishing || connection->holder || channel->out.unsent >= MAX_UNSENT_BYTES ||
        channel->out.unsent_fds >= MAX_UNSENT_FDS)
        return false;
    /* The pending requests may all be waiting for a release that is still to be read. */
    return !connection_is_full(connection) || !list_empty(&connection->held_leases);
}

/* Closing */

static void on_poll_closed(uv_handle_t *poll)
{
    struct connection *connection = CONTAINER_OF(poll, struct connection, poll);

    connection->has_poll = false;
    connection_stir(connection);
}

void connection_close(struct connection *connection)
{
    const struct error gone = {ERROR_CANCELLED, "its client has gone"};

    if (connection->is_closed)
        return;
    connection->is_closed = connection->is_finishing = true;
    uv_close((uv_handle_t *)&connection->poll, on_poll_closed);
    channel_close(&connection->channel);
    list_remove(&connection->resting_link);
    connection->server->connection_count--;
    connection->user->connection_count--;
    connection->user->partial_bytes -= connection->partial_bytes;
    connection->user->past_seconds += scheduler_client_seconds(connection->client);

    list_for_each (job, &connection->jobs, struct job, link)
        job_stop(job, &gone);
    list_for_each (request, &connection->requests, struct request, link)
        if (!list_empty(&request->wait_link))
            request_fail(request, &gone);
    leases_fail_waiting(connection, &gone);
    leases_release_held(connection);
    list_for_each (array, &connection->arrays, struct array, keeper)
        array_unlist(array);
    sharing_disconnect(connection);
    scheduler_client_close(connection->server->scheduler, connection->client);
}

void connection_finish(struct connection *connection, const struct error *reason)
{
    connection->is_finishing = true;
    connection->is_discarding = false;
    leases_fail_waiting(connection, reason);
    connection_stir(connection);
}

static void send_error(struct connection *connection, uint64_t msgid, const struct error *error)
{
    struct request *request = request_new(connection, &(struct message){0});

    if (!request)
        return;
    request->msgid = msgid;
    request_fail(request, error);
}

void connection_dismiss(struct connection *connection, const struct error *reason)
{
    if (connection->is_closed || connection->is_broken)
        return;
    send_error(connection, 0, reason);
    connection->is_finishing = connection->is_broken = true;
    connection_stir(connection);
}

void connection_refuse(struct channel *channel, uint64_t msgid, const struct error *reason)
{
    msgpack_packer *packer = channel_packer(channel);
    struct error ignored;

    envelope_pack_reply(packer, msgid);
    pack_error(packer, reason);
    msgpack_pack_nil(packer);
    channel_flush(channel, &ignored);
    channel_close(channel);
}

/* Reading */

static void decode(struct request *request)
{
    if (!request->message.zone)
        message_decode(&request->message, &request->failure);
}

static void on_decoded(struct request *request)
{
    struct connection *connection = request->connection;
    struct error *failure = &request->failure;
    struct envelope envelope = {0};
    bool is_sound = !failure->code && envelope_open(&envelope, &request->message.root, failure);

    request->msgid = envelope.msgid;
    if (!is_sound) {
        request_fail(request, failure);
        connection->is_finishing = connection->is_broken = true;
        return;
    }
    request->is_notification = envelope.is_notification;
    request->params = envelope.params;
    channel_claim_fds(&connection->channel, &request->message);
    methods_dispatch(request, envelope.method);
}

/* Takes the message. */
static void start_request(struct connection *connection, struct message *message)
{
    struct request *request = request_new(connection, message);

    if (!request) {
        message_close(message);
        connection_close(connection);
        return;
    }
    *message = (struct message){0};
    request_hold(request);

    /* Decoding copies no string, so its time goes with the number of values. */
    request_offload(request, request->message.value_count * sizeof(msgpack_object), decode,
                    on_decoded);
}

static void wake_resting(uv_idle_t *waker)
{
    struct server *server = CONTAINER_OF(waker, struct server, waker);

    uv_idle_stop(waker);
    list_for_each (connection, &server->resting, struct connection, resting_link) {
        list_remove(&connection->resting_link);
        connection->turn_nanoseconds = 0;
        connection_stir(connection);
    }
}

/* Whether it has had its share of this turn of the loop. If so, it goes on in the next. */
static bool must_rest(struct connection *connection)
{
    struct server *server = connection->server;

    if (connection->turn_nanoseconds < TURN_NANOSECONDS)
        return false;
    if (list_empty(&connection->resting_link))
        list_append(&server->resting, &connection->resting_link);
    uv_idle_start(&server->waker, wake_resting);
    return true;
}

static void count_partial_bytes(struct connection *connection)
{
    size_t held = channel_held(&connection->channel);

    connection->user->partial_bytes += held - connection->partial_bytes;
    connection->partial_bytes = held;
}

/*
 * Refuses the message that has begun to arrive, and with it the rest of the stream. Closing now
 * would show a client that is still sending only a broken pipe, and not the reason.
 */
static void refuse_stream(struct connection *connection, const struct error *reason)
{
    struct channel *channel = &connection->channel;

    send_error(connection, envelope_peek_msgid(channel_held_bytes(channel), channel_held(channel)),
               reason);
    channel_discard(channel);
    count_partial_bytes(connection);
    connection->is_finishing = connection->is_discarding = true;
}

/* Starts the requests that have arrived whole. Returns whether it is ready for more bytes. */
static bool take_requests(struct connection *connection)
{
    struct message message;
    struct error error;

    while (wants_requests(connection) && !must_rest(connection)) {
        enum channel_status status = channel_frame(&connection->channel, &message, &error);

        count_partial_bytes(connection);
        if (status == CHANNEL_AGAIN)
            return true;
        if (status != CHANNEL_OK) {
            refuse_stream(connection, &error);
            break;
        }

        uint64_t start = uv_hrtime();
        start_request(connection, &message);
        connection->turn_nanoseconds += uv_hrtime() - start;
    }
    return false;
}

/* Past the bound, the message that has been stuck for longest goes, and nobody has to wait. */
static void bound_partial_bytes(struct user *user)
{
    uint64_t limit = user->server->config->receive_memory;
    struct connection *stalest = NULL;
    struct error error;

    if (user->partial_bytes <= limit)
        return;
    list_for_each (connection, &user->server->connections, struct connection, link)
        if (connection->user == user && !connection->is_closed &&
            connection->partial_bytes > LIMIT_SMALL_ARRAY_BYTES &&
            (!stalest || connection->heard < stalest->heard))
            stalest = connection;
    if (!stalest)
        return;
    error_format(&error, ERROR_QUOTA, "%s has more than %s of unfinished messages", user->name,
                 text_bytes(limit).text);
    connection_dismiss(stalest, &error);
}

static void receive(struct connection *connection)
{
    struct channel *channel = &connection->channel;
    struct error error;
    enum channel_status status = channel_receive(channel, &error);

    if (status == CHANNEL_OK && connection->is_discarding) {
        channel_discard(channel);
    } else if (status == CHANNEL_OK) {
        uint64_t now = uv_now(&connection->server->loop);

        /* After a lull the devices may be idle, so one request starts before the rest are read. */
        if (now - connection->heard >= LULL_MS)
            connection->turn_nanoseconds = MAX(connection->turn_nanoseconds, TURN_NANOSECONDS - 1);
        connection->heard = now;
        take_requests(connection);
        bound_partial_bytes(connection->user);
    } else if (status == CHANNEL_FAILED) {
        connection_dismiss(connection, &error);
    } else if (status == CHANNEL_CLOSED && channel_held(channel) > 0) {
        error.code = ERROR_BAD_MESSAGE;
        refuse_stream(connection, &error);
    } else if (status == CHANNEL_CLOSED) {
        connection->is_finishing = true;
        connection->is_discarding = false;
        connection->is_broken = connection_is_remote(connection);
    }
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    struct connection *connection = CONTAINER_OF(poll, struct connection, poll);

    connection_stir(connection);
    if (list_empty(&connection->resting_link))
        connection->turn_nanoseconds = 0;
    if (status < 0 || (events & (HANG_UP | UV_DISCONNECT)))
        connection_close(connection);
    else if ((events & UV_READABLE) && (connection->is_discarding || take_requests(connection)))
        receive(connection);
}

/* Serving */

static void watch(struct connection *connection)
{
    int gone = connection_is_remote(connection) ? UV_DISCONNECT : HANG_UP;
    int events = connection->is_discarding || wants_requests(connection) ? UV_READABLE : gone;

    if (connection->channel.out.unsent > 0)
        events |= UV_WRITABLE;
    if (events != connection->events)
        uv_poll_start(&connection->poll, events, on_ready);
    connection->events = events;
}

static void serve_open(struct connection *connection)
{
    struct error error;
    enum channel_status status = channel_flush(&connection->channel, &error);
    bool is_done = connection->is_finishing && status == CHANNEL_OK && !connection->request_count;
    bool is_lost = connection->is_broken || status == CHANNEL_CLOSED || status == CHANNEL_FAILED;

    if (is_lost || (is_done && !connection->is_discarding)) {
        connection_close(connection);
        return;
    }
    if (is_done)
        shutdown(connection->channel.socket, SHUT_WR);
    if (connection->is_finishing)
        leases_release_held(connection); /* the client no longer can */
    take_requests(connection);
    if (connection->is_broken)
        connection_stir(connection);
    else if (!connection->is_closed)
        watch(connection);
}

static void serve(struct connection *connection)
{
    list_for_each (request, &connection->answered, struct request, link)
        request_free(request);
    if (!connection->is_closed) {
        serve_open(connection);
    } else if (!connection->has_poll && connection->request_count == 0) {
        list_remove(&connection->link);
        free(connection);
    }
}

bool connections_serve(struct server *server)
{
    struct list batch;

    if (list_empty(&server->stirred))
        return false;

    /* Those that are stirred again wait until the scheduler has seen their new requests. */
    list_append(&server->stirred, &batch);
    list_remove(&server->stirred);
    list_for_each (connection, &batch, struct connection, stirred_link) {
        list_remove(&connection->stirred_link);
        serve(connection);
    }
    return true;
}

/* Opening */

/* Some descriptors are kept for arrays, workers and the store. */
static bool check_room(const struct user *user, struct error *error)
{
    const struct server *server = user->server;
    size_t descriptors = server->network.descriptor_limit;

    if (user->connection_count >= user->limits.connections)
        return error_set(error, ERROR_QUOTA, "%s has %zu connections, and the quota is %" PRIu64,
                         user->name, user->connection_count, user->limits.connections);
    if (server->connection_count >= descriptors - descriptors / 4)
        return error_set(error, ERROR_QUOTA,
                         "the daemon has %zu connections, all that its limit of %zu open files "
                         "allows",
                         server->connection_count, descriptors);
    return true;
}

static bool attach(struct connection *connection, int socket, struct error *error)
{
    struct server *server = connection->server;
    struct user *user = connection->user = user_get(server, connection->peer.uid, error);

    if (!user || !check_room(user, error) ||
        !(connection->client =
              scheduler_client_open(server->scheduler, user->uid, user->limits.weight, error)))
        return false;

    int status = uv_poll_init(&server->loop, &connection->poll, socket);
    if (status < 0) {
        scheduler_client_close(server->scheduler, connection->client);
        return error_set(error, ERROR_SYSTEM, "polling it: %s", uv_strerror(status));
    }
    connection->has_poll = true;
    connection->id = ++server->last_connection;
    server->connection_count++;
    user->connection_count++;
    list_append(&server->connections, &connection->link);
    return true;
}

bool connection_open(struct server *server, struct channel *channel, const struct peer *peer,
                     struct message *first, struct error *error)
{
    struct connection *connection = malloc(sizeof *connection);

    if (!connection)
        return error_no_memory(error);
    *connection = (struct connection){
        .server = server, .peer = *peer, .inline_bytes = CONNECTION_INLINE_BYTES};
    list_init(&connection->stirred_link);
    list_init(&connection->resting_link);
    list_init(&connection->requests);
    list_init(&connection->answered);
    list_init(&connection->jobs);
    list_init(&connection->arrays);
    list_init(&connection->waiting_leases);
    list_init(&connection->held_leases);
    if (!attach(connection, channel->socket, error)) {
        free(connection);
        return false;
    }
    channel_move(&connection->channel, channel);
    watch(connection);
    if (first)
        start_request(connection, first);
    return true;
}
