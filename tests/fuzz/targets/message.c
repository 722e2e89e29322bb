/* A client's stream: framed as it arrives in pieces, decoded, and checked as jobs. */
#include "proto/channel.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>
#include <sys/socket.h>
#include <unistd.h>

#define PIECES 3

static enum channel_status take_messages(struct channel *channel, struct error *error)
{
    enum channel_status status;
    struct message message;

    while ((status = channel_next(channel, &message, error)) == CHANNEL_OK) {
        const msgpack_object *value = &message.root;

        /* A request's job is the last of the last. */
        while (value->type == MSGPACK_OBJECT_ARRAY && value->via.array.size > 0)
            value = &value->via.array.ptr[value->via.array.size - 1];
        fuzz_job(value);
        message_close(&message);
    }

    /* Whatever the scan lets through, msgpack-c must be able to decode. */
    assert(status == CHANNEL_AGAIN || error->code != ERROR_OUT_OF_MEMORY);
    return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum channel_status status = CHANNEL_AGAIN;
    struct error error = {0};
    struct channel channel;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
        abort();
    channel_init(&channel, ends[0]);
    for (size_t sent = 0; sent < size && status == CHANNEL_AGAIN;) {
        ssize_t piece = write(ends[1], data + sent, MIN(size - sent, size / PIECES + 1));

        assert(piece > 0);
        sent += piece;
        while (status == CHANNEL_AGAIN && channel_receive(&channel, &error) == CHANNEL_OK)
            status = take_messages(&channel, &error);
    }
    fuzz_expect(status == CHANNEL_AGAIN, &error);
    channel_close(&channel);
    close(ends[1]);
    return 0;
}
