/*
 * A request, from its arrival to its one reply.
 *
 * It keeps its connection's structure alive, so it can always be answered, even after the client
 * has gone. Once answered it is freed, but no sooner than the end of the loop's turn.
 */
#pragma once

#include "proto/channel.h"

#include <uv.h>

/* More bytes than this are decoded, copied or hashed on libuv's pool. */
#define REQUEST_LOOP_BYTES (256 * KIB)

struct request;

typedef void request_step(struct request *request);

struct request {
    struct list link;      /* in its connection */
    struct list wait_link; /* among those that wait for a job or a device, and own nothing */
    struct server *server;
    struct connection *connection;
    struct user *user;
    struct message message;
    uint64_t msgid;
    bool is_notification;
    const struct method *method;
    const msgpack_object *params; /* a list */
    struct array *fetched;        /* from the store; held so that it stays loaded */
    void *state;                  /* its method's */
    struct error failure;         /* of a step on the pool */
    uv_work_t work;
    request_step *off_loop, *on_loop;
};

/* Takes the message if it succeeds. */
struct request *request_new(struct connection *connection, struct message *message);
void request_free(struct request *request);

/* NULL if it is absent or nil. */
const msgpack_object *request_param(const struct request *request, size_t index);

/* Frees the message, and so the params, of a request that may wait for long. */
void request_drop_message(struct request *request);

void request_drop_fetched(struct request *request);

/* Fails once the client has gone or the server is stopping. */
bool request_is_wanted(const struct request *request, struct error *error);

/*
 * Keeps the connection's later requests unread until this one is answered or resumed, so that
 * they take effect after it.
 */
void request_hold(struct request *request);
void request_resume(struct request *request);

/* Runs `work` and then `done`. `work` runs on the pool if it has many `bytes` to go through. */
void request_offload(struct request *request, uint64_t bytes, request_step *work,
                     request_step *done);

/* Where the reply goes. */
struct channel *request_channel(struct request *request);

/* Answers with success. The caller must pack the result next. */
msgpack_packer *request_reply(struct request *request);
void request_fail(struct request *request, const struct error *error);

/* `log`, unless it is NULL, is clean text of any number of lines that shows why it failed. */
void request_fail_with_log(struct request *request, const struct error *error, const char *log);

/* Answers with nil, or with the error if there is one. Fits the store's callbacks. */
void request_finish(void *request, const struct error *error);
