#include "daemon/durable/durable.h"

#include "daemon/durable/persistent.h"
#include "daemon/durable/record.h"
#include "daemon/log.h"
#include "daemon/result.h"
#include "daemon/server.h"
#include "daemon/user.h"

#include <inttypes.h>

/* An outcome on its way to the disk. */
struct commit {
    struct durable *durable;
    struct error failure; /* ERROR_NONE if the job is done */
    struct before {
        uint64_t blob;
        struct view settled;
    } before[]; /* by operand, for the persistent arrays that it changes */
};

struct array *durable_written_array(const struct job_operand *operand)
{
    struct array *array = operand->array;

    return array && operand_is_written(operand) && array->kind == ARRAY_PERSISTENT ? array : NULL;
}

void durable_free(struct durable *durable)
{
    if (!durable)
        return;
    list_remove(&durable->link);
    after_free(&durable->after);
    free(durable);
}

/* Concluding */

static void conclude(struct durable *durable, const struct error *failure)
{
    struct job *job = durable->job;
    bool is_retracted = durable->is_retracted;
    bool may_have_written = !job_failure(job) || job_facts(job)->has_written;

    operands_for_each (operand, &job->operands) {
        struct array *written = durable_written_array(operand);

        /* Its next user gets it back from the store. */
        if (written && written->writer == job && failure && may_have_written)
            written->needs_load = true;
        persistent_let_go(operand->array);
    }
    loader_leave(&job->user->loader, durable);
    durable_free(durable);
    job->durable = NULL;
    job_conclude(job, failure);
    if (is_retracted)
        job_retract(job);
}

/* The store still has the job as queued, so nothing may be built on what it is yet to write. */
static void conclude_unstored(struct durable *durable, const struct error *cause)
{
    struct job *job = durable->job;
    struct error failure = *cause;

    error_format_context(&failure, "job %" PRIu64 " will run again after a restart", job->id);
    log_line("%s", failure.message);
    operands_for_each (operand, &job->operands)
        if (durable_written_array(operand))
            operand->array->is_frozen = true;
    conclude(durable, &failure);
}

/* Committing */

static bool describe_outputs(struct job *job, struct store_outcome *outcome, struct error *error)
{
    for (int i = 0; i < job->operands.count; i++) {
        const struct job_operand *operand = &job->operands.all[i];
        struct array *array = operand->array;

        if (!array || !(operand->output || durable_written_array(operand)))
            continue;
        if (!backing_map(array->backing, error))
            return false;

        const char *bytes = backing_bytes(array->backing);
        if (operand->origin == ORIGIN_VALUE)
            continue; /* it is stored as part of the result */
        if (array->kind == ARRAY_PERSISTENT) {
            outcome->arrays[i] =
                persistent_describe(array, operand->reshapes ? &operand->view : &array->settled);
            outcome->arrays[i].content = (struct store_content){0, bytes, array->backing->size};
            continue;
        }
        if (!store_take_id(job->user->server->store, STORE_ARRAY_IDS, &array->id, error))
            return false;
        outcome->outputs[i] =
            (struct store_output){{0, bytes, view_bytes(&operand->view)}, array->id};
    }
    return true;
}

/* The store takes changes to an array in order, so from here on they start from this one. */
static void advance_arrays(struct commit *commit, const struct store_outcome *outcome)
{
    const struct job *job = commit->durable->job;

    for (int i = 0; i < job->operands.count; i++) {
        const struct job_operand *operand = &job->operands.all[i];
        struct array *array = operand->array;

        if (!outcome->arrays[i].id)
            continue;
        commit->before[i].blob = array->blob;
        commit->before[i].settled = array->settled;
        array->blob = outcome->arrays[i].content.blob;
        if (operand->reshapes)
            array->settled = operand->view;
    }
}

static void revert_arrays(const struct commit *commit)
{
    const struct job *job = commit->durable->job;

    for (int i = job->operands.count - 1; i >= 0; i--) {
        if (commit->before[i].blob) {
            job->operands.all[i].array->blob = commit->before[i].blob;
            job->operands.all[i].array->settled = commit->before[i].settled;
        }
    }
}

static store_done on_committed;

static bool send_outcome(struct commit *commit, struct error *error)
{
    struct job *job = commit->durable->job;
    const struct job_facts *facts = job_facts(job);
    bool is_done = commit->failure.code == ERROR_NONE;
    struct store_outcome outcome = {
        .id = job->id,
        .owner = job->user->uid,
        .state = STORE_DONE,
        .started = facts->started > 0 ? server_wall_time(facts->started) : 0,
        .finished = server_wall_time(facts->finished),
    };
    struct parcel result;

    if (!is_done) {
        outcome.state = commit->failure.code == ERROR_CANCELLED ? STORE_CANCELLED : STORE_FAILED;
        outcome.error = &commit->failure;
    } else if (!describe_outputs(job, &outcome, error)) {
        return false;
    }
    parcel_init(&result);
    result_pack_stored(job, is_done, &result.packer);

    bool is_sent =
        parcel_bytes(&result, &outcome.result, error) &&
        store_job_finish(job->user->server->store, &outcome, on_committed, commit, error);
    if (is_sent)
        advance_arrays(commit, &outcome);
    parcel_free(&result);
    return is_sent;
}

static void try_commit(struct commit *commit)
{
    struct error error;

    if (!send_outcome(commit, &error))
        on_committed(commit, &error);
}

/* If the outputs cannot be stored, the much smaller news of that failure may still be. */
static void on_committed(void *context, const struct error *error)
{
    struct commit *commit = context;
    bool is_done = commit->failure.code == ERROR_NONE;

    if (error && is_done) {
        revert_arrays(commit);
        commit->failure = *error;
        error_format_context(&commit->failure, "storing the job's outputs");
        try_commit(commit);
        return;
    }
    if (error)
        conclude_unstored(commit->durable, error);
    else
        conclude(commit->durable, is_done ? NULL : &commit->failure);
    free(commit);
}

static void end(struct durable *durable)
{
    const struct error *failure = job_failure(durable->job);
    struct error stopping;

    durable->stage = DURABLE_ENDING;
    durable->obstacle = "its outcome is being stored";
    list_remove(&durable->link);
    if (durable->is_retracted) {
        conclude(durable, failure);
        return;
    }
    if (failure && failure->code != ERROR_CANCELLED && failure->code != ERROR_TIMEOUT &&
        !server_is_open(durable->job->user->server, &stopping)) {
        error_format_context(&stopping, "job %" PRIu64 " stays queued", durable->job->id);
        conclude(durable, &stopping);
        return;
    }

    struct commit *commit =
        calloc(1, sizeof *commit + durable->job->operands.count * sizeof *commit->before);
    if (!commit) {
        conclude_unstored(durable, &(struct error){ERROR_OUT_OF_MEMORY, "out of memory"});
        return;
    }
    commit->durable = durable;
    if (failure)
        commit->failure = *failure;
    try_commit(commit);
}

/* Events */

void durable_on_finished(struct job *job)
{
    struct durable *durable = job->durable;

    durable->has_finished = true;
    if (durable->stage != DURABLE_SAVING && durable->stage != DURABLE_LOADING)
        end(durable);
}

void durable_on_due(struct job *job)
{
    struct durable *durable = job->durable;

    durable->is_due = true;
    if (durable->stage == DURABLE_QUEUED)
        loader_enqueue(&job->user->loader, durable);
}

void durable_on_loaded(struct durable *durable)
{
    struct server *server = durable->job->user->server;

    durable->stage = DURABLE_LOADED;
    durable->obstacle = NULL;
    server_now(server);
    if (durable->has_finished)
        end(durable);
    else if (!durable->has_failed_to_load)
        scheduler_job_loaded(server->scheduler, durable->job->ticket.sched);
}

void durable_on_saved(struct durable *durable, bool is_stored)
{
    struct job *job = durable->job;

    durable->stage = DURABLE_QUEUED;
    durable->obstacle = NULL;
    durable->is_retracted = !is_stored;
    if (durable->has_finished)
        end(durable);
    else if (!is_stored)
        job_stop(job, &(struct error){ERROR_CANCELLED, "the job was not stored"});
    else if (durable->is_due)
        loader_enqueue(&job->user->loader, durable);
}

/* Opening */

static bool check_memory(const struct draft *draft, const struct user *user, struct error *error)
{
    uint64_t bytes = 0;

    operands_for_each (operand, &draft->operands)
        if (operand->array && operands_first_use(&draft->operands, operand) == operand)
            bytes += operand->array->backing->size;
    return memory_could_admit(user, bytes, error);
}

struct durable *durable_open(struct draft *draft, struct user *user, uint64_t id,
                             struct error *error)
{
    if (!check_memory(draft, user, error))
        return NULL;

    struct durable *durable = malloc(sizeof *durable);
    if (!durable) {
        (void)error_no_memory(error);
        return NULL;
    }

    struct job *job = job_open(draft, user, id, NULL, error);
    if (!job) {
        free(durable);
        return NULL;
    }
    *durable = (struct durable){.job = job,
                                .after = draft->after,
                                .devices = draft->document.devices,
                                .obstacle = "it is being stored"};
    durable->after.allows_expired = true;
    draft->after = (struct after){0};
    list_init(&durable->link);
    operands_for_each (operand, &job->operands)
        persistent_hold(operand->array);
    return job->durable = durable;
}

static bool reopen(struct user *user, const struct store_job *stored, struct error *error)
{
    struct durable *durable = NULL;
    struct draft draft = {0};
    struct record record;

    if (stored->error) {
        *error = *stored->error;
        return false;
    }
    if (record_open(&record, stored, error) &&
        record_read_draft(&record, stored, user, &draft, error))
        durable = durable_open(&draft, user, stored->id, error);
    draft_free(&draft);
    record_close(&record);
    if (!durable)
        return false;
    durable->job->submitted = stored->submitted;
    durable_on_saved(durable, true);
    return true;
}

bool durable_replay(void *context, const struct store_job *stored, struct error *error)
{
    struct server *server = context;
    struct user *user = user_get(server, stored->owner, error);
    struct error cause;

    if (!user)
        return false;
    if (reopen(user, stored, &cause))
        return true;

    struct store_outcome outcome = {.id = stored->id,
                                    .owner = stored->owner,
                                    .state = STORE_FAILED,
                                    .finished = server_wall_time(server_now(server)),
                                    .error = &cause};
    log_line("job %" PRIu64 " can no longer run: %s", stored->id, cause.message);
    server->jobs.counts[JOB_FAILED]++;
    return store_job_finish(server->store, &outcome, NULL, NULL, error);
}
