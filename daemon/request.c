#include "daemon/request.h"

#include "daemon/array.h"
#include "daemon/connection.h"
#include "daemon/envelope.h"
#include "daemon/server.h"
#include "proto/value.h"

#include <stdlib.h>

/* A message's decoded values can take many times its size, and giving back their pages is slow. */
#define SLOW_FREE_BYTES MIB

struct disposal {
    uv_work_t work;
    struct message message;
};

struct request *request_new(struct connection *connection, struct message *message)
{
    struct request *request = malloc(sizeof *request);

    if (!request)
        return NULL;
    *request = (struct request){.server = connection->server,
                                .connection = connection,
                                .user = connection->user,
                                .message = *message};
    list_init(&request->wait_link);
    list_append(&connection->requests, &request->link);
    connection->request_count++;
    connection->request_bytes += message->size;
    return request;
}

static void dispose(uv_work_t *work)
{
    message_close_gently(&CONTAINER_OF(work, struct disposal, work)->message);
}

static void on_disposed(uv_work_t *work, int status)
{
    (void)status;
    free(CONTAINER_OF(work, struct disposal, work));
}

void request_drop_message(struct request *request)
{
    struct message *message = &request->message;
    struct disposal *disposal = message->size > SLOW_FREE_BYTES ? malloc(sizeof *disposal) : NULL;

    request->connection->request_bytes -= message->size;
    request->params = NULL;
    if (!disposal) {
        message_close(message);
        return;
    }
    disposal->message = *message;
    *message = (struct message){0};
    uv_queue_work(&request->server->loop, &disposal->work, dispose, on_disposed);
}

void request_drop_fetched(struct request *request)
{
    array_drop(request->fetched);
    request->fetched = NULL;
}

void request_free(struct request *request)
{
    request_drop_message(request);
    list_remove(&request->link);
    free(request);
}

const msgpack_object *request_param(const struct request *request, size_t index)
{
    const msgpack_object_array *params = &request->params->via.array;

    if (index >= params->size || params->ptr[index].type == MSGPACK_OBJECT_NIL)
        return NULL;
    return &params->ptr[index];
}

bool request_is_wanted(const struct request *request, struct error *error)
{
    if (!server_is_open(request->server, error))
        return false;
    if (request->connection->is_closed)
        return error_set(error, ERROR_CANCELLED, "its client has gone");
    return true;
}

void request_hold(struct request *request)
{
    request->connection->holder = request;
    connection_stir(request->connection);
}

void request_resume(struct request *request)
{
    if (request->connection->holder == request)
        request->connection->holder = NULL;
    connection_stir(request->connection);
}

static void run_off_loop(uv_work_t *work)
{
    struct request *request = CONTAINER_OF(work, struct request, work);

    request->off_loop(request);
}

static void run_on_loop(uv_work_t *work, int status)
{
    struct request *request = CONTAINER_OF(work, struct request, work);

    (void)status;
    request->on_loop(request);
}

void request_offload(struct request *request, uint64_t bytes, request_step *work,
                     request_step *done)
{
    if (bytes <= REQUEST_LOOP_BYTES) {
        work(request);
        done(request);
        return;
    }
    request->off_loop = work;
    request->on_loop = done;
    uv_queue_work(&request->server->loop, &request->work, run_off_loop, run_on_loop);
}

/* Replies */

struct channel *request_channel(struct request *request)
{
    if (request->is_notification || request->connection->is_closed)
        return &request->server->discard;
    return &request->connection->channel;
}

static msgpack_packer *answer(struct request *request)
{
    struct connection *connection = request->connection;
    msgpack_packer *packer = channel_packer(request_channel(request));

    list_remove(&request->wait_link);
    list_remove(&request->link);
    list_append(&connection->answered, &request->link);
    connection->request_count--;
    request_drop_fetched(request);
    request_resume(request);

    envelope_pack_reply(packer, request->msgid);
    return packer;
}

msgpack_packer *request_reply(struct request *request)
{
    msgpack_packer *packer = answer(request);

    msgpack_pack_nil(packer);
    return packer;
}

void request_fail_with_log(struct request *request, const struct error *error, const char *log)
{
    msgpack_packer *packer = answer(request);

    msgpack_pack_map(packer, log ? 3 : 2);
    pack_text_field(packer, "code", error_code_name(error->code));
    pack_text_field(packer, "message", error->message);
    if (log)
        pack_text_field(packer, "log", log);
    msgpack_pack_nil(packer);
}

void request_fail(struct request *request, const struct error *error)
{
    request_fail_with_log(request, error, NULL);
}

void request_finish(void *request, const struct error *error)
{
    if (error)
        request_fail(request, error);
    else
        msgpack_pack_nil(request_reply(request));
}
