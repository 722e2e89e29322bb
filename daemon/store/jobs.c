#include "daemon/store/jobs.h"

#include "daemon/store/arrays.h"
#include "daemon/store/blobs.h"

#include <assert.h>
#include <inttypes.h>
#include <xxhash.h>

struct submission {
    struct store_request request;
    store_submitted *submitted;
    struct store_job job;
    uint64_t first_id; /* of an earlier job with the same key, or 0 */
    struct part inputs[];
};

struct finish {
    struct store_request request;
    struct store_outcome outcome;
    struct part parts[]; /* the outputs, and then the arrays */
};

struct requeue {
    struct store_request request;
    uint64_t id, turn;
};

static bool check_key(struct submission *submission, struct database *database, struct error *error)
{
    const struct store_job *job = &submission->job;
    struct rows rows =
        rows_begin(database,
                   QUERY("SELECT id, digest = ? FROM jobs WHERE owner = ? AND key = ?",
                         SQL_BYTES(job->digest, sizeof job->digest), SQL_INTEGER(job->owner),
                         SQL_TEXT(job->key)),
                   error);
    bool found = rows_next(&rows);
    bool conflicts = found && !rows_integer(&rows, 1);

    submission->first_id = found ? rows_integer(&rows, 0) : 0;
    if (!rows_end(&rows))
        return false;
    if (conflicts)
        return error_set(error, ERROR_KEY_CONFLICT,
                         "the key \"%s\" belongs to job %" PRIu64 ", which is a different job",
                         job->key, submission->first_id);
    return true;
}

static bool insert_job(struct database *database, const struct store_job *job, struct error *error)
{
    struct store_bytes document = job->document;

    return database_run(
        database,
        QUERY("INSERT INTO jobs (id, owner, key, digest, label, state, submitted, document_version,"
              " document_checksum, document) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
              SQL_INTEGER(job->id), SQL_INTEGER(job->owner), SQL_TEXT(job->key),
              SQL_BYTES(job->key ? job->digest : NULL, sizeof job->digest), SQL_TEXT(job->label),
              SQL_INTEGER(STORE_QUEUED), SQL_REAL(job->submitted),
              SQL_INTEGER(job->document_version),
              SQL_INTEGER(XXH3_64bits(document.data, document.size)),
              SQL_BYTES(document.data, document.size)),
        error);
}

static bool insert_input(struct submission *submission, struct database *database, size_t operand,
                         struct error *error)
{
    struct store_content content;

    return blobs_record(database, &submission->inputs[operand], &content, error) &&
           (!content.blob ||
            database_run(database,
                         QUERY("INSERT INTO inputs VALUES (?, ?, ?, ?)",
                               SQL_INTEGER(submission->job.id), SQL_INTEGER(operand),
                               SQL_INTEGER(content.blob), SQL_INTEGER(content.size)),
                         error));
}

static bool run_submission(struct store_request *request, struct database *database,
                           struct error *error)
{
    struct submission *submission = (struct submission *)request;

    /* The key comes first: a repeat is answered even when the store is full. */
    if (submission->job.key && !check_key(submission, database, error))
        return false;
    if (submission->first_id)
        return true;
    if (!blobs_admit(request, database, WITHIN_CAP, error) ||
        !insert_job(database, &submission->job, error))
        return false;
    for (size_t operand = 0; operand < request->part_count; operand++)
        if (!insert_input(submission, database, operand, error))
            return false;
    return true;
}

static void reply_submission(struct store_request *request, const struct error *error)
{
    const struct submission *submission = (struct submission *)request;

    submission->submitted(request->context,
                          submission->first_id && !error ? submission->first_id : request->job,
                          error);
}

static struct submission *new_submission(struct store *store, const struct store_job *job,
                                         store_request_run *run, store_submitted *submitted,
                                         void *context, struct error *error)
{
    struct submission *submission =
        store_request_new(store, sizeof *submission + job->input_count * sizeof *submission->inputs,
                          run, NULL, context, error);

    if (!submission)
        return NULL;
    submission->request.reply = reply_submission;
    submission->request.owner = job->owner;
    submission->request.ordering = AMONG_SUBMISSIONS;
    submission->submitted = submitted;
    submission->job = *job;
    submission->job.key = store_request_copy_text(&submission->request, job->key);
    return submission;
}

bool store_job_submit(struct store *store, struct store_job *job, store_submitted *submitted,
                      void *context, struct error *error)
{
    struct submission *submission =
        new_submission(store, job, run_submission, submitted, context, error);

    if (!submission)
        return false;

    struct store_request *request = &submission->request;

    request->job = job->id;
    request->parts = submission->inputs;
    request->part_count = job->input_count;
    submission->job.label = store_request_copy_text(request, job->label);
    submission->job.document.data =
        store_request_copy(request, job->document.data, job->document.size);
    for (size_t i = 0; i < job->input_count; i++)
        blobs_attach(request, &submission->inputs[i], &job->inputs[i], WITHIN_CAP);
    return store_request_send(request, error);
}

static bool run_key_search(struct store_request *request, struct database *database,
                           struct error *error)
{
    return check_key((struct submission *)request, database, error);
}

bool store_job_find_key(struct store *store, const struct store_job *job,
                        store_submitted *submitted, void *context, struct error *error)
{
    struct submission *submission =
        new_submission(store, job, run_key_search, submitted, context, error);

    return submission && store_request_send(&submission->request, error);
}

static bool run_requeue(struct store_request *request, struct database *database,
                        struct error *error)
{
    const struct requeue *requeue = (struct requeue *)request;

    if (!database_run(database,
                      QUERY("UPDATE jobs SET state = ?, started = NULL, finished = NULL,"
                            " error_code = NULL, error_message = NULL, result_checksum = NULL,"
                            " result = NULL WHERE id = ? AND owner = ? AND state IN (?, ?)",
                            SQL_INTEGER(STORE_QUEUED), SQL_INTEGER(requeue->id),
                            SQL_INTEGER(request->owner), SQL_INTEGER(STORE_FAILED),
                            SQL_INTEGER(STORE_CANCELLED)),
                      error))
        return false;
    if (sqlite3_changes(database->connection) == 0)
        return error_set(error, ERROR_NOT_FOUND,
                         "there is no job %" PRIu64 " that failed or was cancelled", requeue->id);
    return database_run(database,
                        QUERY("REPLACE INTO retries VALUES (?, ?)", SQL_INTEGER(requeue->id),
                              SQL_INTEGER(requeue->turn)),
                        error);
}

bool store_job_requeue(struct store *store, uid_t owner, uint64_t id, uint64_t turn,
                       store_done *done, void *context, struct error *error)
{
    struct requeue *requeue =
        store_request_new(store, sizeof *requeue, run_requeue, done, context, error);

    if (!requeue)
        return false;
    requeue->request.owner = owner;
    requeue->request.ordering = AMONG_ALL;
    requeue->id = id;
    requeue->turn = turn;
    return store_request_send(&requeue->request, error);
}

static bool mark_finished(struct database *database, const struct store_outcome *outcome,
                          struct error *error)
{
    const struct error *cause = outcome->error;
    struct store_bytes result = outcome->result;

    if (!database_run(
            database,
            QUERY("UPDATE jobs SET state = ?, started = ?, finished = ?, error_code = ?,"
                  " error_message = ?, result_checksum = ?, result = ? WHERE id = ? AND state = ?",
                  SQL_INTEGER(outcome->state), SQL_REAL(outcome->started),
                  SQL_REAL(outcome->finished),
                  SQL_TEXT(cause ? error_code_name(cause->code) : NULL),
                  SQL_TEXT(cause ? cause->message : NULL),
                  SQL_INTEGER(XXH3_64bits(result.data, result.size)),
                  SQL_BYTES(result.data, result.size), SQL_INTEGER(outcome->id),
                  SQL_INTEGER(STORE_QUEUED)),
            error))
        return false;
    if (sqlite3_changes(database->connection) == 0)
        return error_set(error, ERROR_NOT_FOUND, "job %" PRIu64 " is not queued", outcome->id);
    return true;
}

static bool insert_output(struct finish *finish, struct database *database, size_t operand,
                          struct error *error)
{
    struct store_content content;

    return blobs_record(database, &finish->parts[operand], &content, error) &&
           (!content.blob ||
            database_run(database,
                         QUERY("INSERT INTO outputs VALUES (?, ?, ?, ?, ?)",
                               SQL_INTEGER(finish->outcome.id), SQL_INTEGER(operand),
                               SQL_INTEGER(content.blob), SQL_INTEGER(content.size),
                               SQL_ID(finish->outcome.outputs[operand].array)),
                         error));
}

static bool delete_inputs(struct store_request *request, struct database *database, uint64_t id,
                          struct error *error)
{
    return blobs_release(request, database,
                         QUERY("SELECT blob FROM inputs WHERE job = ?", SQL_INTEGER(id)),
                         QUERY("DELETE FROM inputs WHERE job = ?", SQL_INTEGER(id)), error);
}

/* The old blobs are collected last, since one array may take over another's. */
static bool replace_arrays(struct finish *finish, struct database *database, struct error *error)
{
    const struct store_outcome *outcome = &finish->outcome;
    struct part *parts = finish->parts + outcome->output_count;
    uint64_t old_blobs[LIMIT_PROCEDURE_OPERANDS];

    assert(outcome->array_count <= COUNT_OF(old_blobs));
    for (size_t i = 0; i < outcome->array_count; i++)
        if (!stored_arrays_replace(database, &outcome->arrays[i], &parts[i], &old_blobs[i], error))
            return false;
    for (size_t i = 0; i < outcome->array_count; i++)
        if (!blobs_collect(&finish->request, database, old_blobs[i], error))
            return false;
    return true;
}

static bool run_finish(struct store_request *request, struct database *database,
                       struct error *error)
{
    struct finish *finish = (struct finish *)request;
    const struct store_outcome *outcome = &finish->outcome;

    if (!blobs_admit(request, database, BEYOND_CAP, error) ||
        !mark_finished(database, outcome, error))
        return false;
    for (size_t i = 0; i < outcome->output_count; i++)
        if (!insert_output(finish, database, i, error))
            return false;
    return replace_arrays(finish, database, error) &&
           (outcome->state != STORE_DONE || delete_inputs(request, database, outcome->id, error));
}

bool store_job_finish(struct store *store, struct store_outcome *outcome, store_done *done,
                      void *context, struct error *error)
{
    size_t part_count = outcome->output_count + outcome->array_count;
    struct finish *finish =
        store_request_new(store, sizeof *finish + part_count * sizeof *finish->parts, run_finish,
                          done, context, error);

    if (!finish)
        return false;

    struct store_request *request = &finish->request;
    struct store_outcome *copy = &finish->outcome;
    struct part *part = finish->parts;

    request->owner = outcome->owner;
    request->ordering = outcome->array_count > 0 ? AMONG_ALL : AMONG_FINISHES;
    request->job = outcome->id;
    request->parts = finish->parts;
    request->part_count = part_count;
    *copy = *outcome;
    copy->result.data = store_request_copy(request, outcome->result.data, outcome->result.size);
    copy->error = store_request_copy(request, outcome->error, sizeof *outcome->error);
    copy->outputs = store_request_copy(request, outcome->outputs,
                                       outcome->output_count * sizeof *outcome->outputs);
    copy->arrays = store_request_copy(request, outcome->arrays,
                                      outcome->array_count * sizeof *outcome->arrays);
    for (size_t i = 0; i < outcome->output_count; i++)
        blobs_attach(request, part++, &outcome->outputs[i].content, BEYOND_CAP);
    for (size_t i = 0; i < outcome->array_count; i++)
        blobs_attach(request, part++, &outcome->arrays[i].content, BEYOND_CAP);
    return store_request_send(request, error);
}

bool stored_jobs_delete(struct store_request *request, struct database *database, uint64_t id,
                        struct error *error)
{
    return delete_inputs(request, database, id, error) &&
           blobs_release(request, database,
                         QUERY("SELECT blob FROM outputs WHERE job = ?", SQL_INTEGER(id)),
                         QUERY("DELETE FROM outputs WHERE job = ?", SQL_INTEGER(id)), error) &&
           database_run(database, QUERY("DELETE FROM retries WHERE job = ?", SQL_INTEGER(id)),
                        error) &&
           database_run(database, QUERY("DELETE FROM jobs WHERE id = ?", SQL_INTEGER(id)), error);
}
