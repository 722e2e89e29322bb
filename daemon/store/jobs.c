#include "daemon/store/jobs.h"

#include "daemon/store/arrays.h"
#include "daemon/store/blobs.h"

#include <inttypes.h>
#include <xxhash.h>

struct submission {
    struct store_request request;
    store_submitted *submitted;
    struct store_job job;
    struct part *inputs[LIMIT_OPERANDS];
    uint64_t first_id; /* of an earlier job with the same key, or 0 */
};

struct finish {
    struct store_request request;
    struct store_outcome outcome;
    struct part *outputs[LIMIT_OPERANDS];
    struct part *arrays[LIMIT_OPERANDS];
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

static bool insert_input(struct submission *submission, struct database *database, int operand,
                         struct error *error)
{
    const struct store_input *input = &submission->job.inputs[operand];
    struct argument job = SQL_INTEGER(submission->job.id);
    struct store_content content;

    if (input->source_job)
        return database_run(database,
                            QUERY("INSERT INTO inputs VALUES (?1, ?2,"
                                  " (SELECT blob FROM outputs WHERE job = ?3 AND operand = ?4),"
                                  " (SELECT size FROM outputs WHERE job = ?3 AND operand = ?4),"
                                  " ?3, ?4)",
                                  job, SQL_INTEGER(operand), SQL_INTEGER(input->source_job),
                                  SQL_INTEGER(input->source_operand)),
                            error);
    if (!submission->inputs[operand])
        return true;
    return blobs_record(database, submission->inputs[operand], &content, error) &&
           database_run(database,
                        QUERY("INSERT INTO inputs VALUES (?, ?, ?, ?, NULL, NULL)", job,
                              SQL_INTEGER(operand), SQL_INTEGER(content.blob),
                              SQL_INTEGER(content.size)),
                        error);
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
    for (int operand = 0; operand < LIMIT_OPERANDS; operand++)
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

bool store_job_submit(struct store *store, struct store_job *job, store_submitted *submitted,
                      void *context, struct error *error)
{
    struct submission *submission =
        store_request_new(store, sizeof *submission, run_submission, NULL, context, error);

    if (!submission)
        return false;

    struct store_request *request = &submission->request;

    request->reply = reply_submission;
    request->owner = job->owner;
    request->ordering = AMONG_SUBMISSIONS;
    request->job = job->id;
    submission->submitted = submitted;
    submission->job = *job;
    submission->job.key = store_request_copy_text(request, job->key);
    submission->job.label = store_request_copy_text(request, job->label);
    submission->job.document.data =
        store_request_copy(request, job->document.data, job->document.size);
    for (int i = 0; i < LIMIT_OPERANDS; i++)
        if (!job->inputs[i].source_job)
            submission->inputs[i] = blobs_attach(request, &job->inputs[i].content, WITHIN_CAP);
    return store_request_send(request, error);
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

/* Also hands the output to the jobs that are waiting for it. */
static bool insert_output(struct finish *finish, struct database *database, int operand,
                          struct error *error)
{
    struct argument job = SQL_INTEGER(finish->outcome.id);
    struct store_content content;

    return blobs_record(database, finish->outputs[operand], &content, error) &&
           database_run(database,
                        QUERY("INSERT INTO outputs VALUES (?, ?, ?, ?, ?)", job,
                              SQL_INTEGER(operand), SQL_INTEGER(content.blob),
                              SQL_INTEGER(content.size),
                              SQL_ID(finish->outcome.outputs[operand].array)),
                        error) &&
           database_run(database,
                        QUERY("UPDATE inputs SET blob = ?, size = ?"
                              " WHERE source_job = ? AND source_operand = ?",
                              SQL_INTEGER(content.blob), SQL_INTEGER(content.size), job,
                              SQL_INTEGER(operand)),
                        error);
}

static bool delete_inputs(struct store_request *request, struct database *database, uint64_t id,
                          struct error *error)
{
    return blobs_release(request, database,
                         QUERY("DELETE FROM inputs WHERE job = ? RETURNING blob", SQL_INTEGER(id)),
                         error);
}

/* The old blobs are collected last, since one array may take over another's. */
static bool replace_arrays(struct finish *finish, struct database *database, struct error *error)
{
    const struct store_array *arrays = finish->outcome.arrays;
    uint64_t old_blobs[LIMIT_OPERANDS] = {0};

    for (int i = 0; i < LIMIT_OPERANDS; i++)
        if (arrays[i].id &&
            !stored_arrays_replace(database, &arrays[i], finish->arrays[i], &old_blobs[i], error))
            return false;
    for (int i = 0; i < LIMIT_OPERANDS; i++)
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
    for (int i = 0; i < LIMIT_OPERANDS; i++)
        if (finish->outputs[i] && !insert_output(finish, database, i, error))
            return false;
    return replace_arrays(finish, database, error) &&
           (outcome->state != STORE_DONE || delete_inputs(request, database, outcome->id, error));
}

/* An array that is also an output is written once. */
static struct part *attach_array(struct finish *finish, const struct store_outcome *outcome,
                                 struct store_content *content)
{
    for (int i = 0; i < LIMIT_OPERANDS; i++) {
        const struct store_content *output = &outcome->outputs[i].content;

        if (content->data && content->data == output->data && content->size == output->size) {
            content->blob = output->blob;
            return finish->outputs[i];
        }
    }
    return blobs_attach(&finish->request, content, BEYOND_CAP);
}

bool store_job_finish(struct store *store, struct store_outcome *outcome, store_done *done,
                      void *context, struct error *error)
{
    struct finish *finish =
        store_request_new(store, sizeof *finish, run_finish, done, context, error);

    if (!finish)
        return false;

    struct store_request *request = &finish->request;

    request->owner = outcome->owner;
    request->ordering = AMONG_FINISHES;
    request->job = outcome->id;
    finish->outcome = *outcome;
    finish->outcome.result.data =
        store_request_copy(request, outcome->result.data, outcome->result.size);
    finish->outcome.error = store_request_copy(request, outcome->error, sizeof *outcome->error);
    for (int i = 0; i < LIMIT_OPERANDS; i++)
        finish->outputs[i] = blobs_attach(request, &outcome->outputs[i].content, BEYOND_CAP);
    for (int i = 0; i < LIMIT_OPERANDS; i++) {
        if (!outcome->arrays[i].id)
            continue;
        request->ordering = AMONG_ALL;
        finish->arrays[i] = attach_array(finish, outcome, &outcome->arrays[i].content);
    }
    return store_request_send(request, error);
}

bool stored_jobs_delete(struct store_request *request, struct database *database, uint64_t id,
                        struct error *error)
{
    return delete_inputs(request, database, id, error) &&
           blobs_release(request, database,
                         QUERY("DELETE FROM outputs WHERE job = ? RETURNING blob", SQL_INTEGER(id)),
                         error) &&
           database_run(database, QUERY("DELETE FROM jobs WHERE id = ?", SQL_INTEGER(id)), error);
}
