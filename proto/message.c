#include "proto/message.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* All its values fit in the zone's first chunk. */
static size_t zone_bytes(const struct message *message)
{
    return MAX(message->value_count, 16) * sizeof(msgpack_object);
}

bool message_decode(struct message *message, struct error *error)
{
    message->zone = msgpack_zone_new(zone_bytes(message));
    if (!message->zone || msgpack_unpack(message->bytes, message->size, NULL, message->zone,
                                         &message->root) != MSGPACK_UNPACK_SUCCESS)
        return error_set(error, ERROR_OUT_OF_MEMORY, "no memory to decode a message of %zu bytes",
                         message->size);
    return true;
}

void message_close(struct message *message)
{
    for (size_t i = 0; i < message->fd_count; i++)
        if (message->fds[i] >= 0)
            close(message->fds[i]);
    msgpack_zone_free(message->zone);
    free(message->bytes);
    *message = (struct message){0};
}

static void give_back_pages(char *bytes, size_t size)
{
    size_t skipped = ROUND_UP((uintptr_t)bytes, HUGE_PAGE_BYTES) - (uintptr_t)bytes;

    for (size_t at = skipped; bytes && at + HUGE_PAGE_BYTES <= size; at += HUGE_PAGE_BYTES)
        madvise(bytes + at, HUGE_PAGE_BYTES, MADV_DONTNEED);
}

void message_close_gently(struct message *message)
{
    size_t size = zone_bytes(message);

    if (message->zone) {
        msgpack_zone_clear(message->zone);
        give_back_pages(msgpack_zone_malloc_no_align(message->zone, size), size);
    }
    give_back_pages(message->bytes, message->size);
    message_close(message);
}
