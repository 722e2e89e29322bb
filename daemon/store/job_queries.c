/* Reading jobs: one by one, as lists, by label, and the queue at the start. */
#include "daemon/store/jobs.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define SELECT_JOBS                                                                          \
    "SELECT id, owner, key, digest, label, state, submitted, started, finished, error_code," \
    " error_message, document_version, document_checksum, result_checksum, document, result" \
    " FROM jobs "

enum column {
    COLUMN_ID,
    COLUMN_OWNER,
    COLUMN_KEY,
    COLUMN_DIGEST,
    COLUMN_LABEL,
    COLUMN_STATE,
    COLUMN_SUBMITTED,
    COLUMN_STARTED,
    COLUMN_FINISHED,
    COLUMN_ERROR_CODE,
    COLUMN_ERROR_MESSAGE,
    COLUMN_DOCUMENT_VERSION,
    COLUMN_DOCUMENT_CHECKSUM,
    COLUMN_RESULT_CHECKSUM,
    COLUMN_DOCUMENT,
    COLUMN_RESULT,
};

struct lookup {
    struct store_request request;
    store_found *found;
    uint64_t id, array; /* one of them */
    struct store_job job;
};

struct listing {
    struct store_request request;
    store_listed *listed;
    struct store_filter filter;
    struct store_job *jobs;
    size_t count, capacity;
};

struct survey {
    struct store_request request;
    store_surveyed *surveyed;
    const char *label;
    struct store_group group;
};

static bool is_intact(struct store_bytes bytes, uint64_t checksum)
{
    return XXH3_64bits(bytes.data, bytes.size) == checksum;
}

/* The job points into the row, and its error, if it has one, at `cause`. */
static void read_job(const struct rows *row, struct store_job *job, struct error *cause)
{
    struct store_bytes digest = rows_bytes(row, COLUMN_DIGEST);
    const char *code = rows_text(row, COLUMN_ERROR_CODE);
    const char *message = rows_text(row, COLUMN_ERROR_MESSAGE);

    *job = (struct store_job){
        .id = rows_integer(row, COLUMN_ID),
        .owner = (uid_t)rows_integer(row, COLUMN_OWNER),
        .key = rows_text(row, COLUMN_KEY),
        .label = rows_text(row, COLUMN_LABEL),
        .submitted = rows_real(row, COLUMN_SUBMITTED),
        .document_version = (int)rows_integer(row, COLUMN_DOCUMENT_VERSION),
        .document = rows_bytes(row, COLUMN_DOCUMENT),
        .state = (enum store_state)MIN(rows_integer(row, COLUMN_STATE), STORE_CANCELLED),
        .started = rows_real(row, COLUMN_STARTED),
        .finished = rows_real(row, COLUMN_FINISHED),
        .result = rows_bytes(row, COLUMN_RESULT),
    };
    if (digest.size == sizeof job->digest)
        memcpy(job->digest, digest.data, digest.size);
    if (!is_intact(job->document, rows_integer(row, COLUMN_DOCUMENT_CHECKSUM)) ||
        (job->state != STORE_QUEUED &&
         !is_intact(job->result, rows_integer(row, COLUMN_RESULT_CHECKSUM)))) {
        error_format(cause, ERROR_DATA_LOST, "the record of job %" PRIu64 " in %s is damaged",
                     job->id, row->database->path);
        job->document = job->result = (struct store_bytes){0};
        job->error = cause;
    } else if (code && message) {
        error_format(cause, error_code_parse(code, strlen(code)), "%s", message);
        job->error = cause;
    }
}

static void copy_job(struct store_request *request, const struct rows *row, struct store_job *job)
{
    struct error cause;

    read_job(row, job, &cause);
    job->key = store_request_copy_text(request, job->key);
    job->label = store_request_copy_text(request, job->label);
    job->document.data = store_request_copy(request, job->document.data, job->document.size);
    job->result.data = store_request_copy(request, job->result.data, job->result.size);
    job->error = store_request_copy(request, job->error, sizeof cause);
}

/* A job's inputs and outputs are read into room for as many as any job has. */
struct operand_room {
    struct store_content inputs[LIMIT_PROCEDURE_OPERANDS];
    struct store_output outputs[LIMIT_PROCEDURE_OPERANDS];
};

static bool has_operand(struct rows *rows)
{
    return rows_next(rows) && rows_integer(rows, 0) < LIMIT_PROCEDURE_OPERANDS;
}

static struct store_content read_content(const struct rows *row)
{
    return (struct store_content){.blob = rows_integer(row, 1), .size = rows_integer(row, 2)};
}

static bool read_inputs(struct database *database, struct store_job *job, struct operand_room *room,
                        struct error *error)
{
    struct rows rows = rows_begin(
        database,
        QUERY("SELECT operand, blob, size FROM inputs WHERE job = ?", SQL_INTEGER(job->id)), error);

    job->inputs = room->inputs;
    while (has_operand(&rows)) {
        while (job->input_count <= rows_integer(&rows, 0))
            job->inputs[job->input_count++] = (struct store_content){0};
        job->inputs[rows_integer(&rows, 0)] = read_content(&rows);
    }
    return rows_end(&rows);
}

static bool read_outputs(struct database *database, struct store_job *job,
                         struct operand_room *room, struct error *error)
{
    struct rows rows = rows_begin(
        database,
        QUERY("SELECT operand, blob, size, array FROM outputs WHERE job = ?", SQL_INTEGER(job->id)),
        error);

    job->outputs = room->outputs;
    while (has_operand(&rows)) {
        while (job->output_count <= rows_integer(&rows, 0))
            job->outputs[job->output_count++] = (struct store_output){0};
        job->outputs[rows_integer(&rows, 0)] =
            (struct store_output){read_content(&rows), rows_integer(&rows, 3)};
    }
    return rows_end(&rows);
}

static bool replay_job(const struct rows *row, const struct store_replay *replay,
                       struct error *error)
{
    struct operand_room room;
    struct store_job job;
    struct error cause;

    read_job(row, &job, &cause);
    return read_inputs(row->database, &job, &room, error) &&
           replay->job(replay->context, &job, error);
}

static bool replay_by_id(struct database *database, uint64_t id, const struct store_replay *replay,
                         struct error *error)
{
    struct rows rows =
        rows_begin(database, QUERY(SELECT_JOBS "WHERE jobs.id = ?", SQL_INTEGER(id)), error);

    if (rows_next(&rows))
        rows.failed = !replay_job(&rows, replay, error);
    return rows_end(&rows);
}

/* Only ids are sorted, so that the documents are never all in memory. */
bool stored_jobs_replay(struct database *database, const struct store_replay *replay,
                        struct error *error)
{
    struct rows rows = rows_begin(database,
                                  QUERY("SELECT id FROM jobs LEFT JOIN retries ON job = id"
                                        " WHERE state = ? ORDER BY coalesce(turn, id)",
                                        SQL_INTEGER(STORE_QUEUED)),
                                  error);

    while (rows_next(&rows))
        rows.failed = !replay_by_id(database, rows_integer(&rows, 0), replay, error);
    return rows_end(&rows);
}

static bool copy_operands(struct store_request *request, struct database *database,
                          struct store_job *job, struct error *error)
{
    struct operand_room room;
    bool is_read =
        read_inputs(database, job, &room, error) && read_outputs(database, job, &room, error);

    job->inputs = store_request_copy(request, room.inputs, job->input_count * sizeof *job->inputs);
    job->outputs =
        store_request_copy(request, room.outputs, job->output_count * sizeof *job->outputs);
    return is_read;
}

static bool run_lookup(struct store_request *request, struct database *database,
                       struct error *error)
{
    struct lookup *lookup = (struct lookup *)request;
    uint64_t wanted = lookup->array ? lookup->array : lookup->id;
    const char *sql = lookup->array ? SELECT_JOBS "WHERE id = (SELECT job FROM outputs"
                                                  " WHERE array = ?)"
                                    : SELECT_JOBS "WHERE id = ?";
    struct rows rows = rows_begin(database, QUERY(sql, SQL_INTEGER(wanted)), error);

    if (!rows_next(&rows))
        return rows_end(&rows) && error_set(error, ERROR_NOT_FOUND, "there is no %s %" PRIu64,
                                            lookup->array ? "array" : "job", wanted);
    copy_job(request, &rows, &lookup->job);
    return rows_end(&rows) && copy_operands(request, database, &lookup->job, error);
}

static void reply_lookup(struct store_request *request, const struct error *error)
{
    const struct lookup *lookup = (struct lookup *)request;

    lookup->found(request->context, error ? NULL : &lookup->job, error);
}

static bool look_up(struct store *store, uint64_t id, uint64_t array, store_found *found,
                    void *context, struct error *error)
{
    struct lookup *lookup =
        store_request_new(store, sizeof *lookup, run_lookup, NULL, context, error);

    if (!lookup)
        return false;
    lookup->request.reply = reply_lookup;
    lookup->found = found;
    lookup->id = id;
    lookup->array = array;
    return store_request_send(&lookup->request, error);
}

bool store_job_get(struct store *store, uint64_t id, store_found *found, void *context,
                   struct error *error)
{
    return look_up(store, id, 0, found, context, error);
}

bool store_job_get_by_output(struct store *store, uint64_t array, store_found *found, void *context,
                             struct error *error)
{
    return look_up(store, 0, array, found, context, error);
}

/* A statement for each index, so that a short list is found without reading a long table. */
static const char *listing_sql(const struct store_filter *filter)
{
#define NEWEST " state IN (?3, ?4, ?5, ?6) AND id < ?7 ORDER BY id DESC LIMIT ?8"
    if (filter->label)
        return SELECT_JOBS "INDEXED BY jobs_by_label"
                           " WHERE label = ?1 AND owner = coalesce(?2, owner) AND" NEWEST;
    if (filter->owner != STORE_ANY_OWNER)
        return SELECT_JOBS "INDEXED BY jobs_by_owner WHERE owner = ?2 AND" NEWEST;
    return SELECT_JOBS "INDEXED BY jobs_by_state WHERE" NEWEST;
#undef NEWEST
}

static struct argument if_wanted(const struct store_filter *filter, enum store_state state)
{
    return !filter->states || (filter->states & (1U << state)) ? SQL_INTEGER(state) : SQL_NULL;
}

static bool grow(struct listing *listing, struct error *error)
{
    size_t capacity = MAX(2 * listing->capacity, 16);
    struct store_job *jobs = reallocarray(listing->jobs, capacity, sizeof *jobs);

    if (!jobs)
        return error_no_memory(error);
    listing->jobs = jobs;
    listing->capacity = capacity;
    return true;
}

static bool run_listing(struct store_request *request, struct database *database,
                        struct error *error)
{
    struct listing *listing = (struct listing *)request;
    const struct store_filter *filter = &listing->filter;
    struct rows rows =
        rows_begin(database,
                   QUERY(listing_sql(filter), SQL_TEXT(filter->label),
                         filter->owner == STORE_ANY_OWNER ? SQL_NULL : SQL_INTEGER(filter->owner),
                         if_wanted(filter, STORE_QUEUED), if_wanted(filter, STORE_DONE),
                         if_wanted(filter, STORE_FAILED), if_wanted(filter, STORE_CANCELLED),
                         SQL_INTEGER(filter->before ? MIN(filter->before, INT64_MAX) : INT64_MAX),
                         SQL_INTEGER(MIN(filter->limit, INT64_MAX))),
                   error);

    listing->count = 0;
    while (rows_next(&rows)) {
        if (listing->count < listing->capacity || grow(listing, error))
            copy_job(request, &rows, &listing->jobs[listing->count++]);
        else
            rows.failed = true;
    }
    return rows_end(&rows);
}

static void reply_listing(struct store_request *request, const struct error *error)
{
    struct listing *listing = (struct listing *)request;

    listing->listed(request->context, listing->jobs, error ? 0 : listing->count, error);
    free(listing->jobs);
}

bool store_job_list(struct store *store, const struct store_filter *filter, store_listed *listed,
                    void *context, struct error *error)
{
    struct listing *listing =
        store_request_new(store, sizeof *listing, run_listing, NULL, context, error);

    if (!listing)
        return false;
    listing->request.reply = reply_listing;
    listing->listed = listed;
    listing->filter = *filter;
    listing->filter.label = store_request_copy_text(&listing->request, filter->label);
    return store_request_send(&listing->request, error);
}

static bool run_survey(struct store_request *request, struct database *database,
                       struct error *error)
{
#define LABELLED " FROM jobs INDEXED BY jobs_by_label WHERE label = ? AND owner = ?"
    struct survey *survey = (struct survey *)request;
    struct store_group *group = &survey->group;
    struct argument label = SQL_TEXT(survey->label), owner = SQL_INTEGER(request->owner);
    uint64_t total, unfinished = 0;

    *group = (struct store_group){0};
    if (!database_integer(database, QUERY("SELECT count(*)" LABELLED, label, owner), &total, error))
        return false;
    if (!(group->unfinished = store_request_allocate(request, total * sizeof(uint64_t))))
        return error_no_memory(error);

    struct rows rows = rows_begin(
        database, QUERY("SELECT id, state" LABELLED " ORDER BY id", label, owner), error);
    while (total-- > 0 && rows_next(&rows)) {
        enum store_state state = MIN(rows_integer(&rows, 1), STORE_CANCELLED);

        group->counts[state]++;
        if (state == STORE_FAILED || state == STORE_CANCELLED)
            group->unfinished[unfinished++] = rows_integer(&rows, 0);
    }
    return rows_end(&rows);
#undef LABELLED
}

static void reply_survey(struct store_request *request, const struct error *error)
{
    const struct survey *survey = (struct survey *)request;

    survey->surveyed(request->context, error ? NULL : &survey->group, error);
}

bool store_job_survey(struct store *store, uid_t owner, const char *label, store_surveyed *surveyed,
                      void *context, struct error *error)
{
    struct survey *survey =
        store_request_new(store, sizeof *survey, run_survey, NULL, context, error);

    if (!survey)
        return false;
    survey->request.reply = reply_survey;
    survey->request.owner = owner;
    survey->surveyed = surveyed;
    survey->label = store_request_copy_text(&survey->request, label);
    return store_request_send(&survey->request, error);
}
