#include "daemon/result.h"

#include "daemon/connection.h"
#include "daemon/durable/durable.h"
#include "daemon/durable/record.h"
#include "daemon/server.h"
#include "daemon/user.h"
#include "proto/half.h"
#include "proto/value.h"

/* Keeps a trace within the room that outputs leave in a message. */
#define MAX_TRACE_SPANS 4000

/* Outputs */

bool result_publish(struct job *job, struct error *error)
{
    struct connection *connection = job->request->connection;

    operands_for_each (operand, &job->operands)
        if (operand->array && operand->origin == ORIGIN_NEW && !connection->is_closed &&
            !array_list(operand->array, connection, error))
            return false;
    return true;
}

void result_pack_inline(struct channel *channel, struct array *array, const struct view *view)
{
    msgpack_packer *packer = channel_packer(channel);
    const char *bytes = backing_bytes(array->backing);
    uint64_t size = view_bytes(view);

    msgpack_pack_map(packer, array_layout_fields(view) + 1);
    array_pack_layout(packer, view);
    pack_text(packer, "data");
    if (size <= LIMIT_SMALL_ARRAY_BYTES)
        pack_bytes(packer, bytes, size);
    else
        channel_pack_borrowed(channel, bytes, size, array_drop, array_hold(array));
}

static void pack_ref_field(msgpack_packer *packer, const struct job_operand *operand)
{
    if (operand->origin == ORIGIN_NAME && operand->array->name)
        pack_text_field(packer, "ref", operand->array->name);
    else
        pack_uint_field(packer, "ref", operand->array->id);
}

/* A ref as it was passed. It has no "order", which marks the arrays that the daemon made. */
static void pack_updated(msgpack_packer *packer, const struct job_operand *operand)
{
    const struct view *view = &operand->view;
    bool is_placed =
        operand->origin != ORIGIN_FD && (view->offset != 0 || !view_is_dense(view, ORDER_C));

    msgpack_pack_map(packer, is_placed ? 5 : 3);
    if (operand->origin == ORIGIN_FD)
        pack_bool_field(packer, "shared", true);
    else
        pack_ref_field(packer, operand);
    pack_text_field(packer, "dtype", dtype_name(view->dtype));
    pack_text(packer, "shape");
    pack_dimensions(packer, view->shape, view->rank);
    if (!is_placed)
        return;
    pack_int_field(packer, "offset", view->offset);
    pack_text(packer, "strides");
    pack_dimensions(packer, view->strides, view->rank);
}

static void pack_new(msgpack_packer *packer, const struct job_operand *operand)
{
    msgpack_pack_map(packer, array_layout_fields(&operand->view) + 1);
    pack_uint_field(packer, "ref", operand->array->id);
    array_pack_layout(packer, &operand->view);
}

static void pack_value(msgpack_packer *packer, const struct job_operand *operand)
{
    const char *element = backing_bytes(operand->array->backing);
    enum dtype dtype = operand->view.dtype;
    size_t size = dtype_size(dtype);
    uint64_t bits = 0;

    if (view_count(&operand->view) == 0) {
        msgpack_pack_nil(packer);
        return;
    }
    memcpy(&bits, element, MIN(size, sizeof bits));
    if (dtype == DTYPE_BOOL)
        pack_bool(packer, bits != 0);
    else if (dtype_kind(dtype) == KIND_UINT)
        msgpack_pack_uint64(packer, bits);
    else if (dtype_kind(dtype) == KIND_INT)
        msgpack_pack_int64(packer, (int64_t)(bits << (64 - 8 * size)) >> (64 - 8 * size));
    else if (dtype_is_half(dtype))
        msgpack_pack_double(packer, half_decode(dtype, (uint16_t)bits));
    else
        op_pack_value(dtype, element, packer);
}

/* Without a channel, no output goes inline. */
static void pack_dense(const struct job_operand *operand, msgpack_packer *packer,
                       struct channel *channel)
{
    if (operand->origin == ORIGIN_VALUE)
        pack_value(packer, operand);
    else if (operand->origin == ORIGIN_PRIVATE && channel)
        result_pack_inline(channel, operand->array, &operand->view);
    else if (operand->origin == ORIGIN_PRIVATE || operand->origin == ORIGIN_NEW)
        pack_new(packer, operand);
    else
        pack_updated(packer, operand);
}

static void pack_sparse(const struct operands *operands, const struct job_operand *parts,
                        msgpack_packer *packer, struct channel *channel)
{
    const struct procedure_operand *checked =
        &operands->procedure->operands[operands_index(operands, parts)];
    bool is_one_array = parts->array->sparse;

    msgpack_pack_map(packer, CSR_HEAD_FIELDS + (is_one_array ? 1 : CSR_PARTS));
    csr_pack_head(packer, checked->rows, checked->columns);
    if (is_one_array)
        pack_ref_field(packer, parts);
    for (int i = 0; i < CSR_PARTS && !is_one_array; i++) {
        pack_text(packer, csr_part_names[i]);
        pack_dense(&parts[i], packer, channel);
    }
}

/* A late output that was never made is left out. */
static bool begins_output(const struct job_operand *operand)
{
    if (!operand->output || !operand->array)
        return false;
    return operand->part == CSR_NONE ||
           (operand->part == CSR_INDPTR && operand[1].array && operand[2].array);
}

static void pack_outputs(const struct job *job, msgpack_packer *packer, struct channel *channel)
{
    size_t count = 0;

    operands_for_each (operand, &job->operands)
        count += begins_output(operand);
    pack_map_field(packer, "outputs", count);
    operands_for_each (operand, &job->operands) {
        if (!begins_output(operand))
            continue;
        pack_text(packer, operand->output);
        if (operand->part == CSR_NONE)
            pack_dense(operand, packer, channel);
        else
            pack_sparse(&job->operands, operand, packer, channel);
    }
}

/* Facts */

enum { FACT_FIELDS = 3 };

static void pack_facts(const struct job *job, msgpack_packer *packer)
{
    struct server *server = job->user->server;
    double end = job_facts(job)->finished > 0 ? job_facts(job)->finished : server_now(server);
    const struct job_facts *facts = job_facts(job);

    devices_pack_field(&server->devices, packer, "devices", facts->devices);
    pack_text_field(packer, "path", facts->paths[0] ? facts->paths : NULL);
    pack_map_field(packer, "seconds", 4);
    pack_double_field(packer, "queued",
                      (facts->started > 0 ? facts->started : end) - job->facts.submitted);
    pack_double_field(packer, "transfer", facts->transfer_seconds);
    pack_double_field(packer, "compute", facts->compute_seconds);
    pack_double_field(packer, "total", end - job->facts.submitted);
}

static void pack_explain(const struct job *job, msgpack_packer *packer)
{
    const struct device *devices = job->user->server->devices.all;
    const struct job_facts *facts = job_facts(job);

    pack_map_field(packer, "explain", 6);
    pack_text_field(packer, "placement", facts->placement);
    pack_double_field(packer, "predicted_seconds", facts->predicted_seconds);
    pack_uint_field(packer, "tasks", facts->tasks);
    pack_uint_field(packer, "uploaded_bytes", facts->uploaded_bytes);
    pack_uint_field(packer, "downloaded_bytes", facts->downloaded_bytes);
    pack_list_field(packer, "estimates", facts->estimate_count);
    for (size_t i = 0; i < facts->estimate_count; i++) {
        const struct estimate *estimate = &facts->estimates[i];

        msgpack_pack_map(packer, 5);
        pack_text_field(packer, "device", devices[estimate->device].id);
        pack_double_field(packer, "queue", estimate->queue);
        pack_double_field(packer, "transfer", estimate->transfer);
        pack_double_field(packer, "compute", estimate->compute);
        pack_double_field(packer, "share", estimate->share);
    }
}

static void pack_stage(msgpack_packer *packer, const char *device, const char *stage,
                       struct interval interval, double submitted)
{
    if (interval.seconds <= 0)
        return;
    msgpack_pack_map(packer, 4);
    pack_text_field(packer, "device", device);
    pack_text_field(packer, "stage", stage);
    pack_double_field(packer, "start", interval.start - submitted);
    pack_double_field(packer, "seconds", interval.seconds);
}

static void pack_trace(const struct job *job, msgpack_packer *packer)
{
    const struct job_facts *facts = job_facts(job);
    size_t span_count = MIN(facts->span_count, MAX_TRACE_SPANS);
    size_t count = 0;

    for (size_t i = 0; i < span_count; i++) {
        const struct span *span = &facts->spans[i];

        count +=
            (span->upload.seconds > 0) + (span->compute.seconds > 0) + (span->download.seconds > 0);
    }
    pack_list_field(packer, "trace", count);
    for (size_t i = 0; i < span_count; i++) {
        const struct span *span = &facts->spans[i];
        const char *device = job->user->server->devices.all[span->device].id;

        pack_stage(packer, device, "upload", span->upload, job->facts.submitted);
        pack_stage(packer, device, "compute", span->compute, job->facts.submitted);
        pack_stage(packer, device, "download", span->download, job->facts.submitted);
    }
}

/* Results */

/* All but the outputs, which must follow. */
static void open_result(const struct job *job, bool with_explain, msgpack_packer *packer)
{
    msgpack_pack_map(packer, 3 + FACT_FIELDS + with_explain + job->trace);
    pack_uint_field(packer, "id", job->id);
    pack_text_field(packer, "state", job_state_names[JOB_DONE]);
    pack_facts(job, packer);
    if (with_explain)
        pack_explain(job, packer);
    if (job->trace)
        pack_trace(job, packer);
}

void result_reply(const struct job *job, struct request *request)
{
    msgpack_packer *packer = request_reply(request);

    open_result(job, job->explain, packer);
    if (request == job->request)
        pack_outputs(job, packer, request_channel(request));
    else
        pack_map_field(packer, "outputs", 0);
}

void result_pack_stored(const struct job *job, bool is_done, msgpack_packer *packer)
{
    if (is_done) {
        open_result(job, true, packer);
        pack_outputs(job, packer, NULL);
        return;
    }
    msgpack_pack_map(packer, FACT_FIELDS + 2);
    pack_text_field(packer, "log", job->log);
    pack_facts(job, packer);
    pack_explain(job, packer);
}

/* Descriptions */

struct heading {
    uint64_t id;
    enum job_state state;
    const char *user, *label, *key, *waiting;
    bool is_durable;
    double submitted, progress;
    const struct error *error;
    const char *log;
};

static void pack_failure(msgpack_packer *packer, const struct error *error, const char *log)
{
    msgpack_pack_map(packer, log ? 3 : 2);
    pack_text_field(packer, "code", error_code_name(error->code));
    pack_text_field(packer, "message", error->message);
    if (log)
        pack_text_field(packer, "log", log);
}

/* "op", "priority", the facts and perhaps "explain" must follow. */
static void open_description(const struct heading *heading, bool with_explain,
                             msgpack_packer *packer)
{
    msgpack_pack_map(packer, 12 + FACT_FIELDS + with_explain);
    pack_uint_field(packer, "id", heading->id);
    pack_text_field(packer, "state", job_state_names[heading->state]);
    pack_text_field(packer, "user", heading->user);
    pack_text_field(packer, "label", heading->label);
    pack_text_field(packer, "key", heading->key);
    pack_bool_field(packer, "durable", heading->is_durable);
    pack_double_field(packer, "submitted", heading->submitted);
    pack_double_field(packer, "progress", heading->progress);
    pack_text_field(packer, "waiting", heading->waiting);
    pack_text(packer, "error");
    if (heading->error)
        pack_failure(packer, heading->error, with_explain ? heading->log : NULL);
    else
        msgpack_pack_nil(packer);
}

void result_describe(const struct job *job, bool with_explain, msgpack_packer *packer)
{
    char waiting[LIMIT_ERROR_BYTES] = "it waits for its turn";
    struct heading heading = {
        .id = job->id,
        .state = job->state,
        .user = job->user->name,
        .label = job->label,
        .key = job->key,
        .is_durable = job->is_durable,
        .submitted = job->submitted,
        .progress = job->state == JOB_DONE ? 1 : job_facts(job)->progress,
    };

    if (job_is_open(job)) {
        if (job->ticket.sched)
            scheduler_job_explain(job->user->server->scheduler, job->ticket.sched, waiting,
                                  sizeof waiting);
        heading.waiting = job->durable && job->durable->obstacle ? job->durable->obstacle : waiting;
    } else {
        heading.error = job_failure(job);
        heading.log = job->log;
    }
    open_description(&heading, with_explain, packer);
    pack_text_field(packer, "op", job->op);
    pack_text_field(packer, "priority", priority_names[job->priority]);
    pack_facts(job, packer);
    if (with_explain)
        pack_explain(job, packer);
}

enum job_state result_stored_state(const struct store_job *job)
{
    static const enum job_state states[] = {[STORE_QUEUED] = JOB_QUEUED,
                                            [STORE_DONE] = JOB_DONE,
                                            [STORE_FAILED] = JOB_FAILED,
                                            [STORE_CANCELLED] = JOB_CANCELLED};

    return states[job->state];
}

void result_describe_stored(struct server *server, const struct store_job *job, bool with_explain,
                            msgpack_packer *packer)
{
    struct error ignored; /* what cannot be read is shown as nil */
    const struct user *user = user_get(server, job->owner, &ignored);
    struct heading heading = {.id = job->id,
                              .state = result_stored_state(job),
                              .user = user ? user->name : NULL,
                              .label = job->label,
                              .key = job->key,
                              .is_durable = true,
                              .submitted = job->submitted,
                              .progress = job->state == STORE_DONE,
                              .error = job->error};
    struct record record;

    record_open(&record, job, &ignored);
    heading.log = record.log;
    open_description(&heading, with_explain, packer);
    pack_copied_field(packer, record.document, "op");
    pack_copied_field(packer, record.document, "priority");
    if (value_get(record.result, "devices"))
        pack_copied_field(packer, record.result, "devices");
    else
        pack_list_field(packer, "devices", 0);
    pack_copied_field(packer, record.result, "path");
    pack_copied_field(packer, record.result, "seconds");
    if (with_explain)
        pack_copied_field(packer, record.result, "explain");
    record_close(&record);
}
