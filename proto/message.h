/* A received message. It owns its bytes, its values and its descriptors. */
#pragma once

#include "proto/error.h"
#include "proto/limits.h"

#include <msgpack.h>

struct message {
    char *bytes;
    size_t size, value_count;
    uint64_t stream_end; /* how much of the stream it and its predecessors take */
    msgpack_zone *zone;
    msgpack_object root;        /* set by message_decode; strings point into `bytes` */
    int fds[LIMIT_MESSAGE_FDS]; /* set by channel_claim_fds; write -1 over one to keep it */
    size_t fd_count;
};

bool message_decode(struct message *message, struct error *error);
void message_close(struct message *message);

/* The same, a few pages at a time: while a large block is unmapped, no thread can map another. */
void message_close_gently(struct message *message);
