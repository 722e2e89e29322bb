/* Sending a request, and waiting for its reply. */
#include "client/lib/pump.h"
#include "proto/value.h"

#define ENVELOPE_BYTES 16 /* of a request, beside its method and params */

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
    bool was_sending = pump_is_sending(hcd);

    for (size_t i = 0; i < request->fd_count; i++)
        channel_attach_fd(&hcd->channel, request->fds[i]);
    msgpack_pack_array(packer, 4);
    msgpack_pack_int(packer, 0);
    msgpack_pack_uint32(packer, msgid);
    pack_text(packer, request->method);
    pack_verbatim(packer, request->params.bytes, request->params.size);
    if (request->payload)
        channel_pack_borrowed(&hcd->channel, request->payload, request->payload_size, NULL, NULL);
    pump_flush(hcd);
    if (pump_is_sending(hcd) != was_sending)
        pump_wake_others(hcd);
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
        pump_unlock(hcd);
    }
    buffer_close(&request->params);
    return started;
}

bool exchange_wait(struct exchange *exchange, double timeout)
{
    struct hcd *hcd = exchange->hcd;
    double deadline = pump_deadline(timeout);

    if (connection_is_inherited(hcd))
        return true;
    pthread_mutex_lock(&hcd->lock);

    bool was_announced = exchange->is_announced;
    exchange->is_announced = false;
    list_remove(&exchange->link);
    while (!exchange->is_done && pump_take_turn(hcd, deadline))
        continue;
    exchange->is_announced = was_announced;

    bool is_done = exchange->is_done;
    pump_unlock(hcd);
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
    pump_unlock(hcd);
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

    if (connection_is_inherited(hcd)) {
        exchange->dispose(exchange);
        return;
    }
    pthread_mutex_lock(&hcd->lock);
    exchange->is_abandoned = true;
    list_remove(&exchange->link);
    if (exchange->is_done)
        pump_complete(hcd, exchange);
    pump_unlock(hcd);
}
