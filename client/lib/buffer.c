#include "client/lib/buffer.h"

#include "proto/scan.h"

#include <stdlib.h>
#include <string.h>

static int append(void *context, const char *bytes, size_t size)
{
    struct buffer *buffer = context;

    if (size > buffer->capacity - buffer->size) {
        size_t capacity = 2 * buffer->size + size + 512;
        char *grown = realloc(buffer->bytes, capacity);

        if (!grown) {
            buffer->failed = true;
            return -1;
        }
        buffer->bytes = grown;
        buffer->capacity = capacity;
    }
    if (size > 0)
        memcpy(buffer->bytes + buffer->size, bytes, size);
    buffer->size += size;
    return 0;
}

msgpack_packer *buffer_init(struct buffer *buffer)
{
    *buffer = (struct buffer){0};
    msgpack_packer_init(&buffer->packer, buffer, append);
    return &buffer->packer;
}

void buffer_close(struct buffer *buffer)
{
    free(buffer->bytes);
    buffer_init(buffer);
}

bool buffer_check(const struct buffer *buffer, struct error *error)
{
    return !buffer->failed || error_no_memory(error);
}

void pack_verbatim(msgpack_packer *packer, const void *bytes, size_t size)
{
    packer->callback(packer->data, bytes, size);
}

bool packed_check(const void *bytes, size_t size, struct error *error)
{
    struct scan scan = {0};
    enum scan_status status = bytes ? scan_message(&scan, bytes, size, error) : SCAN_PARTIAL;

    if (status == SCAN_INVALID)
        return false;
    if (status == SCAN_PARTIAL)
        return error_set(error, ERROR_BAD_MESSAGE, "the MessagePack is cut short at %zu bytes",
                         size);
    if (scan.position < size)
        return error_set(error, ERROR_BAD_MESSAGE, "%zu bytes follow the MessagePack value",
                         size - scan.position);
    return true;
}
