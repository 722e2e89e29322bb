#include "daemon/store/request.h"

#include "daemon/store/state.h"

#include <stdlib.h>
#include <string.h>

struct allocation {
    struct allocation *next;
    max_align_t data[];
};

static void reply_done(struct store_request *request, const struct error *error)
{
    if (request->done)
        request->done(request->context, error);
}

void *store_request_new(struct store *store, size_t size, store_request_run *run, store_done *done,
                        void *context, struct error *error)
{
    struct store_request *request = calloc(1, size);

    if (!request) {
        (void)error_no_memory(error);
        return NULL;
    }
    request->store = store;
    request->run = run;
    request->reply = reply_done;
    request->done = done;
    request->context = context;
    store_work_begins(store);
    return request;
}

void *store_request_allocate(struct store_request *request, size_t size)
{
    struct allocation *allocation = size < SIZE_MAX / 2 ? malloc(sizeof *allocation + size) : NULL;

    if (!allocation) {
        request->lacks_memory = true;
        return NULL;
    }
    allocation->next = request->allocations;
    request->allocations = allocation;
    request->bytes += size;
    return allocation->data;
}

void *store_request_copy(struct store_request *request, const void *data, size_t size)
{
    void *copy = data ? store_request_allocate(request, size) : NULL;

    return copy ? memcpy(copy, data, size) : NULL;
}

const char *store_request_copy_text(struct store_request *request, const char *text)
{
    return text ? store_request_copy(request, text, strlen(text) + 1) : NULL;
}

static void release(struct store_request *request)
{
    struct store *store = request->store;

    for (size_t i = 0; i < request->part_count; i++)
        if (request->parts[i].file)
            spool_unpin(request->parts[i].file);
    for (struct allocation *next; request->allocations; request->allocations = next) {
        next = request->allocations->next;
        free(request->allocations);
    }
    free(request);
    store_work_ends(store);
}

bool store_request_send(struct store_request *request, struct error *error)
{
    if (request->lacks_memory) {
        release(request);
        return error_no_memory(error);
    }
    /* Only now, since a caller who is told of a failure may unmap the bytes at once. */
    for (size_t i = 0; i < request->part_count; i++)
        if (request->parts[i].file)
            spool_write(request->parts[i].file);
    lanes_add(&request->store->lanes, request);
    return true;
}

void store_request_complete(struct store_request *request)
{
    if (!request->failed) {
        for (size_t i = 0; i < request->part_count; i++)
            if (request->parts[i].file && request->parts[i].is_recorded)
                request->parts[i].file->is_recorded = true;
        for (struct dropped_blob *blob = request->dropped; blob; blob = blob->next)
            spool_drop(&request->store->spool, blob->id);
    }
    request->reply(request, request->failed ? &request->error : NULL);
    release(request);
}
