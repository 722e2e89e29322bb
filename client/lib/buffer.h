/* MessagePack written to memory. Like a channel, a buffer remembers that it ran out of memory. */
#pragma once

#include "proto/error.h"

#include <msgpack.h>

struct buffer {
    msgpack_packer packer;
    char *bytes;
    size_t size, capacity;
    bool failed;
};

/* Returns the buffer's packer. The buffer must not move afterwards. */
msgpack_packer *buffer_init(struct buffer *buffer);
void buffer_close(struct buffer *buffer);

/* Whether everything that was packed is there. */
bool buffer_check(const struct buffer *buffer, struct error *error);

/* Appends bytes that are already MessagePack. */
void pack_verbatim(msgpack_packer *packer, const void *bytes, size_t size);

/* Whether the bytes are exactly one MessagePack value, within the protocol's limits. */
bool packed_check(const void *bytes, size_t size, struct error *error);
