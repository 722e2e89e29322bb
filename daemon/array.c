#include "daemon/array.h"

#include "daemon/connection.h"
#include "daemon/server.h"
#include "daemon/sharing.h"
#include "daemon/user.h"
#include "proto/value.h"

#include <inttypes.h>
#include <stdio.h>

static bool open_backing(struct array *array, uint64_t size, struct error *error)
{
    struct backing *backing = backing_new(array->user, size, error);

    if (!backing)
        return false;

    struct sched_array *sched =
        scheduler_array_open(array->user->server->scheduler, size, backing, error);
    if (!sched) {
        backing_free(backing);
        return false;
    }
    array->backing = backing;
    array->sched = sched;
    return true;
}

static void close_backing(struct array *array, struct backing *backing, struct sched_array *sched)
{
    if (backing->is_shared)
        sharing_forget(array);
    backing_discharge(backing);
    scheduler_array_close(array->user->server->scheduler, sched);
}

struct array *array_new(struct user *user, const struct view *view, uint64_t size,
                        struct error *error)
{
    struct array *array = malloc(sizeof *array);

    if (!array) {
        (void)error_no_memory(error);
        return NULL;
    }
    *array = (struct array){.user = user, .references = 1, .view = *view, .settled = *view};
    list_init(&array->keeper);
    list_init(&array->in_demand);
    if (!open_backing(array, size, error)) {
        free(array);
        return NULL;
    }
    return array;
}

bool array_allocate(struct array *array, enum backing_use use, struct error *error)
{
    if (!backing_allocate(array->backing, use, error))
        return false;
    scheduler_array_set_home(array->sched, backing_home(array->backing));
    return true;
}

bool array_set_sparse(struct array *array, const struct csr *csr, struct error *error)
{
    struct csr *copy = csr ? malloc(sizeof *copy) : NULL;

    if (csr && !copy)
        return error_no_memory(error);
    free(array->sparse);
    array->sparse = csr ? memcpy(copy, csr, sizeof *copy) : NULL;
    return true;
}

struct array *array_hold(struct array *array)
{
    array->references++;
    return array;
}

void array_drop(void *held)
{
    struct array *array = held;

    if (!array || --array->references > 0)
        return;
    close_backing(array, array->backing, array->sched);
    list_remove(&array->in_demand);
    free(array->literal);
    free(array->sparse);
    free(array);
}

bool array_unload(struct array *array, struct error *error)
{
    struct backing *backing = array->backing;
    struct sched_array *sched = array->sched;

    if (!open_backing(array, view_bytes(&array->view), error))
        return false;
    close_backing(array, backing, sched);
    array->needs_load = true;
    return true;
}

void array_touch(struct array *array, const struct view *view)
{
    if (array->kind != ARRAY_VOLATILE)
        return;
    array->version++;
    scheduler_array_touched(array->sched, view);
}

struct phrase array_title(const struct array *array)
{
    struct phrase title = {"the memfd"};

    if (array->name)
        snprintf(title.text, sizeof title.text, "array \"%.80s\"", array->name);
    else if (array->id)
        snprintf(title.text, sizeof title.text, "array %" PRIu64, array->id);
    return title;
}

bool array_check_writable(const struct array *array, struct error *error)
{
    if (array->kind == ARRAY_RESULT)
        return error_set(error, ERROR_DENIED, "%s is a stored job's output, which cannot change",
                         array_title(array).text);
    if (array->kind == ARRAY_PERSISTENT || array->is_being_stored)
        return error_set(error, ERROR_DENIED,
                         "%s is persistent: only a submitted (detached) job can write to it",
                         array_title(array).text);
    if (backing_has_home(array->backing) && !array->backing->slot.segment->is_writable)
        return error_set(error, ERROR_DENIED, "%s is read-only", array_title(array).text);
    return true;
}

/* Tables */

bool array_list(struct array *array, struct connection *keeper, struct error *error)
{
    struct array_table *table = &array->user->arrays;

    if (!array->id &&
        !store_take_id(array->user->server->store, STORE_ARRAY_IDS, &array->id, error))
        return false;
    HASH_ADD(by_id, table->by_id, id, sizeof array->id, array);
    if (!array->by_id.tbl)
        return error_no_memory(error);
    array_hold(array)->is_listed = true;
    sharing_end_lingering(array);
    if (keeper)
        list_append(&keeper->arrays, &array->keeper);
    return true;
}

static void drop_name(struct array *array)
{
    if (!array->name)
        return;
    HASH_DELETE(by_name, array->user->arrays.by_name, array);
    free(array->name);
    array->name = NULL;
}

void array_unlist(struct array *array)
{
    if (!array->is_listed)
        return;
    array->is_listed = false;
    drop_name(array);
    list_remove(&array->keeper);
    HASH_DELETE(by_id, array->user->arrays.by_id, array);
    array_drop(array);
}

bool array_check_name(struct user *user, const struct array *array, const char *name,
                      struct error *error)
{
    const struct array *namesake = array_by_name(user, name, strlen(name));

    if (namesake && namesake != array)
        return error_set(error, ERROR_EXISTS,
                         "there is already an array named \"%s\"; replace or remove it", name);
    return true;
}

bool array_set_name(struct array *array, const char *name, struct error *error)
{
    size_t length = strlen(name);
    struct array *namesake = array_by_name(array->user, name, length);

    if (namesake == array)
        return true;

    char *copy = strdup(name);
    if (!copy)
        return error_no_memory(error);
    drop_name(array);
    HASH_ADD_KEYPTR(by_name, array->user->arrays.by_name, copy, length, array);
    if (!array->by_name.tbl) {
        free(copy);
        return error_no_memory(error);
    }
    array->name = copy;
    list_remove(&array->keeper);
    if (namesake)
        array_unlist(namesake);
    return true;
}

struct array *array_by_id(struct user *user, uint64_t id)
{
    struct array *array;

    HASH_FIND(by_id, user->arrays.by_id, &id, sizeof id, array);
    return array;
}

struct array *array_by_name(struct user *user, const char *name, size_t length)
{
    struct array *array;

    HASH_FIND(by_name, user->arrays.by_name, name, length, array);
    return array;
}

struct array *array_find(struct user *user, const msgpack_object *ref, struct error *error)
{
    char name[LIMIT_NAME_BYTES + 1];
    struct array *array = NULL;

    if (ref && ref->type == MSGPACK_OBJECT_POSITIVE_INTEGER) {
        if (!(array = array_by_id(user, ref->via.u64)))
            error_format(error, ERROR_NOT_FOUND, "there is no array %" PRIu64, ref->via.u64);
    } else if (value_text(ref, "an array's name", name, sizeof name, error)) {
        if (!(array = array_by_name(user, name, strlen(name))))
            error_format(error, ERROR_NOT_FOUND, "there is no array named \"%s\"", name);
    }
    return array;
}

/* Stored jobs that are only queued do not use it. Those that are loaded hold it twice. */
static bool is_only_cached(const struct array *array)
{
    return array->kind != ARRAY_VOLATILE && backing_has_home(array->backing) &&
           array->references == array->is_listed + array->durable_users &&
           (!array->backing->is_shared || array->user->arrays.mappers == 0);
}

/* The scheduler's array stays, for the sake of the queued jobs' order. */
static void vacate(struct array *array)
{
    sharing_forget(array);
    backing_vacate(array->backing);
    array->needs_load = true;
}

bool arrays_shed(struct user *user)
{
    struct error ignored;

    list_for_each (array, &user->arrays.lingering, struct array, keeper) {
        if (array->references == 1) {
            sharing_end_lingering(array);
            return true;
        }
    }
    for (struct array *array = user->arrays.by_id; array; array = array->by_id.next)
        if (array->durable_users == 0 && is_only_cached(array))
            return array_unload(array, &ignored);
    list_for_each (array, &user->arrays.in_demand, struct array, in_demand) {
        if (is_only_cached(array)) {
            vacate(array);
            return true;
        }
    }
    return false;
}

void arrays_unlist_all(struct user *user)
{
    struct array *array, *next;

    HASH_ITER (by_id, user->arrays.by_id, array, next)
        array_unlist(array);
}
