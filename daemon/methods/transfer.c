/*
 * `lease.read` and `lease.write`: a held lease's elements in chunks, for clients that map nothing.
 *
 * The lease already has its turn, so these wait for no job. They pin it while they use its home.
 */
#include "daemon/connection.h"
#include "daemon/lease.h"
#include "daemon/methods/methods.h"
#include "proto/elements.h"
#include "proto/value.h"

#include <inttypes.h>
#include <stdlib.h>

#define MAX_READ_BYTES (32 * MIB)

struct chunk_move {
    struct lease *lease;
    uint64_t start, size; /* in the bytes of the lease's elements */
    char gathered[];      /* of a read */
};

static struct lease *find_lease(struct request *request, enum access access, struct error *error)
{
    uint64_t id;

    if (!value_uint(request_param(request, 0), "a lease", &id, error))
        return NULL;
    list_for_each (lease, &request->connection->held_leases, struct lease, link) {
        if (lease->id != id)
            continue;
        if (lease->access & access)
            return lease;
        error_format(error, ERROR_DENIED, "lease %" PRIu64 " is not for %s", id,
                     access == ACCESS_READ ? "reading" : "writing");
        return NULL;
    }
    error_format(error, ERROR_NOT_FOUND, "this connection holds no lease %" PRIu64, id);
    return NULL;
}

static bool parse_move(struct request *request, enum access access, struct chunk_move *move,
                       struct error *error)
{
    if (!(move->lease = find_lease(request, access, error)) ||
        !value_uint(request_param(request, 1), "offset", &move->start, error))
        return false;

    const struct view *view = &move->lease->view;
    uint64_t whole = view_bytes(view), width = dtype_size(view->dtype);
    if (move->start > whole || move->size > whole - move->start || move->start % width ||
        move->size % width)
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "%" PRIu64 " bytes at offset %" PRIu64
                         " are not whole elements of the lease, which has %" PRIu64 " bytes of %s",
                         move->size, move->start, whole, dtype_name(view->dtype));
    return backing_map(move->lease->backing, error);
}

/* Where a chunk of a dense view lies in its backing. */
static uint64_t dense_offset(const struct chunk_move *move)
{
    const struct view *view = &move->lease->view;

    return view->offset * dtype_size(view->dtype) + move->start;
}

/* Later requests wait, since they may touch the same elements. */
static bool start_copy(struct request *request, const struct chunk_move *model, size_t room,
                       request_step *copy, request_step *done, struct error *error)
{
    struct chunk_move *move = malloc(sizeof *move + room);

    if (!move)
        return error_no_memory(error);
    *move = *model;
    request->state = move;
    lease_pin(move->lease);
    request_hold(request);
    request_offload(request, move->size, copy, done);
    return true;
}

/* Reading */

static void gather(struct request *request)
{
    struct chunk_move *move = request->state;

    elements_gather(&move->lease->view, backing_bytes(move->lease->backing), move->start,
                    move->size, move->gathered);
}

static void on_gathered(struct request *request)
{
    struct chunk_move *move = request->state;

    lease_unpin(move->lease);
    request_reply(request);
    channel_pack_borrowed(request_channel(request), move->gathered, move->size, free, move);
}

bool method_lease_read(struct request *request, struct error *error)
{
    struct chunk_move move;

    if (!value_uint(request_param(request, 2), "size", &move.size, error))
        return false;
    if (move.size > MAX_READ_BYTES)
        return error_set(error, ERROR_TOO_LARGE, "one read takes at most %s, not %" PRIu64 " bytes",
                         text_bytes(MAX_READ_BYTES).text, move.size);
    if (!parse_move(request, ACCESS_READ, &move, error))
        return false;
    if (move.lease->access != ACCESS_READ || !view_is_dense(&move.lease->view, ORDER_C))
        return start_copy(request, &move, move.size, gather, on_gathered, error);

    /* Nothing can change these bytes, so they are sent from where they lie. */
    lease_pin(move.lease);
    request_reply(request);
    channel_pack_borrowed(request_channel(request),
                          backing_bytes(move.lease->backing) + dense_offset(&move), move.size,
                          lease_unpin, move.lease);
    return true;
}

/* Writing */

static void scatter(struct request *request)
{
    const struct chunk_move *move = request->state;
    const char *bytes = request_param(request, 2)->via.bin.ptr;

    if (view_is_dense(&move->lease->view, ORDER_C))
        backing_write(move->lease->backing, dense_offset(move), bytes, move->size);
    else
        elements_scatter(&move->lease->view, backing_bytes(move->lease->backing), move->start,
                         move->size, bytes);
}

static void on_scattered(struct request *request)
{
    struct chunk_move *move = request->state;

    lease_unpin(move->lease);
    free(move);
    request_finish(request, NULL);
}

bool method_lease_write(struct request *request, struct error *error)
{
    const msgpack_object *bytes = request_param(request, 2);

    if (!bytes || bytes->type != MSGPACK_OBJECT_BIN)
        return error_set(error, ERROR_BAD_ARGUMENT, "the bytes to write must be binary, not %s",
                         value_type_name(bytes));

    struct chunk_move move = {.size = bytes->via.bin.size};
    return parse_move(request, ACCESS_WRITE, &move, error) &&
           start_copy(request, &move, 0, scatter, on_scattered, error);
}
