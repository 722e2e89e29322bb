#include "daemon/durable/wait.h"

#include "daemon/connection.h"
#include "daemon/durable/fetch.h"
#include "daemon/durable/record.h"
#include "daemon/result.h"
#include "daemon/server.h"
#include "daemon/user.h"
#include "proto/value.h"

#include <inttypes.h>

struct delivery {
    struct request *request;
    uint64_t id;
    struct record record;
    struct array **inlined; /* the outputs that go inline */
    size_t inlined_count;
    bool is_retried; /* since it was asked for */
    int steps;       /* that have not ended */
};

static void pack_outputs(const struct delivery *delivery, const msgpack_object_map *outputs);

static void pack_output(const struct delivery *delivery, const msgpack_object *output)
{
    struct channel *channel = request_channel(delivery->request);

    if (csr_is_meant(output)) {
        pack_outputs(delivery, &output->via.map);
        return;
    }
    for (size_t i = 0; i < delivery->inlined_count; i++) {
        struct array *array = delivery->inlined[i];

        if (array->id == record_output_id(output)) {
            result_pack_inline(channel, array, &array->view);
            return;
        }
    }
    msgpack_pack_object(channel_packer(channel), *output);
}

/* Those of a result, or the parts of a sparse one among its other entries. */
static void pack_outputs(const struct delivery *delivery, const msgpack_object_map *outputs)
{
    msgpack_packer *packer = channel_packer(request_channel(delivery->request));

    msgpack_pack_map(packer, outputs->size);
    for (uint32_t i = 0; i < outputs->size; i++) {
        msgpack_pack_object(packer, outputs->ptr[i].key);
        pack_output(delivery, &outputs->ptr[i].val);
    }
}

static void reply(const struct delivery *delivery)
{
    const msgpack_object *result = delivery->record.result;
    const msgpack_object_map *fields = &result->via.map;
    const msgpack_object_map *outputs = &value_get(result, "outputs")->via.map;
    const msgpack_object *explain = value_get(delivery->record.document, "explain");
    bool hides_explain = value_get(result, "explain") && !(explain && explain->via.boolean);
    msgpack_packer *packer = request_reply(delivery->request);

    msgpack_pack_map(packer, fields->size - hides_explain);
    for (const msgpack_object_kv *field = fields->ptr; field < fields->ptr + fields->size;
         field++) {
        if (value_is(&field->key, "outputs") || (hides_explain && value_is(&field->key, "explain")))
            continue;
        msgpack_pack_object(packer, field->key);
        msgpack_pack_object(packer, field->val);
    }
    pack_text(packer, "outputs");
    pack_outputs(delivery, outputs);
}

static void end_step(void *context, const struct error *error)
{
    struct delivery *delivery = context;
    struct request *request = delivery->request;

    if (error)
        request->failure = *error;
    if (--delivery->steps > 0)
        return;
    request_resume(request);
    if (delivery->is_retried)
        job_wait(job_by_id(request->server, delivery->id), request);
    else if (request->failure.code != ERROR_NONE)
        request_fail_with_log(request, &request->failure, delivery->record.log);
    else
        reply(delivery);
    for (size_t i = 0; i < delivery->inlined_count; i++)
        array_drop(delivery->inlined[i]);
    free(delivery->inlined);
    record_close(&delivery->record);
    free(delivery);
}

/* An output for which there is no memory at present goes as a ref. */
static bool load_outputs(struct delivery *delivery, const struct store_job *job,
                         struct error *error)
{
    struct request *request = delivery->request;
    uint64_t room = CONNECTION_INLINE_BYTES;

    if (!(delivery->inlined = calloc(job->output_count + 1, sizeof(struct array *))))
        return error_no_memory(error);
    for (size_t i = 0; i < job->output_count; i++) {
        const struct store_output *output = &job->outputs[i];

        if (!output->array || output->content.size > MIN(room, request->connection->inline_bytes))
            continue;

        struct array *array = record_output(&delivery->record, output, request->user, error);
        if (!array)
            return false;
        if (!array_allocate(array, BACKING_PRIVATE, error) ||
            !fetch_load(array, end_step, delivery, error)) {
            array_drop(array);
            continue;
        }
        delivery->inlined[delivery->inlined_count++] = array;
        delivery->steps++;
        room -= output->content.size;
    }
    return true;
}

static bool deliver(struct delivery *delivery, const struct store_job *job,
                    const struct error *failure, struct error *error)
{
    if (job ? job->owner != delivery->request->user->uid : failure->code == ERROR_NOT_FOUND)
        return job_not_found(delivery->id, error);

    const struct job *live = job_by_id(delivery->request->server, delivery->id);
    delivery->is_retried = job && live && job_is_open(live);
    if (delivery->is_retried)
        return true;
    if (!job || job->error) {
        if (job)
            record_open(&delivery->record, job, error); /* for its log */
        *error = job ? *job->error : *failure;
        return false;
    }
    if (job->state != STORE_DONE)
        return error_set(error, ERROR_STORE_FAILED,
                         "the end of job %" PRIu64
                         " could not be stored; it runs again after a restart",
                         job->id);
    return record_open(&delivery->record, job, error) &&
           value_map(value_get(delivery->record.result, "outputs"), "the stored outputs", NULL,
                     error) &&
           load_outputs(delivery, job, error);
}

static void on_found(void *context, const struct store_job *job, const struct error *failure)
{
    struct error error;

    end_step(context, deliver(context, job, failure, &error) ? NULL : &error);
}

void wait_for_stored(struct request *request, uint64_t id)
{
    struct delivery *delivery = malloc(sizeof *delivery);
    struct error error;

    if (!delivery) {
        request_fail(request, &(struct error){ERROR_OUT_OF_MEMORY, "out of memory"});
        return;
    }
    *delivery = (struct delivery){.request = request, .id = id, .steps = 1};
    if (!store_job_get(request->server->store, id, on_found, delivery, &error))
        end_step(delivery, &error);
}
