#include "daemon/connection.h"

#include "daemon/lease.h"
#include "daemon/methods/methods.h"
#include "daemon/server.h"
#include "daemon/sharing.h"
#include "daemon/user.h"
#include "proto/value.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* Past any of these, the client has to wait until some of its requests are answered and read. */
#define MAX_REQUESTS 4096
#define MAX_REQUEST_BYTES (128 * MIB)
#define MAX_UNSENT_BYTES (4 * MIB)
#define MAX_UNSENT_FDS LIMIT_MESSAGE_FDS

/*
 * libuv reports a hang-up as whichever events are watched. Watching only this one, which clients
 * have no use for, tells a client that has gone from one that has merely stopped sending.
 */
#define HANG_UP UV_PRIORITIZED

enum { RPC_REQUEST = 0, RPC_NOTIFICATION = 2 };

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
    leases_fail_waiting(connection, reason);
    connection_stir(connection);
}

/* Reading */

static void break_off(struct connection *connection, const struct error *error)
{
    struct request *request = request_new(connection, &(struct message){0});

    if (request)
        request_fail(request, error);
    connection->is_finishing = connection->is_broken = true;
}

/* Reads [0, msgid, method, params] or [2, method, params]. */
static bool open_envelope(struct request *request, const msgpack_object **method,
                          struct error *error)
{
    const msgpack_object *root = &request->message.root;

    if (root->type != MSGPACK_OBJECT_ARRAY)
        return error_set(error, ERROR_BAD_MESSAGE,
                         "a request is the list [0, msgid, method, params], not %s",
                         value_type_name(root));

    const msgpack_object *items = root->via.array.ptr;
    uint32_t count = root->via.array.size;
    bool has_type = count > 0 && items[0].type == MSGPACK_OBJECT_POSITIVE_INTEGER;
    bool has_msgid = count > 1 && items[1].type == MSGPACK_OBJECT_POSITIVE_INTEGER;
    bool is_request = has_type && items[0].via.u64 == RPC_REQUEST && count == 4 && has_msgid;
    bool is_notification = has_type && items[0].via.u64 == RPC_NOTIFICATION && count == 3;

    if (has_msgid)
        request->msgid = items[1].via.u64;
    if (!is_request && !is_notification)
        return error_set(error, ERROR_BAD_MESSAGE,
                         "this list of %u is not [0, msgid, method, params]", count);
    *method = &items[count - 2];
    request->params = &items[count - 1];
    if ((*method)->type != MSGPACK_OBJECT_STR || request->params->type != MSGPACK_OBJECT_ARRAY)
        return error_set(
            error, ERROR_BAD_MESSAGE,
            "a request has a string for its method and a list of params, not %s and %s",
            value_type_name(*method), value_type_name(request->params));
    request->is_notification = is_notification;
    return true;
}

static void decode(struct request *request)
{
    message_decode(&request->message, &request->failure);
}

static void on_decoded(struct request *request)
{
    struct connection *connection = request->connection;
    struct error *failure = &request->failure;
    const msgpack_object *method;

    if (failure->code != ERROR_NONE || !open_envelope(request, &method, failure)) {
        request_fail(request, failure);
        connection->is_finishing = connection->is_broken = true;
        return;
    }
    channel_claim_fds(&connection->channel, &request->message);
    methods_dispatch(request, method);
}

/* Starts the requests that have arrived whole. Returns whether it is ready for more bytes. */
static bool take_requests(struct connection *connection)
{
    struct message message;
    struct error error;

    while (wants_requests(connection)) {
        enum channel_status status = channel_frame(&connection->channel, &message, &error);

        if (status == CHANNEL_AGAIN)
            return true;
        if (status != CHANNEL_OK) {
            break_off(connection, &error);
            break;
        }

        struct request *request = request_new(connection, &message);
        if (!request) {
            message_close(&message);
            connection_close(connection);
            break;
        }
        request_hold(request);
        request_offload(request, message.size, decode, on_decoded);
    }
    return false;
}

static void receive(struct connection *connection)
{
    struct channel *channel = &connection->channel;
    struct error error;
    enum channel_status status = channel_receive(channel, &error);

    if (status == CHANNEL_OK) {
        take_requests(connection);
    } else if (status == CHANNEL_FAILED) {
        break_off(connection, &error);
    } else if (status == CHANNEL_CLOSED && channel->in.end > channel->in.start) {
        error.code = ERROR_BAD_MESSAGE;
        break_off(connection, &error);
    } else if (status == CHANNEL_CLOSED) {
        connection->is_finishing = true;
    }
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    struct connection *connection = CONTAINER_OF(poll, struct connection, poll);

    connection_stir(connection);
    if (status < 0 || (events & HANG_UP))
        connection_close(connection);
    else if ((events & UV_READABLE) && take_requests(connection))
        receive(connection);
}

/* Serving */

static void watch(struct connection *connection)
{
    int events = wants_requests(connection) ? UV_READABLE : HANG_UP;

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

    if (is_done || connection->is_broken || status == CHANNEL_CLOSED || status == CHANNEL_FAILED) {
        connection_close(connection);
        return;
    }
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

static bool identify(struct connection *connection, int socket, struct error *error)
{
    struct server *server = connection->server;
    struct ucred peer;

    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return error_errno(error, ERROR_SYSTEM, "asking who the client is");
    connection->pid = peer.pid;
    connection->user = user_get(server, peer.uid, error);
    if (!connection->user)
        return false;
    connection->client =
        scheduler_client_open(server->scheduler, peer.uid, connection->user->limits.weight, error);
    return connection->client;
}

static bool attach(struct connection *connection, int socket, struct error *error)
{
    struct server *server = connection->server;

    if (!identify(connection, socket, error))
        return false;

    int status = uv_poll_init(&server->loop, &connection->poll, socket);
    if (status < 0) {
        scheduler_client_close(server->scheduler, connection->client);
        return error_set(error, ERROR_SYSTEM, "polling it: %s", uv_strerror(status));
    }
    connection->has_poll = true;
    channel_init(&connection->channel, socket);
    list_append(&server->connections, &connection->link);
    watch(connection);
    return true;
}

bool connection_open(struct server *server, int socket, struct error *error)
{
    struct connection *connection = malloc(sizeof *connection);

    if (!connection) {
        close(socket);
        return error_no_memory(error);
    }
    *connection = (struct connection){.server = server, .inline_bytes = CONNECTION_INLINE_BYTES};
    list_init(&connection->stirred_link);
    list_init(&connection->requests);
    list_init(&connection->answered);
    list_init(&connection->jobs);
    list_init(&connection->arrays);
    list_init(&connection->waiting_leases);
    list_init(&connection->held_leases);
    if (attach(connection, socket, error))
        return true;
    close(socket);
    free(connection);
    return false;
}
