#include "daemon/network/lobby.h"

#include "daemon/connection.h"
#include "daemon/envelope.h"
#include "daemon/log.h"
#include "daemon/server.h"
#include "proto/inet.h"
#include "proto/tls.h"
#include "proto/value.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_STRANGERS 2048
#define MAX_HELLO_BYTES (4 * KIB)
#define MAX_HELLO_VALUES 64

enum stage {
    STAGE_SILENT, /* nothing has arrived */
    STAGE_HANDSHAKE,
    STAGE_HELLO,
    STAGE_GONE,
};

struct stranger {
    struct list link, shaker_link;
    struct server *server;
    struct peer peer;
    uint64_t deadline; /* by the loop's clock */
    enum stage stage;
    struct channel channel;
    uv_poll_t poll;

    uv_work_t work; /* a step of the handshake, and how it went */
    enum channel_status status;
    bool wants_room;
    struct error failure;
};

static struct lobby *lobby_of(const struct stranger *stranger)
{
    return &stranger->server->network.lobby;
}

/* Leaving */

static void on_closed(uv_handle_t *poll)
{
    free(CONTAINER_OF(poll, struct stranger, poll));
}

/* It lasts until the end of the loop's turn. Its channel is the caller's to close or hand on. */
static void take_out(struct stranger *stranger)
{
    struct lobby *lobby = lobby_of(stranger);

    if (stranger->stage != STAGE_GONE)
        lobby->count--;
    stranger->stage = STAGE_GONE;
    list_remove(&stranger->link);
    list_remove(&stranger->shaker_link);
    if (stranger != lobby->shaking)
        uv_close((uv_handle_t *)&stranger->poll, on_closed);
}

static void drop(struct stranger *stranger)
{
    take_out(stranger);
    if (stranger != lobby_of(stranger)->shaking)
        channel_close(&stranger->channel);
}

static void note_refusal(struct stranger *stranger, const struct error *error)
{
    lobby_of(stranger)->refusals++;
    log_sparingly("refused %s: %s", stranger->peer.address.text, error->message);
}

/* Tells it why, unless it could not read that yet. */
static void refuse(struct stranger *stranger, uint64_t msgid, const struct error *error)
{
    note_refusal(stranger, error);
    if (stranger->stage != STAGE_HELLO) {
        drop(stranger);
        return;
    }
    take_out(stranger);
    connection_refuse(&stranger->channel, msgid, error);
}

static void expel_late(uv_timer_t *timer)
{
    struct server *server = timer->data;
    uint64_t now = uv_now(&server->loop);
    struct error late;

    error_format(&late, ERROR_DENIED, "no hello with a token came within %g s",
                 server->config->hello_seconds);
    list_for_each (stranger, &server->network.lobby.strangers, struct stranger, link) {
        if (stranger->deadline > now) {
            uv_timer_start(timer, expel_late, stranger->deadline - now, 0);
            return;
        }
        refuse(stranger, 0, &late);
    }
}

/* The hello */

static bool check_size(uint64_t bytes, uint64_t values, struct error *error)
{
    return (bytes <= MAX_HELLO_BYTES && values <= MAX_HELLO_VALUES) ||
           error_set(error, ERROR_TOO_LARGE,
                     "the first message must be a hello with a token, of at most %s and %d values",
                     text_bytes(MAX_HELLO_BYTES).text, MAX_HELLO_VALUES);
}

static bool authenticate(struct stranger *stranger, struct message *message, uint64_t *msgid,
                         struct error *error)
{
    struct envelope envelope;

    if (!check_size(message->size, 0, error) || !message_decode(message, error))
        return false;

    bool is_request = envelope_open(&envelope, &message->root, error);
    *msgid = envelope.msgid;
    if (!is_request)
        return false;

    const msgpack_object_array *params = &envelope.params->via.array;
    const msgpack_object *token = params->size > 0 ? value_get(params->ptr, "token") : NULL;
    if (!value_is(envelope.method, "hello") || !token || token->type != MSGPACK_OBJECT_STR)
        return error_set(error, ERROR_DENIED,
                         "over TCP, the first request must be hello with a token");
    return tokens_identify(&stranger->server->network.tokens, token->via.str.ptr,
                           token->via.str.size, &stranger->peer.uid, error);
}

static void meet(struct stranger *stranger, struct message *hello)
{
    struct error error;
    uint64_t msgid = 0;

    if (!authenticate(stranger, hello, &msgid, &error)) {
        refuse(stranger, msgid, &error);
    } else {
        take_out(stranger);
        if (!connection_open(stranger->server, &stranger->channel, &stranger->peer, hello,
                             &error)) {
            note_refusal(stranger, &error);
            connection_refuse(&stranger->channel, msgid, &error);
        }
    }
    message_close(hello);
}

static void read_hello(struct stranger *stranger)
{
    struct channel *channel = &stranger->channel;
    struct message hello;
    struct error error;
    enum channel_status status = channel_receive(channel, &error);

    if (status == CHANNEL_OK)
        status = channel_frame(channel, &hello, &error);
    if (status == CHANNEL_OK)
        meet(stranger, &hello);
    else if (status == CHANNEL_CLOSED)
        drop(stranger);
    else if (status == CHANNEL_FAILED ||
             !check_size(channel->in.scan.position, channel->in.scan.values, &error))
        refuse(stranger, 0, &error);
}

/* The handshake */

static void on_ready(uv_poll_t *poll, int status, int events);
static void shake_next(struct lobby *lobby);

static void shake(uv_work_t *work)
{
    struct stranger *stranger = CONTAINER_OF(work, struct stranger, work);
    struct channel *channel = &stranger->channel;

    stranger->status = CHANNEL_FAILED;
    if (channel->cipher ||
        tls_accept(channel, stranger->server->network.identity, &stranger->failure))
        stranger->status = tls_handshake(channel, &stranger->wants_room, &stranger->failure);
}

static void on_shaken(uv_work_t *work, int status)
{
    struct stranger *stranger = CONTAINER_OF(work, struct stranger, work);
    struct lobby *lobby = lobby_of(stranger);

    (void)status;
    lobby->shaking = NULL;
    if (stranger->stage == STAGE_GONE || stranger->status == CHANNEL_CLOSED) {
        drop(stranger);
    } else if (stranger->status == CHANNEL_FAILED) {
        refuse(stranger, 0, &stranger->failure);
    } else {
        if (stranger->status == CHANNEL_OK)
            stranger->stage = STAGE_HELLO;
        uv_poll_start(&stranger->poll, stranger->wants_room ? UV_WRITABLE : UV_READABLE, on_ready);
    }
    shake_next(lobby);
}

static void shake_next(struct lobby *lobby)
{
    struct stranger *next = list_first(&lobby->shakers, struct stranger, shaker_link);

    if (!next || lobby->shaking)
        return;
    list_remove(&next->shaker_link);
    lobby->shaking = next;
    uv_queue_work(&next->server->loop, &next->work, shake, on_shaken);
}

static void queue_shake(struct stranger *stranger)
{
    stranger->stage = STAGE_HANDSHAKE;
    uv_poll_stop(&stranger->poll);
    list_append(&lobby_of(stranger)->shakers, &stranger->shaker_link);
    shake_next(lobby_of(stranger));
}

/* A client that speaks no TLS is told so in a way that it can read. */
static void peek_first_byte(struct stranger *stranger)
{
    const struct error plain = {ERROR_DENIED, "this port speaks only TLS; connect with tls://"};
    unsigned char first;
    ssize_t size = recv(stranger->channel.socket, &first, 1, MSG_PEEK);

    if (size > 0 && first == TLS_FIRST_BYTE) {
        queue_shake(stranger);
    } else if (size > 0) {
        stranger->stage = STAGE_HELLO;
        refuse(stranger, 0, &plain);
    } else if (size == 0 || errno != EAGAIN) {
        drop(stranger);
    }
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    struct stranger *stranger = CONTAINER_OF(poll, struct stranger, poll);

    (void)events;
    if (status < 0)
        drop(stranger);
    else if (stranger->stage == STAGE_SILENT)
        peek_first_byte(stranger);
    else if (stranger->stage == STAGE_HANDSHAKE)
        queue_shake(stranger);
    else
        read_hello(stranger);
}

/* Arriving */

void lobby_accept(struct server *server, int socket, const struct sockaddr *peer)
{
    const struct error full = {ERROR_QUOTA, "too many clients have yet to show a token"};
    struct lobby *lobby = &server->network.lobby;
    struct stranger *stranger = calloc(1, sizeof *stranger);
    uint64_t patience_ms = (uint64_t)ceil(server->config->hello_seconds * 1000);

    if (!stranger || uv_poll_init(&server->loop, &stranger->poll, socket) < 0) {
        close(socket);
        free(stranger);
        return;
    }
    if (lobby->count >= MIN(MAX_STRANGERS, server->network.descriptor_limit / 4))
        refuse(list_first(&lobby->strangers, struct stranger, link), 0, &full);

    inet_tune(socket);
    stranger->server = server;
    stranger->peer.address = inet_text(peer);
    stranger->deadline = uv_now(&server->loop) + patience_ms;
    stranger->stage = server->network.identity ? STAGE_SILENT : STAGE_HELLO;
    channel_init(&stranger->channel, socket);
    list_init(&stranger->shaker_link);
    list_append(&lobby->strangers, &stranger->link);
    if (lobby->count++ == 0)
        uv_timer_start(&lobby->timer, expel_late, patience_ms, 0);
    uv_poll_start(&stranger->poll, UV_READABLE, on_ready);
}

void lobby_init(struct server *server)
{
    struct lobby *lobby = &server->network.lobby;

    list_init(&lobby->strangers);
    list_init(&lobby->shakers);
    uv_timer_init(&server->loop, &lobby->timer);
    lobby->timer.data = server;
}

void lobby_close(struct server *server)
{
    struct lobby *lobby = &server->network.lobby;

    list_for_each (stranger, &lobby->strangers, struct stranger, link)
        drop(stranger);
    if (!uv_is_closing((uv_handle_t *)&lobby->timer))
        uv_close((uv_handle_t *)&lobby->timer, NULL);
}
