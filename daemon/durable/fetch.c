#include "daemon/durable/fetch.h"

#include "daemon/connection.h"
#include "daemon/durable/record.h"
#include "daemon/server.h"
#include "daemon/user.h"

/* Loads */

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
    list_for_each (waiter, &load->waiters, struct load_waiter, link)
        waiter->loaded(waiter->context, failure ? &error : NULL);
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

bool fetch_load(struct array *array, struct load_waiter *waiter, struct error *error)
{
    if (!array->load && !start_load(array, error))
        return false;
    list_append(&array->load->waiters, &waiter->link);
    return true;
}

/* Requests */

struct fetch {
    struct request *request;
    request_step *again;
    const msgpack_object *ref;
    struct load_waiter waiter;
};

static void end_fetch(void *context, const struct error *error)
{
    struct fetch *fetch = context;

    if (error)
        request_fail(fetch->request, error);
    else
        fetch->again(fetch->request);
    free(fetch);
}

/* It stays listed until the connection closes or removes it, and can always be fetched again. */
static bool list_output(const struct fetch *fetch, const struct store_job *job, struct error *error)
{
    struct request *request = fetch->request;
    const struct store_output *output = job->outputs;
    struct record record;

    while (output < job->outputs + LIMIT_OPERANDS - 1 && output->array != fetch->ref->via.u64)
        output++;

    struct array *array = record_open(&record, job, error)
                              ? record_output(&record, output, request->user, error)
                              : NULL;
    bool is_listed = array && array_list(array, request->connection, error);

    array_drop(array);
    record_close(&record);
    return is_listed;
}

static bool adopt_output(const struct fetch *fetch, const struct store_job *job,
                         const struct error *failure, struct error *error)
{
    struct request *request = fetch->request;

    if (!request_is_wanted(request, error))
        return false;
    if (array_find(request->user, fetch->ref, error))
        return true;
    if (failure && failure->code != ERROR_NOT_FOUND)
        *error = *failure;
    return job && job->owner == request->user->uid && list_output(fetch, job, error);
}

static void on_found(void *context, const struct store_job *job, const struct error *failure)
{
    struct error error;

    end_fetch(context, adopt_output(context, job, failure, &error) ? NULL : &error);
}

static bool begin_fetch(struct fetch *fetch, struct array *array, struct error *error)
{
    if (!array)
        return store_job_get_by_output(fetch->request->server->store, fetch->ref->via.u64, on_found,
                                       fetch, error);
    return (backing_has_home(array->backing) || array_allocate(array, BACKING_OUTPUT, error)) &&
           fetch_load(array, &fetch->waiter, error);
}

bool fetch_array(struct request *request, const msgpack_object *ref, bool needs_bytes,
                 request_step *again)
{
    struct error error;

    /* A job with more refs than this is malformed. */
    if (!ref || request->fetched_count == LIMIT_OPERANDS)
        return true;

    struct array *array = array_find(request->user, ref, &error);
    if (array && array->kind != ARRAY_VOLATILE)
        request->fetched[request->fetched_count++] = array_hold(array);
    if (array ? !needs_bytes || !array->needs_load
              : ref->type != MSGPACK_OBJECT_POSITIVE_INTEGER || ref->via.u64 == 0)
        return true;

    struct fetch *fetch = malloc(sizeof *fetch);
    if (!fetch) {
        request_fail(request, &(struct error){ERROR_OUT_OF_MEMORY, "out of memory"});
        return false;
    }
    *fetch = (struct fetch){request, again, ref, {.loaded = end_fetch, .context = fetch}};
    if (!begin_fetch(fetch, array, &error))
        end_fetch(fetch, &error);
    return false;
}
