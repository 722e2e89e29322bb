/*
 * `submit`: a durable job.
 *
 * Its values and a snapshot of each volatile array go to the store with it. The connection is held
 * only until the store has been asked, so that pipelined submissions share a commit.
 */
#include "daemon/connection.h"
#include "daemon/durable/digest.h"
#include "daemon/durable/dormant.h"
#include "daemon/durable/durable.h"
#include "daemon/durable/record.h"
#include "daemon/intake.h"
#include "daemon/lease.h"
#include "daemon/methods/methods.h"
#include "daemon/server.h"
#include "daemon/user.h"
#include "proto/value.h"

#include <inttypes.h>

struct submission {
    struct draft draft; /* first, for intake_fill */
    struct request *request;
    struct job_input *inputs; /* by operand */
    int waiting_snapshots;
    uint8_t digest[STORE_DIGEST_BYTES];
    struct durable *durable;
};

static struct job_input *input_of(const struct submission *submission,
                                  const struct job_operand *operand)
{
    const struct operands *operands = &submission->draft.operands;

    return &submission->inputs[operands_index(operands, operands_first_use(operands, operand))];
}

static void free_submission(struct submission *submission)
{
    for (int i = 0; submission->inputs && i < submission->draft.operands.count; i++)
        lease_close(submission->inputs[i].snapshot);
    draft_free(&submission->draft);
    free(submission->inputs);
    free(submission);
}

static void give_up(struct submission *submission, const struct error *error)
{
    intake_refuse(&submission->draft, submission->request, error);
    free_submission(submission);
}

/* Saving */

static void on_saved(void *context, uint64_t id, const struct error *error)
{
    struct submission *submission = context;

    durable_on_saved(submission->durable, !error && id == submission->durable->job->id);
    if (error) {
        give_up(submission, error);
        return;
    }
    msgpack_pack_uint64(request_reply(submission->request), id);
    free_submission(submission);
}

static bool is_shared_with_job(const struct submission *submission,
                               const struct job_operand *operand)
{
    return operand->array->kind == ARRAY_PERSISTENT && !input_of(submission, operand)->snapshot;
}

/* A procedure may have hundreds of inputs, which would swell its record. */
static bool is_literal(const struct operands *queued, const struct job_input *input)
{
    return !queued->procedure && input->value && !input->snapshot && input->value->size > 0 &&
           input->value->size <= RECORD_LITERAL_BYTES;
}

static bool make_queued_operand(const struct submission *submission,
                                const struct job_operand *given, struct operands *queued,
                                struct error *error)
{
    const struct operands *operands = &submission->draft.operands;
    const struct job_operand *first = operands_first_use(operands, given);
    struct job_operand *operand = &queued->all[operands_index(operands, given)];
    struct array *array = given->array;

    *operand = *given;
    operand->array = NULL;
    if (!array)
        return true;
    if (is_shared_with_job(submission, given)) {
        operand->array = array_hold(array);
        operand->origin = given->origin == ORIGIN_NAME ? ORIGIN_NAME : ORIGIN_ID;
        return array->is_listed ||
               error_set(error, ERROR_NOT_FOUND, "%s was removed while the job was being read",
                         array_title(array).text);
    }

    const struct job_input *input = input_of(submission, given);
    uint64_t size = input->snapshot ? input->snapshot->backing->size : array->backing->size;

    if (operand->origin != ORIGIN_VALUE)
        operand->origin = ORIGIN_PRIVATE;
    if (first < given) {
        operand->array = array_hold(queued->all[operands_index(operands, first)].array);
        return true;
    }
    return (operand->array = array_new(array->user, &given->view, size, error)) &&
           (!is_literal(queued, input) ||
            record_set_literal(operand->array, backing_bytes(input->value), error));
}

/* The same draft, but over arrays that hold nothing until the job is loaded. */
static bool make_queued_draft(struct submission *submission, struct draft *queued,
                              struct error *error)
{
    struct draft *draft = &submission->draft;

    *queued = *draft;
    queued->operands = (struct operands){.procedure = draft->operands.procedure};
    draft->operands.procedure = NULL;
    draft->after = (struct after){0};
    if (!operands_grow(&queued->operands, draft->operands.count, error))
        return false;
    operands_for_each (operand, &draft->operands)
        if (!make_queued_operand(submission, operand, &queued->operands, error))
            return false;
    return true;
}

static struct store_content input_content(const struct submission *submission,
                                          const struct job_operand *operand)
{
    const struct operands *operands = &submission->draft.operands;
    const struct array *array = operand->array;
    const struct backing *value = input_of(submission, operand)->value;

    if (!array || operands_first_use(operands, operand) != operand ||
        is_literal(&submission->durable->job->operands, input_of(submission, operand)))
        return (struct store_content){0};
    if (value)
        return (struct store_content){array->blob_version == array->version ? array->blob : 0,
                                      backing_bytes(value), value->size};
    if ((operands_access(operands, array) & ACCESS_READ) &&
        !is_shared_with_job(submission, operand))
        return (struct store_content){.blob = array->blob};
    return (struct store_content){0};
}

static void note_blobs(struct submission *submission, const struct store_job *stored)
{
    const struct operands *queued = &submission->durable->job->operands;

    for (int i = 0; i < queued->count; i++) {
        struct array *source = submission->draft.operands.all[i].array;
        uint64_t blob = stored->inputs[i].blob;

        if (!blob)
            continue;
        queued->all[i].array->blob = blob;
        queued->all[i].array->needs_load = true;
        if (source->kind == ARRAY_VOLATILE && !source->is_being_stored) {
            source->blob = blob;
            source->blob_version = source->version;
        }
    }
}

static bool send_to_store(struct submission *submission, struct store_bytes document,
                          struct error *error)
{
    const struct job *job = submission->durable->job;
    struct store_content inputs[LIMIT_PROCEDURE_OPERANDS];
    struct store_job stored = {.id = job->id,
                               .owner = job->user->uid,
                               .key = job->key,
                               .label = job->label,
                               .submitted = job->submitted,
                               .document_version = RECORD_VERSION,
                               .document = document,
                               .inputs = inputs,
                               .input_count = job->operands.count};

    memcpy(stored.digest, submission->digest, sizeof stored.digest);
    for (int i = 0; i < job->operands.count; i++)
        inputs[i] = input_content(submission, &submission->draft.operands.all[i]);
    if (!store_job_submit(job->user->server->store, &stored, on_saved, submission, error)) {
        durable_on_saved(submission->durable, false);
        return false;
    }
    note_blobs(submission, &stored);
    dormant_consider(submission->durable, document);
    return true;
}

static bool check_prerequisites(const struct after *after, struct error *error)
{
    for (size_t i = 0; i < after->count; i++)
        if (!job_by_id(after->user->server, after->ids[i])->is_durable)
            return error_set(error, ERROR_BAD_ARGUMENT,
                             "a stored job cannot wait for job %" PRIu64 ", which is not stored",
                             after->ids[i]);
    return true;
}

static bool save(struct submission *submission, struct error *error)
{
    struct request *request = submission->request;
    struct store_bytes bytes = {0};
    struct parcel document;
    struct draft queued;
    uint64_t id;

    if (!request_is_wanted(request, error) || !user_check_job_quota(request->user, error) ||
        !check_prerequisites(&submission->draft.after, error) ||
        !store_take_id(request->server->store, STORE_JOB_IDS, &id, error))
        return false;
    parcel_init(&document);
    if (make_queued_draft(submission, &queued, error)) {
        record_pack_document(&queued, &document.packer);
        if (parcel_bytes(&document, &bytes, error))
            submission->durable = durable_open(&queued, request->user, id, error);
    }

    bool is_sent = submission->durable && send_to_store(submission, bytes, error);
    draft_free(&queued);
    parcel_free(&document);
    return is_sent;
}

/* A job that turns out to repeat a key is withdrawn, which would fail the jobs that follow it. */
static bool may_be_followed(const struct job *job)
{
    operands_for_each (operand, &job->operands)
        if (job->key && durable_written_array(operand))
            return false;
    return true;
}

static void on_key_found(void *context, uint64_t id, const struct error *error)
{
    struct submission *submission = context;
    struct request *request = submission->request;

    if (id) {
        msgpack_pack_uint64(request_reply(request), id);
        free_submission(submission);
    } else {
        give_up(submission, error && error->code == ERROR_KEY_CONFLICT ? error : &request->failure);
    }
}

/* What stands in a new job's way, such as a quota, does not concern one that is stored already. */
static void refuse_unless_repeated(struct submission *submission, const struct error *cause)
{
    struct request *request = submission->request;
    struct store_job job = {.owner = request->user->uid, .key = submission->draft.document.key};
    struct error ignored;

    request->failure = *cause;
    memcpy(job.digest, submission->digest, sizeof job.digest);
    if (!job.key[0] ||
        !store_job_find_key(request->server->store, &job, on_key_found, submission, &ignored))
        give_up(submission, cause);
}

static void on_resolved(struct after *after, const struct error *failure)
{
    struct submission *submission = CONTAINER_OF(after, struct submission, draft.after);
    struct error error;

    if (failure || !save(submission, &error))
        refuse_unless_repeated(submission, failure ? failure : &error);
    else if (may_be_followed(submission->durable->job))
        request_resume(submission->request);
}

static void compute_digest(struct request *request)
{
    struct submission *submission = request->state;

    digest_job(&submission->draft, submission->inputs, submission->digest);
}

static void resolve(struct request *request)
{
    after_resolve(&((struct submission *)request->state)->draft.after, on_resolved);
}

/* Snapshots */

static void on_values_ready(struct submission *submission)
{
    struct request *request = submission->request;
    uint64_t bytes = 0;

    for (int i = 0; i < submission->draft.operands.count; i++)
        bytes += submission->inputs[i].value ? submission->inputs[i].value->size : 0;
    if (submission->draft.document.key[0])
        request_offload(request, bytes, compute_digest, resolve);
    else
        resolve(request);
}

static void on_snapshot(struct lease *lease, const struct error *error)
{
    struct submission *submission = lease->request->state;

    if (error)
        give_up(submission, error);
    else if (--submission->waiting_snapshots == 0)
        on_values_ready(submission);
}

static bool open_snapshot(struct submission *submission, const struct job_operand *operand,
                          struct error *error)
{
    struct job_input *input = input_of(submission, operand);
    struct array *array = operand->array;
    const struct view whole = {DTYPE_UINT8, 1, 0, {(int64_t)array->backing->size}, {1}};

    /* Chunks on their way in are worth waiting for, unless they wait for this held connection. */
    bool can_wait = array->chunk_writes > 0 && submission->request->connection->lease_count == 0;

    if (!can_wait && scheduler_array_has_volatile_writer(array->sched))
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "%s is still to be written by a job or a lease, so it cannot be stored",
                         array_title(array).text);
    if (operand->origin == ORIGIN_FD)
        array_touch(array, &whole);
    if (!backing_map(array->backing, error))
        return false;
    input->snapshot =
        lease_open(submission->request, array, &whole, ACCESS_READ, on_snapshot, error);
    submission->waiting_snapshots++;
    return input->snapshot;
}

static bool gather_values(struct submission *submission, struct error *error)
{
    const struct operands *operands = &submission->draft.operands;

    if (!(submission->inputs = calloc(operands->count + 1, sizeof *submission->inputs)))
        return error_no_memory(error);
    operands_for_each (operand, operands) {
        struct array *array = operand->array;

        if (!operand->descriptor || operands_first_use(operands, operand) != operand ||
            array->kind != ARRAY_VOLATILE || !(operands_access(operands, array) & ACCESS_READ))
            continue;
        input_of(submission, operand)->value = array->backing;
        if (operand->origin != ORIGIN_PRIVATE && !open_snapshot(submission, operand, error))
            return error_context(error, "%s", operand->name);
    }
    return true;
}

static void on_filled(struct request *request)
{
    struct submission *submission = request->state;

    if (request->failure.code != ERROR_NONE || !gather_values(submission, &request->failure))
        give_up(submission, &request->failure);
    else if (submission->waiting_snapshots == 0)
        on_values_ready(submission);
}

/* Checking */

static bool check_output(const struct job_operand *operand, struct error *error)
{
    const struct view *view = &operand->view;

    if (operand->origin == ORIGIN_PRIVATE || operand->origin == ORIGIN_VALUE ||
        operand->array->kind == ARRAY_PERSISTENT)
        return true;
    if (operand->origin != ORIGIN_FD && !operand->is_copy)
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "a stored job writes in place only to a persistent array, and %s is not",
                         array_title(operand->array).text);
    if (view->offset != 0 || !(view_is_dense(view, ORDER_C) || view_is_dense(view, ORDER_F)))
        return error_set(error, ERROR_BAD_SHAPE,
                         "a stored job takes this output as a value, which must have no offset "
                         "and no gaps");
    return true;
}

static bool check_durable(const struct draft *draft, struct error *error)
{
    if (draft->document.keep)
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "a stored job cannot keep its outputs on a device");
    operands_for_each (operand, &draft->operands) {
        if (operand->is_copy && operand->array->kind == ARRAY_PERSISTENT)
            return error_set(error, ERROR_BAD_ARGUMENT, "%s: a persistent array is not copied",
                             operand->name);
        if (operand_is_written(operand) && !check_output(operand, error))
            return error_context(error, "%s", operand->name);
    }
    return true;
}

static bool take_job(struct request *request, struct error *error)
{
    struct submission *submission = malloc(sizeof *submission);

    if (!submission)
        return error_no_memory(error);
    *submission = (struct submission){.request = request};
    request->state = submission;
    if (!intake_read(&submission->draft, request, error) ||
        !check_durable(&submission->draft, error) || !intake_fill(request, on_filled, error))
        give_up(submission, error);
    return true;
}

bool method_submit(struct request *request, struct error *error)
{
    return fetch_for_job(request, false, take_job, error);
}
