#include "client/lib/shared.h"

#include "client/lib/sparse.h"
#include "client/lib/views.h"
#include "proto/array.h"
#include "proto/value.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* No name is all digits, so those that are stand for ids. */
static msgpack_object parse_ref(const char *name)
{
    size_t length = strlen(name);

    if (length > 0 && length < 20 && strspn(name, "0123456789") == length)
        return (msgpack_object){MSGPACK_OBJECT_POSITIVE_INTEGER,
                                .via.u64 = strtoull(name, NULL, 10)};
    return (msgpack_object){MSGPACK_OBJECT_STR, .via.str = {(uint32_t)length, name}};
}

static bool map_home(struct hcd_array *array, const struct message *message, struct error *error)
{
    size_t size = view_bytes(&array->whole);
    struct stat home;

    if (size == 0)
        return true;
    if (connection_is_over_tcp(array->hcd)) {
        array->mirror = mirror_open(connection_mirrors(array->hcd), array->id, &array->whole,
                                    array->is_temporary, error);
        array->memory = array->mirror ? array->mirror->memory : NULL;
        return array->mirror;
    }
    if (message->fd_count == 0 || fstat(message->fds[0], &home) < 0 || (size_t)home.st_size < size)
        return error_set(error, ERROR_BAD_MESSAGE, "the array came without its %s of memory",
                         text_bytes(size).text);

    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, message->fds[0], 0);
    if (memory == MAP_FAILED && (errno == EPERM || errno == EACCES))
        memory = mmap(NULL, size, PROT_READ, MAP_SHARED, message->fds[0], 0);
    if (memory == MAP_FAILED)
        return error_errno(error, ERROR_OUT_OF_MEMORY, "mapping an array of %s",
                           text_bytes(size).text);
    array->memory = memory;
    return true;
}

static void discard_unwanted(struct hcd *hcd, const msgpack_object *info)
{
    struct error ignored;
    uint64_t id;

    if (value_uint(value_get(info, "id"), "", &id, &ignored))
        shared_discard(hcd, id);
}

struct hcd_array *shared_obtain(struct hcd *hcd, struct request *request, bool is_new,
                                struct error *error)
{
    struct hcd_array array = {.hcd = hcd, .is_temporary = is_new};
    struct hcd_array *handle = NULL;
    struct reply reply;

    request->undo = is_new ? discard_unwanted : NULL;
    if (!connection_ask(hcd, request, &reply, error))
        return NULL;
    if (value_uint(value_get(reply.value, "id"), "the array's id", &array.id, error) &&
        value_bool(value_get(reply.value, "persistent"), "persistent", &array.is_persistent,
                   error) &&
        sparse_parse_info(reply.value, &array, error) &&
        ((handle = malloc(sizeof *handle)) || error_no_memory(error)) &&
        map_home(&array, &reply.message, error)) {
        *handle = array;
        connection_hold(hcd);
    } else {
        if (is_new)
            shared_discard(hcd, array.id);
        free(handle);
        handle = NULL;
    }
    message_close(&reply.message);
    return handle;
}

static bool check_layout(enum hcd_dtype dtype, int rank, const int64_t *shape, enum hcd_order order,
                         struct view *view, struct error *error)
{
    if (!hcd_dtype_name(dtype))
        return error_set(error, ERROR_BAD_TYPE, "there is no type numbered %d", dtype);
    if (order != HCD_ROW_MAJOR && order != HCD_COLUMN_MAJOR)
        return error_set(error, ERROR_BAD_ARGUMENT, "the order must be 'C' or 'F', not %d", order);
    return (rank == 0 || status_require(shape, error)) &&
           view_dense(view, (enum dtype)dtype, rank, shape, (enum array_order)order, error);
}

struct hcd_array *hcd_array_create(struct hcd *hcd, enum hcd_dtype dtype, int rank,
                                   const int64_t *shape, enum hcd_order order,
                                   struct hcd_error *error)
{
    struct request request;
    struct error cause;
    struct view view;

    if (!check_layout(dtype, rank, shape, order, &view, &cause))
        return status_handle(NULL, &cause, error);

    msgpack_packer *packer = request_init(&request, "array.create", 1);
    msgpack_pack_map(packer, array_layout_fields(&view) + 1);
    array_pack_layout(packer, &view);
    pack_bool_field(packer, "map", !connection_is_over_tcp(hcd));
    return status_handle(shared_obtain(hcd, &request, true, &cause), &cause, error);
}

struct hcd_array *shared_open(struct hcd *hcd, const msgpack_object *ref, struct error *error)
{
    struct request request;
    msgpack_packer *packer = request_init(&request, "array.info", 2);

    msgpack_pack_object(packer, *ref);
    msgpack_pack_map(packer, 1);
    pack_bool_field(packer, "map", !connection_is_over_tcp(hcd));
    return shared_obtain(hcd, &request, false, error);
}

struct hcd_array *hcd_array_open(struct hcd *hcd, const char *name, struct hcd_error *error)
{
    struct error cause;

    if (!status_require(name, &cause))
        return status_handle(NULL, &cause, error);

    msgpack_object ref = parse_ref(name);
    return status_handle(shared_open(hcd, &ref, &cause), &cause, error);
}

void shared_discard(struct hcd *hcd, uint64_t id)
{
    struct request request;

    msgpack_pack_uint64(request_init(&request, "array.remove", 1), id);
    connection_post(hcd, &request);
}

void hcd_array_close(struct hcd_array *array)
{
    if (!array)
        return;
    if (array->mirror)
        mirror_drop(connection_mirrors(array->hcd), array->mirror);
    else if (array->memory)
        munmap(array->memory, view_bytes(&array->whole));
    if (array->is_temporary)
        shared_discard(array->hcd, array->id);
    connection_drop(array->hcd);
    free(array);
}

uint64_t hcd_array_id(const struct hcd_array *array)
{
    return array ? array->id : 0;
}

bool hcd_array_is_persistent(const struct hcd_array *array)
{
    return array && array->is_persistent;
}

struct hcd_view hcd_array_view(struct hcd_array *array)
{
    return array ? view_export(&array->whole, array->memory, array) : (struct hcd_view){0};
}

static bool refresh(struct hcd_array *array, struct error *error)
{
    struct request request;
    struct reply reply;
    struct view whole;

    if (array->is_sparse)
        return true;
    msgpack_pack_uint64(request_init(&request, "array.info", 1), array->id);
    if (!connection_ask(array->hcd, &request, &reply, error))
        return false;

    bool parsed = array_parse_layout(reply.value, &whole, error);
    message_close(&reply.message);
    if (parsed && view_bytes(&whole) != view_bytes(&array->whole))
        return error_set(error, ERROR_BAD_MESSAGE, "the array has changed its size");
    if (parsed)
        array->whole = whole;
    return parsed;
}

enum hcd_status hcd_array_refresh(struct hcd_array *array, struct hcd_error *error)
{
    struct error cause;

    return status_of(status_require(array, &cause) && refresh(array, &cause), &cause, error);
}

enum hcd_status hcd_array_name(struct hcd_array *array, const char *name, unsigned flags,
                               struct hcd_error *error)
{
    struct request request;
    struct error cause;

    if (!status_require(array, &cause) || !status_require(name, &cause) ||
        !shared_publish(array->hcd, array->id, &cause))
        return status_fail(&cause, error);
    if (flags & ~(unsigned)(HCD_PERSIST | HCD_REPLACE)) {
        error_format(&cause, ERROR_BAD_ARGUMENT, "the flags %#x are unknown", flags);
        return status_fail(&cause, error);
    }

    msgpack_packer *packer = request_init(&request, "array.name", 2);
    msgpack_pack_uint64(packer, array->id);
    msgpack_pack_map(packer, 3);
    pack_text_field(packer, "name", name);
    pack_bool_field(packer, "persist", flags & HCD_PERSIST);
    pack_bool_field(packer, "replace", flags & HCD_REPLACE);
    if (!connection_ask(array->hcd, &request, NULL, &cause))
        return status_fail(&cause, error);
    array->is_temporary = false;
    array->is_persistent |= flags & HCD_PERSIST;
    return HCD_OK;
}

enum hcd_status hcd_array_remove(struct hcd *hcd, const char *name, struct hcd_error *error)
{
    struct request request;
    struct error cause;

    if (!status_require(name, &cause))
        return status_fail(&cause, error);
    msgpack_pack_object(request_init(&request, "array.remove", 1), parse_ref(name));
    return status_of(connection_ask(hcd, &request, NULL, &cause), &cause, error);
}
