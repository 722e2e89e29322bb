#include "client/lib/transfer.h"

#include "proto/elements.h"

#include <stdlib.h>

/* A chunk stays cached between its copies, and a window fills a fast link with 10 ms delay. */
#define CHUNK_BYTES (256 * KIB)
#define WINDOW_CHUNKS 64

struct chunk {
    struct exchange exchange;
    uint64_t start;
    size_t size;
    char *gathered; /* what an upload sends, unless the view is dense */
};

struct direction {
    bool (*start)(const struct transfer *transfer, struct chunk *chunk, struct error *error);

    /* May be NULL. */
    bool (*take)(const struct transfer *transfer, const struct chunk *chunk,
                 const msgpack_object *answer, struct error *error);
};

bool transfer_is_zero(const char *bytes, size_t size)
{
    return size == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
}

static const char *dense_bytes(const struct transfer *transfer, uint64_t start)
{
    return transfer->memory + transfer->view.offset * dtype_size(transfer->view.dtype) + start;
}

static msgpack_packer *begin_request(struct request *request, const char *method,
                                     const struct transfer *transfer, const struct chunk *chunk)
{
    msgpack_packer *packer = request_init(request, method, 3);

    msgpack_pack_uint64(packer, transfer->lease);
    msgpack_pack_uint64(packer, chunk->start);
    return packer;
}

static bool start_read(const struct transfer *transfer, struct chunk *chunk, struct error *error)
{
    struct request request;

    msgpack_pack_uint64(begin_request(&request, "lease.read", transfer, chunk), chunk->size);
    return exchange_start(&chunk->exchange, transfer->hcd, &request, error);
}

static bool take_read(const struct transfer *transfer, const struct chunk *chunk,
                      const msgpack_object *answer, struct error *error)
{
    if (answer->type != MSGPACK_OBJECT_BIN || answer->via.bin.size != chunk->size)
        return error_set(error, ERROR_BAD_MESSAGE, "the daemon sent other than the %zu bytes asked",
                         chunk->size);
    elements_scatter(&transfer->view, transfer->memory, chunk->start, chunk->size,
                     answer->via.bin.ptr);
    return true;
}

static bool start_write(const struct transfer *transfer, struct chunk *chunk, struct error *error)
{
    struct request request;

    if (!view_is_dense(&transfer->view, ORDER_C)) {
        if (!(chunk->gathered = malloc(chunk->size)))
            return error_no_memory(error);
        elements_gather(&transfer->view, transfer->memory, chunk->start, chunk->size,
                        chunk->gathered);
    }
    begin_request(&request, "lease.write", transfer, chunk);
    request.payload = chunk->gathered ? chunk->gathered : dense_bytes(transfer, chunk->start);
    request.payload_size = chunk->size;
    if (exchange_start(&chunk->exchange, transfer->hcd, &request, error))
        return true;
    free(chunk->gathered);
    return false;
}

static bool finish(const struct transfer *transfer, const struct direction *direction,
                   struct chunk *chunk, struct error *error)
{
    struct reply reply = {0};

    exchange_wait(&chunk->exchange, HCD_FOREVER);

    bool is_moved = exchange_take(&chunk->exchange, &reply, error) &&
                    (!direction->take || direction->take(transfer, chunk, reply.value, error));
    message_close(&reply.message);
    exchange_close(&chunk->exchange);
    free(chunk->gathered);
    return is_moved;
}

/* After a failure it starts no more, but still waits for those under way: they borrow memory. */
static bool move(const struct transfer *transfer, const struct direction *direction,
                 struct error *error)
{
    uint64_t total = view_bytes(&transfer->view), next = 0, started = 0, finished = 0;
    struct chunk *window = malloc(MIN(total / CHUNK_BYTES + 1, WINDOW_CHUNKS) * sizeof *window);
    bool is_sound = window || error_no_memory(error);
    struct error later;

    while ((is_sound && next < total) || finished < started) {
        if (!is_sound || next == total || started - finished == WINDOW_CHUNKS) {
            is_sound &= finish(transfer, direction, &window[finished++ % WINDOW_CHUNKS],
                               is_sound ? error : &later);
            continue;
        }

        struct chunk *chunk = &window[started % WINDOW_CHUNKS];
        *chunk = (struct chunk){.start = next, .size = MIN(total - next, CHUNK_BYTES)};
        next += chunk->size;
        if (transfer->skips_zeros &&
            transfer_is_zero(dense_bytes(transfer, chunk->start), chunk->size))
            continue;
        is_sound = direction->start(transfer, chunk, error);
        started += is_sound;
    }
    free(window);
    return is_sound;
}

bool transfer_download(const struct transfer *transfer, struct error *error)
{
    return move(transfer, &(struct direction){start_read, take_read}, error);
}

bool transfer_upload(const struct transfer *transfer, struct error *error)
{
    return move(transfer, &(struct direction){start_write, NULL}, error);
}
