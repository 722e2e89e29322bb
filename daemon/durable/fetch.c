#include "daemon/durable/fetch.h"

#include "daemon/connection.h"
#include "daemon/durable/record.h"
#include "daemon/server.h"
#include "daemon/user.h"
#include "proto/value.h"

#include <assert.h>
#include <inttypes.h>

/* Loads */

struct load_waiter {
    struct list link;
    store_done *loaded;
    void *context;
};

struct load {
    struct array *array; /* with a reference */
    struct list waiters;
};

static void on_read(void *context, const struct error *failure)
{
    struct load *load = context;
    struct array *array = load->array;
    struct error error;

    array->load = NULL;
    if (failure) {
        error = *failure;
        if (array->id)
            error_format_context(&error, "%s", array_title(array).text);
    } else {
        array->needs_load = false;
        scheduler_array_restored(array->sched);
    }
    list_for_each (waiter, &load->waiters, struct load_waiter, link) {
        waiter->loaded(waiter->context, failure ? &error : NULL);
        free(waiter);
    }
    array_drop(array);
    free(load);
}

static bool start_load(struct array *array, struct error *error)
{
    struct backing *backing = array->backing;
    struct load *load = malloc(sizeof *load);

    if (!load)
        return error_no_memory(error);
    if (!backing_map(backing, error) ||
        !store_blob_read(array->user->server->store, array->blob, backing_bytes(backing),
                         backing->size, on_read, load, error)) {
        free(load);
        return false;
    }
    load->array = array_hold(array);
    list_init(&load->waiters);
    array->load = load;
    return true;
}

bool fetch_load(struct array *array, store_done *loaded, void *context, struct error *error)
{
    struct load_waiter *waiter = malloc(sizeof *waiter);

    if (!waiter)
        return error_no_memory(error);
    if (!array->load && !start_load(array, error)) {
        free(waiter);
        return false;
    }
    *waiter = (struct load_waiter){.loaded = loaded, .context = context};
    list_append(&array->load->waiters, &waiter->link);
    return true;
}

/* Requests */

/* It goes through a request's refs one by one, and holds their arrays so that they stay loaded. */
struct fetch {
    struct request *request;
    bool needs_bytes;
    request_step *again; /* one of these two follows */
    method_handler *handle;
    size_t count, next;
    struct wanted {
        const msgpack_object *ref;
        struct array *array;
    } wanted[];
};

static bool may_be_output(const msgpack_object *ref)
{
    return ref->type == MSGPACK_OBJECT_POSITIVE_INTEGER && ref->via.u64 != 0;
}

static bool is_at_hand(const struct array *array, const msgpack_object *ref, bool needs_bytes)
{
    return array ? !needs_bytes || !array->needs_load : !may_be_output(ref);
}

static void end_fetch(struct fetch *fetch, const struct error *failure)
{
    struct request *request = fetch->request;
    struct error error;

    assert(fetch->again || fetch->handle);
    if (failure)
        request_fail(request, failure);
    else if (fetch->again)
        fetch->again(request);
    else if (!request_is_wanted(request, &error) || !fetch->handle(request, &error))
        request_fail(request, &error);
    for (size_t i = 0; i < fetch->count; i++)
        array_drop(fetch->wanted[i].array);
    free(fetch);
}

static store_done advance;

/* It stays listed until the connection closes or removes it, and can always be fetched again. */
static bool list_output(const struct request *request, const struct store_job *job, uint64_t id,
                        struct error *error)
{
    const struct store_output *output = job->outputs;
    struct record record;

    while (output < job->outputs + job->output_count && output->array != id)
        output++;
    if (output == job->outputs + job->output_count)
        return error_set(error, ERROR_DATA_LOST, "the record of array %" PRIu64 " is damaged", id);

    struct array *array = record_open(&record, job, error)
                              ? record_output(&record, output, request->user, error)
                              : NULL;
    bool is_listed = array && array_list(array, request->connection, error);

    array_drop(array);
    record_close(&record);
    return is_listed;
}

static bool adopt_output(struct fetch *fetch, const struct store_job *job,
                         const struct error *failure, struct error *error)
{
    const struct request *request = fetch->request;
    const msgpack_object *ref = fetch->wanted[fetch->next].ref;

    if (!request_is_wanted(request, error))
        return false;
    if (array_find(request->user, ref, error))
        return true;
    if (job && job->owner == request->user->uid)
        return list_output(request, job, ref->via.u64, error);
    if (failure && failure->code != ERROR_NOT_FOUND)
        *error = *failure;

    /* What looked like a ref in a job may be none, so that is for the job's reader to refuse. */
    fetch->next++;
    return fetch->handle && error->code == ERROR_NOT_FOUND;
}

static void on_found(void *context, const struct store_job *job, const struct error *failure)
{
    struct error error;

    advance(context, adopt_output(context, job, failure, &error) ? NULL : &error);
}

static bool ask_store(struct fetch *fetch, const struct wanted *wanted, struct error *error)
{
    struct array *array = wanted->array;

    if (!array)
        return store_job_get_by_output(fetch->request->server->store, wanted->ref->via.u64,
                                       on_found, fetch, error);
    return (backing_has_home(array->backing) || array_allocate(array, BACKING_OUTPUT, error)) &&
           fetch_load(array, advance, fetch, error);
}

static void advance(void *context, const struct error *failure)
{
    struct fetch *fetch = context;
    struct error error;

    for (; !failure && fetch->next < fetch->count; fetch->next++) {
        struct wanted *wanted = &fetch->wanted[fetch->next];
        struct array *array = array_find(fetch->request->user, wanted->ref, &error);

        /* Its name may have passed to another array meanwhile. */
        array_drop(wanted->array);
        wanted->array = array ? array_hold(array) : NULL;
        if (is_at_hand(array, wanted->ref, fetch->needs_bytes))
            continue;
        if (ask_store(fetch, wanted, &error))
            return;
        failure = &error;
    }
    end_fetch(fetch, failure);
}

static void start_fetch(const struct fetch *model, const msgpack_object *const *refs)
{
    struct fetch *fetch = malloc(sizeof *fetch + model->count * sizeof *fetch->wanted);

    if (!fetch) {
        request_fail(model->request, &(struct error){ERROR_OUT_OF_MEMORY, "out of memory"});
        return;
    }
    *fetch = *model;
    for (size_t i = 0; i < fetch->count; i++)
        fetch->wanted[i] = (struct wanted){.ref = refs[i]};
    request_hold(fetch->request);
    advance(fetch, NULL);
}

bool fetch_array(struct request *request, const msgpack_object *ref, bool needs_bytes,
                 request_step *again)
{
    struct error ignored;
    struct array *array = ref ? array_find(request->user, ref, &ignored) : NULL;

    if (array && array->kind != ARRAY_VOLATILE)
        request->fetched = array_hold(array);
    if (!ref || is_at_hand(array, ref, needs_bytes))
        return true;
    start_fetch(&(struct fetch){request, needs_bytes, .again = again, .count = 1}, &ref);
    return false;
}

/* Jobs */

/* A job with more refs than these is refused in any case. */
struct refs {
    const msgpack_object *all[LIMIT_PROCEDURE_OPERANDS];
    size_t count;
};

static void gather_refs(struct refs *refs, const msgpack_object *map)
{
    if (map->type != MSGPACK_OBJECT_MAP)
        return;

    const msgpack_object *ref = value_get(map, "ref");
    if (ref && refs->count < COUNT_OF(refs->all))
        refs->all[refs->count++] = ref;
    for (uint32_t i = 0; i < map->via.map.size; i++) {
        const msgpack_object *value = &map->via.map.ptr[i].val;
        uint32_t length = value->type == MSGPACK_OBJECT_ARRAY ? value->via.array.size : 0;

        gather_refs(refs, value);

        /* A longer list holds elements, and may hold millions. */
        for (uint32_t j = 0; j < MIN(length, 4 * LIMIT_PROCEDURE_OPERANDS); j++)
            gather_refs(refs, &value->via.array.ptr[j]);
    }
}

bool fetch_for_job(struct request *request, bool needs_bytes, method_handler *handle,
                   struct error *error)
{
    const msgpack_object *args = value_get(request_param(request, 0), "args");
    struct refs refs;

    refs.count = 0;
    if (args)
        gather_refs(&refs, args);
    for (size_t i = 0; i < refs.count; i++) {
        if (!is_at_hand(array_find(request->user, refs.all[i], error), refs.all[i], needs_bytes)) {
            start_fetch(
                &(struct fetch){request, needs_bytes, .handle = handle, .count = refs.count},
                refs.all);
            return true;
        }
    }
    return handle(request, error);
}
