/* The methods that reach an array's bytes: chunks, and leases for clients that have it mapped. */
#include "daemon/connection.h"
#include "daemon/lease.h"
#include "daemon/methods/methods.h"
#include "proto/array.h"
#include "proto/value.h"

#include <inttypes.h>

#define MAX_READ_BYTES (32 * MIB)
#define MAX_LEASES 4096

static void give_up(struct lease *lease, const struct error *error)
{
    request_fail(lease->request, error);
    lease_close(lease);
}

/* Chunks */

static char *chunk_bytes(const struct lease *lease)
{
    return backing_bytes(lease->backing) + lease->view.offset;
}

static struct lease *open_chunk(struct request *request, uint64_t size, enum access access,
                                lease_answered *answered, struct error *error)
{
    struct array *array = array_find(request->user, request_param(request, 0), error);
    uint64_t offset;

    if (!array || !value_uint(request_param(request, 1), "offset", &offset, error) ||
        (access == ACCESS_WRITE && !array_check_writable(array, error)))
        return NULL;

    uint64_t whole = view_bytes(&array->view);
    if (offset > whole || size > whole - offset) {
        error_format(error, ERROR_BAD_ARGUMENT,
                     "%" PRIu64 " bytes at offset %" PRIu64
                     " pass the end of %s, which has %" PRIu64,
                     size, offset, array_title(array).text, whole);
        return NULL;
    }

    struct view view = {DTYPE_UINT8, 1, (int64_t)offset, {(int64_t)size}, {1}};
    if (!backing_map(array->backing, error))
        return NULL;
    return lease_open(request, array, &view, access, answered, error);
}

/* A large chunk is sent straight from the home, so its lease lasts until it has gone. */
static void on_readable(struct lease *lease, const struct error *error)
{
    struct request *request = lease->request;
    uint64_t size = view_bytes(&lease->view);

    if (error) {
        give_up(lease, error);
        return;
    }

    msgpack_packer *packer = request_reply(request);
    if (size > LIMIT_SMALL_ARRAY_BYTES) {
        channel_pack_borrowed(request_channel(request), chunk_bytes(lease), size, lease_close,
                              lease);
        return;
    }
    pack_bytes(packer, chunk_bytes(lease), size);
    lease_close(lease);
}

bool method_array_read(struct request *request, struct error *error)
{
    uint64_t size;

    if (!value_uint(request_param(request, 2), "size", &size, error))
        return false;
    if (size > MAX_READ_BYTES)
        return error_set(error, ERROR_TOO_LARGE, "one read takes at most %s, not %" PRIu64 " bytes",
                         text_bytes(MAX_READ_BYTES).text, size);
    return open_chunk(request, size, ACCESS_READ, on_readable, error);
}

static void copy_chunk(struct request *request)
{
    const msgpack_object_bin *chunk = &request_param(request, 2)->via.bin;
    const struct lease *lease = request->state;

    backing_write(lease->backing, lease->view.offset, chunk->ptr, chunk->size);
}

static void end_write(struct lease *lease, const struct error *error)
{
    lease->array->chunk_writes--;
    request_finish(lease->request, error);
    lease_close(lease);
}

static void on_copied(struct request *request)
{
    end_write(request->state, NULL);
}

static void on_writable(struct lease *lease, const struct error *error)
{
    if (error)
        end_write(lease, error);
    else
        request_offload(lease->request, view_bytes(&lease->view), copy_chunk, on_copied);
}

bool method_array_write(struct request *request, struct error *error)
{
    const msgpack_object *chunk = request_param(request, 2);

    if (!chunk || chunk->type != MSGPACK_OBJECT_BIN)
        return error_set(error, ERROR_BAD_ARGUMENT, "the bytes to write must be binary, not %s",
                         value_type_name(chunk));

    struct lease *lease =
        open_chunk(request, chunk->via.bin.size, ACCESS_WRITE, on_writable, error);
    if (!lease)
        return false;
    lease->array->chunk_writes++;
    request->state = lease;
    return true;
}

/* Leases */

static void on_acquired(struct lease *lease, const struct error *error)
{
    struct connection *connection = lease->request->connection;

    if (error) {
        connection->lease_count--;
        give_up(lease, error);
        return;
    }
    lease->id = ++connection->last_lease;
    list_append(&connection->held_leases, &lease->link);
    msgpack_pack_uint64(request_reply(lease->request), lease->id);
    lease->request = NULL;
}

static bool parse_access(const msgpack_object *options, enum access *access, struct error *error)
{
    static const char *const keys[] = {"access", "offset", "shape", "strides", NULL};
    static const char *const names[] = {"read", "write", "update", NULL};
    static const enum access accesses[] = {ACCESS_READ, ACCESS_WRITE, ACCESS_UPDATE};
    const msgpack_object *value = value_get(options, "access");
    int index = 0;

    if ((options && !value_map(options, "the options", keys, error)) ||
        (value && !value_choice(value, "access", names, &index, error)))
        return false;
    *access = accesses[index];
    return true;
}

bool method_array_acquire(struct request *request, struct error *error)
{
    const struct array_spec spec = {.form = ARRAY_REF, .map = request_param(request, 1)};
    struct array *array = array_find(request->user, request_param(request, 0), error);
    enum access access;
    struct view view;

    if (!array || !parse_access(spec.map, &access, error) ||
        !array_ref_view(&spec, &array->view, view_bytes(&array->view), &view, error))
        return false;
    if (request->connection->lease_count >= MAX_LEASES)
        return error_set(error, ERROR_QUOTA, "the connection already has %zu leases",
                         request->connection->lease_count);
    if (!lease_open(request, array, &view, access, on_acquired, error))
        return false;
    request->connection->lease_count++;
    return true;
}

bool method_array_release(struct request *request, struct error *error)
{
    struct connection *connection = request->connection;
    uint64_t id;

    if (!value_uint(request_param(request, 0), "a lease", &id, error))
        return false;
    list_for_each (lease, &connection->held_leases, struct lease, link) {
        if (lease->id == id) {
            connection->lease_count--;
            lease_close(lease);
            request_finish(request, NULL);
            return true;
        }
    }
    return error_set(error, ERROR_NOT_FOUND, "this connection holds no lease %" PRIu64, id);
}
