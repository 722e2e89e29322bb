/*
 * A client's connection: it turns the stream into requests, and writes their replies.
 *
 * Whatever changes a connection stirs it, and at the end of the loop's turn each stirred one is
 * served once: one write for all its replies. It is freed once it is closed and every request has
 * been answered.
 */
#pragma once

#include "daemon/request.h"
#include "proto/text.h"

/* Who is at the other end. */
struct peer {
    uid_t uid;
    pid_t pid;             /* on the Unix socket */
    struct phrase address; /* over TCP; otherwise empty */
};

struct connection {
    struct list link, stirred_link, resting_link;
    struct server *server;
    struct user *user;
    uint64_t id;
    struct peer peer;
    char name[LIMIT_NAME_BYTES + 1];
    uint64_t inline_bytes; /* the largest output to return inline */
    struct sched_client *client;

    struct channel channel;
    uv_poll_t poll;
    int events;         /* that `poll` watches */
    bool is_finishing;  /* nothing more is read; it closes once all is answered and sent */
    bool is_discarding; /* it is finishing, but stays open until the client stops sending */
    bool is_broken;     /* it closes after one try at sending */
    bool is_closed;
    bool has_poll;             /* until libuv lets go of it */
    uint64_t turn_nanoseconds; /* that its requests have taken in this turn of the loop */
    uint64_t heard;            /* when bytes last came, by the loop's clock */
    size_t partial_bytes;      /* its part of its user's */

    struct list requests, answered;
    size_t request_count, request_bytes;
    struct request *holder; /* see request_hold */

    struct list jobs;           /* its open volatile jobs */
    struct list arrays;         /* those that it made, and that have no name */
    struct list waiting_leases; /* of its requests, not granted yet */
    struct list held_leases;    /* granted to the client */
    uint64_t last_lease;
    size_t lease_count; /* that the client holds or has asked for */
    size_t lingering_count;
    bool is_mapper; /* it has been given a stored array's memfd */
};

/* Room is left in a message for the rest of a result. */
#define CONNECTION_INLINE_BYTES (LIMIT_MESSAGE_BYTES - MIB)

/* If it succeeds it takes the channel, and `first`, a message already read from it, if any. */
bool connection_open(struct server *server, struct channel *channel, const struct peer *peer,
                     struct message *first, struct error *error);

/* Tells a client that gets no connection why, and closes its channel. */
void connection_refuse(struct channel *channel, uint64_t msgid, const struct error *reason);

static inline bool connection_is_remote(const struct connection *connection)
{
    return connection->peer.address.text[0];
}

void connection_stir(struct connection *connection);

/* Serves the stirred connections. Returns whether there were any. */
bool connections_serve(struct server *server);

/* Whether it has as many unanswered requests as it may. */
bool connection_is_full(const struct connection *connection);

/* For shutdown: reads no more, and fails the requests that wait for a lease. */
void connection_finish(struct connection *connection, const struct error *reason);

/* Reads no more, and closes it at the end of the turn, after one try at sending the reason. */
void connection_dismiss(struct connection *connection, const struct error *reason);

/* Stops its volatile jobs, releases its leases and drops its unnamed arrays. */
void connection_close(struct connection *connection);
