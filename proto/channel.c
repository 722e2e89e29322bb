#include "proto/channel.h"

#include "proto/value.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define BUFFER_BYTES (16 * KIB) /* what a quiet connection holds for reading */
#define CHUNK_BYTES (8 * KIB)
#define TURN_BYTES MIB /* the most that one call moves, so that other connections get a turn */
#define TURN_CHUNKS 64

/* Bytes to send: its own, which follow it, or borrowed ones. */
struct chunk {
    struct list link;
    const char *bytes;
    size_t sent, size;
    size_t room;                /* left for more of its own bytes */
    int fds[LIMIT_MESSAGE_FDS]; /* these go with its first byte */
    size_t fd_count;
    void (*release)(void *owner);
    void *owner;
    char own[];
};

union fd_control {
    struct cmsghdr align;
    char bytes[CMSG_SPACE(LIMIT_MESSAGE_FDS * sizeof(int))];
};

static enum channel_status failed_call(const char *what, struct error *error)
{
    if (errno == EAGAIN)
        return CHANNEL_AGAIN;
    error_format_errno(error, ERROR_DISCONNECTED, "%s", what);
    return errno == EPIPE || errno == ECONNRESET ? CHANNEL_CLOSED : CHANNEL_FAILED;
}

/* Receiving */

/*
 * In proportion to what has arrived, whatever a header promises. If the message's end is in sight,
 * little beyond it, since those bytes would have to be copied out again.
 */
static size_t growth_for(const struct channel *channel, size_t held)
{
    size_t missing = channel->in.scan.position - MIN(channel->in.scan.position, held);

    if (missing > held / 2 && missing <= MIN(32 * held, 16 * MIB))
        return missing + BUFFER_BYTES;
    return MAX(BUFFER_BYTES, MIN(3 * held, 16 * MIB));
}

static bool make_room(struct channel *channel, struct error *error)
{
    size_t held = channel_held(channel), least = channel->cipher ? CIPHER_RECORD_BYTES : 1;

    if (channel->in.start > 0) {
        memmove(channel->in.bytes, channel->in.bytes + channel->in.start, held);
        channel->in.start = 0;
        channel->in.end = held;
    }
    if (held + least <= channel->in.capacity)
        return true;

    size_t capacity = held + growth_for(channel, held);
    char *bytes = realloc(channel->in.bytes, capacity);
    if (!bytes)
        return error_no_memory(error);
    channel->in.bytes = bytes;
    channel->in.capacity = capacity;
    return true;
}

static bool queue_fds(struct channel *channel, struct msghdr *header, size_t size,
                      struct error *error)
{
    bool overflowed = header->msg_flags & MSG_CTRUNC;

    for (struct cmsghdr *part = CMSG_FIRSTHDR(header); part; part = CMSG_NXTHDR(header, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t at = 0; CMSG_LEN(at) < part->cmsg_len; at += sizeof(int)) {
            struct queued_fd queued = {-1, channel->in.received, channel->in.received + size};

            memcpy(&queued.fd, CMSG_DATA(part) + at, sizeof(int));
            overflowed |= channel->in.fd_count == LIMIT_QUEUED_FDS;
            if (overflowed)
                close(queued.fd);
            else
                channel->in.fds[channel->in.fd_count++] = queued;
        }
    }
    if (overflowed)
        return error_set(error, ERROR_TOO_LARGE,
                         "descriptors were lost: more than %d came with one message, "
                         "or the receiver has too many files open",
                         LIMIT_MESSAGE_FDS);
    return true;
}

static enum channel_status receive_plain(struct channel *channel, char *bytes, size_t room,
                                         size_t *size, struct error *error)
{
    union fd_control control;
    struct msghdr header = {.msg_iov = &(struct iovec){bytes, room},
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = sizeof control};
    ssize_t count = TEMP_FAILURE_RETRY(recvmsg(channel->socket, &header, MSG_CMSG_CLOEXEC));

    if (count < 0)
        return failed_call("reading from the connection", error);
    if (count == 0) {
        error_format(error, ERROR_DISCONNECTED, "the connection was closed%s",
                     channel->in.end > 0 ? " in the middle of a message" : "");
        return CHANNEL_CLOSED;
    }
    *size = count;
    return queue_fds(channel, &header, *size, error) ? CHANNEL_OK : CHANNEL_FAILED;
}

enum channel_status channel_receive(struct channel *channel, struct error *error)
{
    if (!make_room(channel, error))
        return CHANNEL_FAILED;

    char *space = channel->in.bytes + channel->in.end;
    size_t room = MIN(channel->in.capacity - channel->in.end, TURN_BYTES), size = 0;
    enum channel_status status = channel->cipher
                                     ? channel->cipher->receive(channel, space, room, &size, error)
                                     : receive_plain(channel, space, room, &size, error);

    if (status == CHANNEL_OK) {
        channel->in.end += size;
        channel->in.received += size;
    }
    return status;
}

void channel_discard(struct channel *channel)
{
    while (channel->in.fd_count > 0)
        close(channel->in.fds[--channel->in.fd_count].fd);
    free(channel->in.bytes);
    channel->in.bytes = NULL;
    channel->in.start = channel->in.end = channel->in.capacity = 0;
}

/* Takes the first `size` bytes. A large message gets the buffer itself, and the rest is copied. */
static char *take_bytes(struct channel *channel, size_t size)
{
    char *bytes = channel->in.bytes;
    size_t rest = channel_held(channel) - size;

    if (channel->in.start > 0 || size < BUFFER_BYTES) {
        char *copy = malloc(size);
        if (!copy)
            return NULL;
        memcpy(copy, bytes + channel->in.start, size);
        channel->in.start += size;
        return copy;
    }

    size_t capacity = MAX(rest, BUFFER_BYTES);
    char *buffer = malloc(capacity);
    if (!buffer)
        return NULL;
    channel->in.bytes = memcpy(buffer, bytes + size, rest);
    channel->in.end = rest;
    channel->in.capacity = capacity;
    return bytes;
}

enum channel_status channel_frame(struct channel *channel, struct message *message,
                                  struct error *error)
{
    size_t held = channel_held(channel);

    if (held == 0)
        return CHANNEL_AGAIN;
    enum scan_status status =
        scan_message(&channel->in.scan, channel_held_bytes(channel), held, error);
    if (status != SCAN_COMPLETE)
        return status == SCAN_PARTIAL ? CHANNEL_AGAIN : CHANNEL_FAILED;

    size_t size = channel->in.scan.position;
    *message = (struct message){.bytes = take_bytes(channel, size),
                                .size = size,
                                .value_count = channel->in.scan.values,
                                .stream_end = channel->in.received - held + size};
    if (!message->bytes) {
        error_format(error, ERROR_OUT_OF_MEMORY, "no memory for a message of %zu bytes", size);
        return CHANNEL_FAILED;
    }
    channel->in.scan = (struct scan){0};
    return CHANNEL_OK;
}

static size_t count_fd_marks(const msgpack_object *value)
{
    const msgpack_object *mark = value_get(value, "fd");
    size_t count = mark && mark->type == MSGPACK_OBJECT_BOOLEAN && mark->via.boolean;

    if (value->type == MSGPACK_OBJECT_ARRAY)
        for (uint32_t i = 0; i < value->via.array.size; i++)
            count += count_fd_marks(&value->via.array.ptr[i]);
    if (value->type == MSGPACK_OBJECT_MAP)
        for (uint32_t i = 0; i < value->via.map.size; i++)
            count += count_fd_marks(&value->via.map.ptr[i].val);
    return count;
}

/*
 * The kernel says which read a descriptor came with, but not which byte. So a message takes as many
 * as it mentions, and one that no later message can have come with is closed.
 */
void channel_claim_fds(struct channel *channel, struct message *message)
{
    if (channel->in.fd_count == 0)
        return;

    size_t wanted = count_fd_marks(&message->root);
    uint64_t first_byte = message->stream_end - message->size;
    size_t kept = 0;

    for (size_t i = 0; i < channel->in.fd_count; i++) {
        struct queued_fd queued = channel->in.fds[i];

        if (message->fd_count < MIN(wanted, LIMIT_MESSAGE_FDS) && queued.read_start <= first_byte)
            message->fds[message->fd_count++] = queued.fd;
        else if (queued.read_end <= message->stream_end)
            close(queued.fd);
        else
            channel->in.fds[kept++] = queued;
    }
    channel->in.fd_count = kept;
}

enum channel_status channel_next(struct channel *channel, struct message *message,
                                 struct error *error)
{
    enum channel_status status = channel_frame(channel, message, error);

    if (status != CHANNEL_OK)
        return status;
    if (!message_decode(message, error)) {
        message_close(message);
        return CHANNEL_FAILED;
    }
    channel_claim_fds(channel, message);
    return CHANNEL_OK;
}

/* Sending */

static struct chunk *add_chunk(struct channel *channel, size_t room)
{
    struct chunk *chunk = malloc(sizeof *chunk + room);

    if (!chunk) {
        channel->out.failure = ENOMEM;
        return NULL;
    }
    *chunk = (struct chunk){.bytes = chunk->own, .room = room};
    list_append(&channel->out.chunks, &chunk->link);
    return chunk;
}

static void close_chunk_fds(struct channel *channel, struct chunk *chunk)
{
    channel->out.unsent_fds -= chunk->fd_count;
    while (chunk->fd_count > 0)
        close(chunk->fds[--chunk->fd_count]);
}

static void drop_chunk(struct channel *channel, struct chunk *chunk)
{
    list_remove(&chunk->link);
    close_chunk_fds(channel, chunk);
    if (chunk->release)
        chunk->release(chunk->owner);
    free(chunk);
}

static int queue_bytes(void *context, const char *bytes, size_t size)
{
    struct channel *channel = context;
    struct chunk *chunk = list_last(&channel->out.chunks, struct chunk, link);

    if (size == 0)
        return 0;
    if (!chunk || chunk->room < size)
        chunk = add_chunk(channel, MAX(size, CHUNK_BYTES));
    if (!chunk)
        return -1;
    memcpy(chunk->own + chunk->size, bytes, size);
    chunk->size += size;
    chunk->room -= size;
    channel->out.unsent += size;
    return 0;
}

void channel_attach_fd(struct channel *channel, int fd)
{
    struct chunk *chunk = list_last(&channel->out.chunks, struct chunk, link);

    if (!chunk || chunk->size > 0)
        chunk = add_chunk(channel, CHUNK_BYTES);
    if (!chunk)
        return;
    if (chunk->fd_count == LIMIT_MESSAGE_FDS) {
        channel->out.failure = ETOOMANYREFS;
        return;
    }

    int duplicate = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (duplicate < 0) {
        channel->out.failure = errno;
        return;
    }
    chunk->fds[chunk->fd_count++] = duplicate;
    channel->out.unsent_fds++;
}

void channel_pack_borrowed(struct channel *channel, const void *bytes, size_t size,
                           void (*release)(void *owner), void *owner)
{
    msgpack_pack_bin(&channel->out.packer, size);

    struct chunk *chunk = size > 0 ? add_chunk(channel, 0) : NULL;
    if (!chunk) {
        if (release)
            release(owner);
        return;
    }
    chunk->bytes = bytes;
    chunk->size = size;
    chunk->release = release;
    chunk->owner = owner;
    channel->out.unsent += size;
}

/* One sendmsg: the first chunk with its descriptors, and those after it that have none. */
static enum channel_status send_plain(struct channel *channel, size_t *sent, struct error *error)
{
    struct chunk *first = list_first(&channel->out.chunks, struct chunk, link);
    struct iovec parts[TURN_CHUNKS];
    struct msghdr header = {.msg_iov = parts};
    union fd_control control = {0};

    list_for_each (chunk, &channel->out.chunks, struct chunk, link) {
        if (header.msg_iovlen == TURN_CHUNKS || (chunk != first && chunk->fd_count > 0))
            break;
        parts[header.msg_iovlen++] =
            (struct iovec){(char *)chunk->bytes + chunk->sent, chunk->size - chunk->sent};
    }
    if (first->fd_count > 0) {
        size_t size = first->fd_count * sizeof(int);

        control.align = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(&control.align), first->fds, size);
        header.msg_control = &control;
        header.msg_controllen = CMSG_SPACE(size);
    }

    ssize_t count = TEMP_FAILURE_RETRY(sendmsg(channel->socket, &header, MSG_NOSIGNAL));
    if (count < 0)
        return failed_call("writing to the connection", error);
    *sent = count;
    return CHANNEL_OK;
}

static enum channel_status send_ciphered(struct channel *channel, size_t *sent, struct error *error)
{
    const struct chunk *first = list_first(&channel->out.chunks, struct chunk, link);

    return channel->cipher->send(channel, first->bytes + first->sent, first->size - first->sent,
                                 sent, error);
}

static void mark_sent(struct channel *channel, size_t size)
{
    channel->out.unsent -= size;
    list_for_each (chunk, &channel->out.chunks, struct chunk, link) {
        size_t step = MIN(size, chunk->size - chunk->sent);

        if (size == 0)
            break;
        size -= step;
        chunk->sent += step;
        if (chunk->sent == chunk->size)
            drop_chunk(channel, chunk);
        else
            close_chunk_fds(channel, chunk);
    }
}

enum channel_status channel_flush(struct channel *channel, struct error *error)
{
    if (channel->out.failure) {
        errno = channel->out.failure;
        error_format_errno(error, ERROR_SYSTEM, "queueing a message");
        return CHANNEL_FAILED;
    }
    for (size_t moved = 0; channel->out.unsent > 0;) {
        if (moved >= TURN_BYTES)
            return CHANNEL_AGAIN;

        size_t size = 0;
        enum channel_status status = channel->cipher ? send_ciphered(channel, &size, error)
                                                     : send_plain(channel, &size, error);
        if (status != CHANNEL_OK)
            return status;
        mark_sent(channel, size);
        moved += size;
    }
    return CHANNEL_OK;
}

void channel_init(struct channel *channel, int socket)
{
    *channel = (struct channel){.socket = socket};
    msgpack_packer_init(&channel->out.packer, channel, queue_bytes);
    list_init(&channel->out.chunks);
}

void channel_move(struct channel *to, struct channel *from)
{
    assert(list_empty(&from->out.chunks));
    channel_init(to, from->socket);
    to->cipher = from->cipher;
    to->in = from->in;
    channel_init(from, -1);
}

void channel_close(struct channel *channel)
{
    if (channel->cipher)
        channel->cipher->free(channel);
    list_for_each (chunk, &channel->out.chunks, struct chunk, link)
        drop_chunk(channel, chunk);
    channel_discard(channel);
    if (channel->socket >= 0)
        close(channel->socket);
    channel_init(channel, -1);
}
