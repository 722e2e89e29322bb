/*
 * `submit`: a durable job.
 *
 * Its values and a snapshot of each volatile array go to the store with it. The connection is held
 * only until the store has been asked, so that pipelined submissions share a commit.
 */
#include "daemon/connection.h"
#include "daemon/durable/durable.h"
#include "daemon/durable/record.h"
#include "daemon/intake.h"
#include "daemon/lease.h"
#include "daemon/methods/methods.h"
#include "daemon/server.h"
#include "daemon/user.h"
#include "proto/value.h"

#include <assert.h>
#include <inttypes.h>

#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

struct submission {
    struct draft draft; /* first, for intake_fill */
    struct request *request;
    struct lease *snapshots[LIMIT_OPERANDS]; /* by an array's first operand */
    int waiting_snapshots;
    const struct backing *values[LIMIT_OPERANDS]; /* likewise: what is stored with the job */
    uint8_t digest[STORE_DIGEST_BYTES];
    struct durable *durable;
};

static void free_submission(struct submission *submission)
{
    for (int i = 0; i < LIMIT_OPERANDS; i++)
        lease_close(submission->snapshots[i]);
    draft_free(&submission->draft);
    free(submission);
}

static void give_up(struct submission *submission, const struct error *error)
{
    request_fail(submission->request, error);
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

static bool is_shared_with_job(const struct submission *submission, int operand)
{
    return submission->draft.arrays[operand]->kind == ARRAY_PERSISTENT &&
           !submission->snapshots[draft_first_use(&submission->draft, operand)];
}

/* The same draft, but over arrays that hold nothing until the job is loaded. */
static bool make_queued_draft(struct submission *submission, struct draft *queued,
                              struct error *error)
{
    struct draft *draft = &submission->draft;

    *queued = *draft;
    memset(queued->arrays, 0, sizeof queued->arrays);
    draft->after = (struct after){0};
    for (int i = 0; i < draft_op(draft)->operand_count; i++) {
        struct array *array = draft->arrays[i];
        int first = draft_first_use(draft, i);
        uint64_t size = submission->snapshots[i] ? submission->snapshots[i]->backing->size
                                                 : array->backing->size;

        if (is_shared_with_job(submission, i) && !array->is_listed)
            return error_set(error, ERROR_NOT_FOUND, "%s was removed while the job was being read",
                             array_title(array).text);
        if (is_shared_with_job(submission, i)) {
            queued->arrays[i] = array_hold(array);
            queued->origins[i] = draft->origins[i] == ORIGIN_NAME ? ORIGIN_NAME : ORIGIN_ID;
            continue;
        }
        if (queued->origins[i] != ORIGIN_VALUE)
            queued->origins[i] = ORIGIN_PRIVATE;
        queued->arrays[i] = first < i ? array_hold(queued->arrays[first])
                                      : array_new(array->user, &draft->views[i], size, error);
        if (!queued->arrays[i])
            return false;
    }
    return true;
}

static struct store_content input_content(const struct submission *submission, int operand)
{
    const struct draft *draft = &submission->draft;
    const struct array *array = draft->arrays[operand];
    const struct backing *value = submission->values[operand];

    if (value)
        return (struct store_content){array->blob_version == array->version ? array->blob : 0,
                                      backing_bytes(value), value->size};
    if (draft_first_use(draft, operand) == operand && (draft_access(draft, array) & ACCESS_READ) &&
        !is_shared_with_job(submission, operand))
        return (struct store_content){.blob = array->blob};
    return (struct store_content){0};
}

static void note_blobs(struct submission *submission, const struct store_job *stored)
{
    const struct job *job = submission->durable->job;

    for (int i = 0; i < job_operand_count(job); i++) {
        struct array *source = submission->draft.arrays[i];
        uint64_t blob = stored->inputs[i].content.blob;

        if (!blob)
            continue;
        job->operands[i].array->blob = blob;
        job->operands[i].array->needs_load = true;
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
    struct store_job stored = {.id = job->id,
                               .owner = job->user->uid,
                               .key = job->key,
                               .label = job->label,
                               .submitted = job->submitted,
                               .document_version = RECORD_VERSION,
                               .document = document};

    memcpy(stored.digest, submission->digest, sizeof stored.digest);
    for (int i = 0; i < job_operand_count(job); i++)
        stored.inputs[i].content = input_content(submission, i);
    if (!store_job_submit(job->user->server->store, &stored, on_saved, submission, error)) {
        durable_on_saved(submission->durable, false);
        return false;
    }
    note_blobs(submission, &stored);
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
    struct store_bytes bytes;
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
    for (int i = 0; job->key && i < job_operand_count(job); i++)
        if (durable_written_array(job, i))
            return false;
    return true;
}

static void on_resolved(struct after *after, const struct error *failure)
{
    struct submission *submission = CONTAINER_OF(after, struct submission, draft.after);
    struct error error;

    if (failure || !save(submission, &error))
        give_up(submission, failure ? failure : &error);
    else if (may_be_followed(submission->durable->job))
        request_resume(submission->request);
}

/* The digest: of contents rather than ids, since a client uploads its files anew each time. */

static int hash_bytes(void *state, const char *bytes, size_t size)
{
    XXH3_128bits_update(state, bytes, size);
    return 0;
}

static void hash_operand(const struct submission *submission, int operand, msgpack_packer *packer)
{
    const struct draft *draft = &submission->draft;
    const msgpack_object *map = draft->document.operands[operand].spec.map;
    const struct backing *value = submission->values[operand];
    int first = draft_first_use(draft, operand);

    msgpack_pack_int(packer, first);
    if (!map)
        return;
    if (!submission->snapshots[first] && value_get(map, "ref")) {
        msgpack_pack_object(packer, *map); /* a stored array, whose contents may have moved on */
        return;
    }
    array_pack_layout(packer, &draft->views[operand]);
    if (value)
        hash_bytes(packer->data, backing_bytes(value), value->size);
    else if (!submission->snapshots[first])
        msgpack_pack_uint64(packer, draft->arrays[operand]->id);
}

static void compute_digest(struct request *request)
{
    static const char *const keys[] = {"device", "timeout", "label", "after"};
    struct submission *submission = request->state;
    const struct document *document = &submission->draft.document;
    XXH128_canonical_t digest;
    msgpack_packer packer;
    XXH3_state_t state;

    XXH3_INITSTATE(&state);
    XXH3_128bits_reset(&state);
    msgpack_packer_init(&packer, &state, hash_bytes);
    record_pack_call(&document->call, &packer);
    msgpack_pack_int(&packer, document->priority);
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        pack_copied_field(&packer, document->map, keys[i]);
    for (int i = 0; i < draft_op(&submission->draft)->operand_count; i++)
        hash_operand(submission, i, &packer);
    XXH128_canonicalFromHash(&digest, XXH3_128bits_digest(&state));
    static_assert(sizeof digest == sizeof submission->digest, "the store takes it whole");
    memcpy(submission->digest, &digest, sizeof digest);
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

    for (int i = 0; i < LIMIT_OPERANDS; i++)
        bytes += submission->values[i] ? submission->values[i]->size : 0;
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

static bool open_snapshot(struct submission *submission, int operand, struct error *error)
{
    struct array *array = submission->draft.arrays[operand];
    const struct view whole = {DTYPE_UINT8, 1, 0, {(int64_t)array->backing->size}, {1}};

    /* Chunks on their way in are worth waiting for, unless they wait for this held connection. */
    bool can_wait = array->chunk_writes > 0 && submission->request->connection->lease_count == 0;

    if (!can_wait && scheduler_array_has_volatile_writer(array->sched))
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "%s is still to be written by a job or a lease, so it cannot be stored",
                         array_title(array).text);
    if (submission->draft.origins[operand] == ORIGIN_FD)
        array_touch(array, &whole);
    if (!backing_map(array->backing, error))
        return false;
    submission->snapshots[operand] =
        lease_open(submission->request, array, &whole, ACCESS_READ, on_snapshot, error);
    submission->waiting_snapshots++;
    return submission->snapshots[operand];
}

static bool gather_values(struct submission *submission, struct error *error)
{
    const struct draft *draft = &submission->draft;

    for (int i = 0; i < draft_op(draft)->operand_count; i++) {
        struct array *array = draft->arrays[i];

        if (draft_first_use(draft, i) < i || array->kind != ARRAY_VOLATILE ||
            !(draft_access(draft, array) & ACCESS_READ))
            continue;
        submission->values[i] = array->backing;
        if (draft->origins[i] != ORIGIN_PRIVATE && !open_snapshot(submission, i, error))
            return error_context(error, "%s", draft_op(draft)->operands[i].name);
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

static bool check_output(const struct draft *draft, int operand, struct error *error)
{
    const struct array *array = draft->arrays[operand];
    const struct view *view = &draft->document.call.operands[operand].view;

    if (draft->origins[operand] == ORIGIN_PRIVATE || draft->origins[operand] == ORIGIN_VALUE ||
        array->kind == ARRAY_PERSISTENT)
        return true;
    if (draft->origins[operand] != ORIGIN_FD)
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "a stored job writes in place only to a persistent array, and %s is not",
                         array_title(array).text);
    if (view->offset != 0 || !(view_is_dense(view, ORDER_C) || view_is_dense(view, ORDER_F)))
        return error_set(error, ERROR_BAD_SHAPE,
                         "a stored job takes an fd output as a value, which must have no offset "
                         "and no gaps");
    return true;
}

static bool check_durable(const struct draft *draft, struct error *error)
{
    if (draft->document.keep)
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "a stored job cannot keep its outputs on a device");
    for (int i = 0; i < draft_op(draft)->operand_count; i++)
        if ((draft->document.call.operands[i].access & ACCESS_WRITE) &&
            !check_output(draft, i, error))
            return error_context(error, "%s", draft_op(draft)->operands[i].name);
    return true;
}

bool method_submit(struct request *request, struct error *error)
{
    struct submission *submission = malloc(sizeof *submission);

    if (!submission)
        return error_no_memory(error);
    *submission = (struct submission){.request = request};
    request->state = submission;
    if (intake_read(&submission->draft, request, error) &&
        check_durable(&submission->draft, error) && intake_fill(request, on_filled, error))
        return true;
    free_submission(submission);
    return false;
}
