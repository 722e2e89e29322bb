#include "daemon/durable/persistent.h"

#include "daemon/connection.h"
#include "daemon/durable/record.h"
#include "daemon/lease.h"
#include "daemon/server.h"
#include "daemon/user.h"

#include <inttypes.h>

/*
 * A change to who has a name. A new array's bytes are stored first, without the name. The tables
 * then change together with the requests to the store, and change back if one of those fails.
 */
struct change {
    struct request *request;
    struct naming naming;
    struct array *array;     /* gets the name; NULL for a removal */
    struct array *displaced; /* loses it; or NULL */
    struct lease *lease;
    bool is_storing; /* the array is not persistent yet */
    char name[LIMIT_NAME_BYTES + 1], old_name[LIMIT_NAME_BYTES + 1];
    int steps; /* that have not ended */
    struct error failure;
};

struct store_array persistent_describe(const struct array *array, const struct view *view)
{
    struct store_array stored = {.id = array->id,
                                 .owner = array->user->uid,
                                 .dtype = view->dtype,
                                 .rank = view->rank,
                                 .order = view_is_dense(view, ORDER_C) ? ORDER_C : ORDER_F,
                                 .content.blob = array->blob};

    memcpy(stored.shape, view->shape, sizeof stored.shape);
    return stored;
}

static bool put(const struct array *array, struct store_array *stored, store_done *done,
                void *context, struct error *error)
{
    struct parcel sparse;

    parcel_init(&sparse);
    if (array->sparse) {
        msgpack_pack_map(&sparse.packer, CSR_LAYOUT_FIELDS);
        csr_pack_layout(&sparse.packer, array->sparse);
    }

    bool is_sent = parcel_bytes(&sparse, &stored->sparse, error) &&
                   store_array_put(array->user->server->store, stored, done, context, error);
    parcel_free(&sparse);
    return is_sent;
}

static bool store_name(const struct array *array, const char *name, store_done *done, void *context,
                       struct error *error)
{
    struct store_array stored = persistent_describe(array, &array->settled);

    stored.name = name;
    return put(array, &stored, done, context, error);
}

/* If this fails, the next start finds the array without a name or a job, and tries again. */
static void discard(const struct array *array)
{
    struct error ignored;

    store_array_remove(array->user->server->store, array->user->uid, array->id, NULL, NULL,
                       &ignored);
}

void persistent_hold(struct array *array, enum access access)
{
    if (!array || array->kind != ARRAY_PERSISTENT)
        return;
    if (array->durable_users++ == 0)
        list_append(&array->user->arrays.in_demand, &array->in_demand);
    array->durable_writers += (access & ACCESS_WRITE) != 0;
}

void persistent_let_go(struct array *array, enum access access)
{
    if (!array || array->kind != ARRAY_PERSISTENT)
        return;
    array->durable_writers -= (access & ACCESS_WRITE) != 0;
    if (--array->durable_users > 0)
        return;
    list_remove(&array->in_demand);
    if (!array->is_listed && array->user->server->phase < SERVER_STOPPING)
        discard(array);
}

/* Ending a change */

static void finish_storing(struct change *change)
{
    struct array *array = change->array;

    array->is_being_stored = false;
    if (change->failure.code != ERROR_NONE || !array->is_listed) {
        discard(array);
        return;
    }
    array->kind = ARRAY_PERSISTENT;
    /* A client could still write to that home. */
    if (array->backing->is_shared)
        array_unload(array, &change->failure);
}

static void end_change(struct change *change)
{
    if (change->array && change->is_storing)
        finish_storing(change);
    change->naming.done(change->naming.context,
                        change->failure.code == ERROR_NONE ? NULL : &change->failure);
    array_drop(change->array);
    array_drop(change->displaced);
    free(change);
}

/* As far as it can: the name may have been taken since. */
static void give_back(struct array *array, const char *name, struct connection *connection)
{
    struct error ignored;

    array_unlist(array);
    if (name[0] ? !array_check_name(array->user, array, name, &ignored) : connection->is_closed)
        return;
    if (array_list(array, connection, &ignored) && name[0] &&
        array_set_name(array, name, &ignored) && array->kind == ARRAY_PERSISTENT)
        store_name(array, name, NULL, NULL, &ignored);
}

static void end_step(void *context, const struct error *error)
{
    struct change *change = context;

    if (error)
        change->failure = *error;
    if (--change->steps > 0)
        return;
    if (change->failure.code != ERROR_NONE && change->array && change->array->is_listed)
        give_back(change->array, change->old_name, change->request->connection);
    if (change->failure.code != ERROR_NONE && change->displaced)
        give_back(change->displaced, change->name, change->request->connection);
    end_change(change);
}

/* Passing the name on */

static bool store_change(struct change *change, struct error *error)
{
    struct array *array = change->array, *displaced = change->displaced;
    bool is_stored = array && (array->kind == ARRAY_PERSISTENT || change->is_storing);

    if (displaced && displaced->kind == ARRAY_PERSISTENT && displaced->durable_users > 0) {
        if (!store_name(displaced, NULL, end_step, change, error))
            return false;
        change->steps++;
    } else if (displaced && displaced->kind == ARRAY_PERSISTENT && !is_stored) {
        if (!store_array_remove(displaced->user->server->store, displaced->user->uid, displaced->id,
                                end_step, change, error))
            return false;
        change->steps++;
    }
    if (is_stored && !store_name(array, change->name, end_step, change, error))
        return false;
    change->steps += is_stored;
    return true;
}

static bool may_take_name(const struct change *change, struct error *error)
{
    const struct array *array = change->array;

    if (!array->is_listed)
        return error_set(error, ERROR_NOT_FOUND, "%s was removed while it was being stored",
                         array_title(array).text);
    return change->naming.replace || array_check_name(array->user, array, change->name, error);
}

static void pass_name(struct change *change)
{
    struct array *array = change->array;
    struct array *holder = array_by_name(change->request->user, change->name, strlen(change->name));
    struct error error;

    if (array && !may_take_name(change, &change->failure)) {
        end_change(change);
        return;
    }
    if (array && array->name)
        text_append(change->old_name, sizeof change->old_name, "%s", array->name);
    if (holder && holder != array) {
        change->displaced = array_hold(holder);
        array_unlist(holder);
    }
    change->steps = 1;
    if ((array && !array_set_name(array, change->name, &error)) || !store_change(change, &error))
        end_step(change, &error);
    else
        end_step(change, NULL);
}

/* Storing a new array's bytes */

static void on_bytes_stored(void *context, const struct error *error)
{
    struct change *change = context;

    lease_close(change->lease);
    if (error) {
        change->failure = *error;
        end_change(change);
    } else {
        pass_name(change);
    }
}

static bool store_bytes(struct change *change, struct error *error)
{
    struct array *array = change->array;
    struct store_array stored = persistent_describe(array, &array->settled);

    if (!backing_map(array->backing, error))
        return false;
    stored.content =
        (struct store_content){0, backing_bytes(array->backing), view_bytes(&array->settled)};
    if (!put(array, &stored, on_bytes_stored, change, error))
        return false;
    array->blob = stored.content.blob;
    array->blob_version = UINT64_MAX; /* it is no snapshot: a memfd may have more bytes */
    return true;
}

static void on_readable(struct lease *lease, const struct error *failure)
{
    struct change *change = lease->request->state;
    struct error error;

    if (failure || !store_bytes(change, &error))
        on_bytes_stored(change, failure ? failure : &error);
}

static bool begin_storing(struct change *change, struct error *error)
{
    struct request *request = change->request;
    struct array *array = change->array;

    /* The connection is held, so a lease of its own that the writer waits for would never end. */
    if (request->connection->lease_count > 0 && scheduler_array_has_volatile_writer(array->sched))
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "%s is still to be written; release this connection's leases first",
                         array_title(array).text);
    request->state = change;
    change->lease = lease_open(request, array, &array->view, ACCESS_READ, on_readable, error);
    array->is_being_stored = change->is_storing = change->lease != NULL;
    return change->lease;
}

static struct change *new_change(struct request *request, const struct naming *naming)
{
    struct change *change = malloc(sizeof *change);

    if (!change) {
        naming->done(naming->context, &(struct error){ERROR_OUT_OF_MEMORY, "out of memory"});
        return NULL;
    }
    *change = (struct change){.request = request, .naming = *naming};
    text_append(change->name, sizeof change->name, "%s", naming->name);
    return change;
}

void persistent_name(struct request *request, struct array *array, const struct naming *naming)
{
    struct change *change = new_change(request, naming);

    if (!change)
        return;
    change->array = array_hold(array);
    if (array->kind == ARRAY_RESULT)
        array->kind = ARRAY_VOLATILE; /* a name must outlast the job's record */
    if (array->is_being_stored) {
        error_format(&change->failure, ERROR_EXISTS, "%s is being stored by another request",
                     array_title(array).text);
        end_change(change);
    } else if (!naming->persist || array->kind == ARRAY_PERSISTENT) {
        pass_name(change);
    } else if (!begin_storing(change, &change->failure)) {
        end_change(change);
    }
}

void persistent_remove(struct request *request, struct array *array)
{
    struct naming naming = {.name = array->name, .done = request_finish, .context = request};
    struct change *change = new_change(request, &naming);

    if (change)
        pass_name(change);
}

/* Starting */

static bool read_sparse(struct array *array, struct store_bytes record, struct error *error)
{
    msgpack_unpacked layout;
    struct csr csr;

    msgpack_unpacked_init(&layout);

    bool is_intact =
        msgpack_unpack_next(&layout, record.data, record.size, NULL) == MSGPACK_UNPACK_SUCCESS &&
        csr_parse_layout(&layout.data, &csr, NULL, error) &&
        csr_whole(&csr).shape[0] == (int64_t)view_bytes(&array->view);
    msgpack_unpacked_destroy(&layout);
    if (!is_intact)
        return error_set(error, ERROR_DATA_LOST, "the record of array %" PRIu64 " cannot be read",
                         array->id);
    return array_set_sparse(array, &csr, error);
}

bool persistent_replay(void *context, const struct store_array *stored, struct error *error)
{
    struct user *user = user_get(context, stored->owner, error);
    struct view view;

    if (!user ||
        !view_dense(&view, stored->dtype, stored->rank, stored->shape, stored->order, error))
        return false;

    struct array *array = array_new(user, &view, view_bytes(&view), error);
    if (!array)
        return false;
    array->kind = ARRAY_PERSISTENT;
    array->id = stored->id;
    array->blob = stored->content.blob;
    array->needs_load = true;

    bool is_listed = (stored->sparse.size == 0 || read_sparse(array, stored->sparse, error)) &&
                     array_list(array, NULL, error) &&
                     (!stored->name || array_set_name(array, stored->name, error));
    array_drop(array);
    return is_listed;
}

void persistent_end_replay(struct server *server)
{
    struct array *array, *next;

    list_for_each (user, &server->users, struct user, link) {
        HASH_ITER (by_id, user->arrays.by_id, array, next) {
            if (!array->name && array->durable_users == 0)
                discard(array);
            if (!array->name)
                array_unlist(array);
        }
    }
}
