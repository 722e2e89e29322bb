/*
 * A channel: MessagePack messages, with descriptors, over a stream socket.
 *
 * It never blocks on a non-blocking socket, raises no signal, and trusts nothing that it reads.
 * The receiving and the sending half may each belong to a thread of its own.
 */
#pragma once

#include "proto/error.h"
#include "proto/list.h"
#include "proto/message.h"
#include "proto/scan.h"

#include <msgpack.h>

struct queued_fd {
    int fd;
    uint64_t read_start, read_end; /* the stretch of the stream that it came with */
};

enum channel_status {
    CHANNEL_OK,
    CHANNEL_AGAIN,  /* wait for the socket, or for more bytes */
    CHANNEL_CLOSED, /* the peer is gone; the error is set */
    CHANNEL_FAILED, /* the stream is beyond repair; the error is set */
};

struct channel;

/* With this much room to receive in, a cipher keeps back nothing that polling would miss. */
#define CIPHER_RECORD_BYTES (16 * KIB)

/* What may stand between a channel and its socket. No descriptor passes it. */
struct cipher {
    enum channel_status (*receive)(struct channel *channel, char *bytes, size_t room, size_t *size,
                                   struct error *error);

    /* After CHANNEL_AGAIN, it is offered the same bytes again, and perhaps more. */
    enum channel_status (*send)(struct channel *channel, const char *bytes, size_t size,
                                size_t *sent, struct error *error);
    void (*free)(struct channel *channel);
};

struct channel {
    int socket;
    struct cipher *cipher; /* or NULL */
    struct {
        char *bytes;
        size_t start, end, capacity;
        uint64_t received;
        struct scan scan;
        struct queued_fd fds[LIMIT_QUEUED_FDS];
        size_t fd_count;
    } in;
    struct {
        msgpack_packer packer;
        struct list chunks;
        size_t unsent;
        size_t unsent_fds;
        int failure; /* an errno from packing, which the next flush reports */
    } out;
};

/* Takes the socket. The channel must not move afterwards. */
void channel_init(struct channel *channel, int socket);
void channel_close(struct channel *channel);

/* Hands over a channel that has nothing to send, and leaves a closed one in its place. */
void channel_move(struct channel *to, struct channel *from);

/* How much has arrived of messages that are yet to be taken. */
static inline size_t channel_held(const struct channel *channel)
{
    return channel->in.end - channel->in.start;
}

/* Those bytes, if there are any. */
static inline const char *channel_held_bytes(const struct channel *channel)
{
    return channel->in.bytes + channel->in.start;
}

/* Drops them, with their descriptors. No message can be taken afterwards. */
void channel_discard(struct channel *channel);

/* One read of bounded size. Take all complete messages before reading again. */
enum channel_status channel_receive(struct channel *channel, struct error *error);

/* The next complete message, decoded and with its descriptors. */
enum channel_status channel_next(struct channel *channel, struct message *message,
                                 struct error *error);

/*
 * The steps before and after message_decode, for those who decode on another thread. Frame no
 * further message before claiming this one's descriptors: one for each {"fd": true} in it.
 */
enum channel_status channel_frame(struct channel *channel, struct message *message,
                                  struct error *error);
void channel_claim_fds(struct channel *channel, struct message *message);

/* Whatever is packed here is queued for sending. */
static inline msgpack_packer *channel_packer(struct channel *channel)
{
    return &channel->out.packer;
}

/* Sends a duplicate of `fd` with the message that is packed next. */
void channel_attach_fd(struct channel *channel, int fd);

/* Packs a bin without copying it. `release(owner)` runs once the bytes are sent or dropped. */
void channel_pack_borrowed(struct channel *channel, const void *bytes, size_t size,
                           void (*release)(void *owner), void *owner);

/* Sends what the socket takes, up to a bound. CHANNEL_OK means that nothing is left. */
enum channel_status channel_flush(struct channel *channel, struct error *error);
