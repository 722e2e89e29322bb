/*
 * A connection, and the exchanges in flight on it: each a request and its reply.
 *
 * A connection lives until its last reference goes. Every exchange holds one.
 */
#pragma once

#include "client/lib/buffer.h"
#include "client/lib/mirror.h"
#include "client/lib/status.h"
#include "proto/channel.h"

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

/* Gives back what an answer grants, if the wait for it was interrupted. It must not block. */
typedef void request_undo(struct hcd *hcd, const msgpack_object *answer);

/* What to send. The descriptors stay the caller's. */
struct request {
    const char *method;
    struct buffer params;
    int fds[LIMIT_MESSAGE_FDS];
    size_t fd_count;
    const void *payload; /* a last, binary param, or NULL; borrowed until the exchange is done */
    size_t payload_size;
    request_undo *undo; /* or NULL */
};

struct reply {
    struct message message;
    const msgpack_object *value;
};

struct exchange {
    /* Set before it is started. */
    bool is_announced; /* connection_next may give it */

    /* Frees an abandoned exchange once it is done. Runs on any thread, without the lock. */
    void (*dispose)(struct exchange *exchange);

    /* The connection's, under its lock. */
    struct hcd *hcd;
    uint32_t msgid;
    bool is_done, is_abandoned;
    struct message reply; /* empty if the connection ended first */
    struct list link;
    UT_hash_handle hh;
};

/* Returns the packer of the params, with a list of `count` begun. */
msgpack_packer *request_init(struct request *request, const char *method, size_t count);

/* Takes the channel, also when it fails. */
struct hcd *connection_new(struct channel *channel, bool is_remote, struct error *error);
struct hcd *connection_hold(struct hcd *hcd);
void connection_drop(struct hcd *hcd);

/* Whether it was made before a fork, by the parent. */
bool connection_is_inherited(const struct hcd *hcd);

/* Whether it goes over TCP, so that no descriptor can pass. */
bool connection_is_over_tcp(const struct hcd *hcd);

/* NULL unless it does. Also NULL in a child of fork, which leaves its parent's mirrors alone. */
struct mirror_table *connection_mirrors(struct hcd *hcd);

/* Fails on NULL, and on a connection that was inherited through fork. */
bool connection_check(const struct hcd *hcd, struct error *error);

/* Waits until little enough is unsent to start more. Fails if it is interrupted. */
bool connection_throttle(struct hcd *hcd, struct error *error);

/* Never blocks. Frees the request's params, also when it fails, as the next two do. */
bool exchange_start(struct exchange *exchange, struct hcd *hcd, struct request *request,
                    struct error *error);

/* A whole exchange. `reply` may be NULL; if not, the caller closes its message on success. */
bool connection_ask(struct hcd *hcd, struct request *request, struct reply *reply,
                    struct error *error);

/* Sends a request whose outcome does not matter. */
void connection_post(struct hcd *hcd, struct request *request);

/* Whether it is done within the time. If so, it is the caller's alone. */
bool exchange_wait(struct exchange *exchange, double timeout);

/* The same, but it can be interrupted, and says why it is not done. */
bool exchange_await(struct exchange *exchange, double timeout, struct error *error);

/* Whether it is done, and if so how it went. It stays as it is. */
bool exchange_peek(struct exchange *exchange, enum error_code *outcome);

/* Moves the reply out of an exchange that is the caller's alone, or gives its error. */
bool exchange_take(struct exchange *exchange, struct reply *reply, struct error *error);
void exchange_close(struct exchange *exchange);

/* Leaves an exchange to its `dispose`. */
void exchange_abandon(struct exchange *exchange);

/* Sets `next` to an announced exchange that is done, or to NULL. Fails if none will come. */
bool connection_next(struct hcd *hcd, double timeout, struct exchange **next, struct error *error);
