#include "daemon/durable/durable.h"

#include "daemon/durable/dormant.h"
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
    size_t change_count;
    struct before {
        struct array *array;
        uint64_t blob;
        struct view settled;
    } before[]; /* of the persistent arrays that it changes */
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
    dormant_forget(durable);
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
        persistent_let_go(operand->array, operand->access);
    }
    loader_leave(&job->user->loader, durable);
    durable_free(durable);
    job->durable = NULL;
    job_conclude(job, failure);
    if (is_retracted)
        job_retract(job);
}

/* The store still has the job as queued. It keeps its arrays and its place, and tries again. */
static void postpone(struct durable *durable, const struct error *cause)
{
    struct job *job = durable->job;
    struct loader *loader = &job->user->loader;
    struct error failure = *cause;

    if (job->user->server->phase >= SERVER_STOPPING) {
        error_format_context(&failure, "job %" PRIu64 " will run again after a restart", job->id);
        log_line("%s", failure.message);
        conclude(durable, &failure);
        return;
    }
    error_format_context(&failure, "its outcome cannot be stored yet");
    if (strcmp(failure.message, loader->store_failure.message) != 0)
        log_line("job %" PRIu64 ": %s", job->id, failure.message);
    loader->store_failure = failure;
    durable->obstacle = loader->store_failure.message;
    list_append(&loader->unstored, &durable->link);
    dispatcher_sweep_soon(&job->user->server->dispatcher);

    error_format_context(&failure, "job %" PRIu64, job->id);
    list_for_each (request, &job->watchers, struct request, wait_link)
        request_fail(request, &failure);
}

/* Committing */

/* An array is stored whole, once, and with the shape that its last operand gives it. */
static bool changes_array(const struct job *job, const struct job_operand *operand)
{
    operands_for_each (other, &job->operands)
        if (other > operand && other->array == operand->array && operand_is_written(other))
            return false;
    return durable_written_array(operand);
}

static size_t count_changes(const struct job *job)
{
    size_t count = 0;

    operands_for_each (operand, &job->operands)
        count += changes_array(job, operand);
    return count;
}

static bool describe_change(const struct job_operand *operand, struct store_array *change,
                            struct error *error)
{
    struct array *array = operand->array;

    if (!backing_map(array->backing, error))
        return false;
    *change = persistent_describe(array, operand->reshapes ? &operand->view : &array->settled);
    change->content =
        (struct store_content){0, backing_bytes(array->backing), array->backing->size};
    return true;
}

/* A value is stored as part of the result. */
static bool describe_output(const struct job_operand *operand, struct store_output *output,
                            struct error *error)
{
    struct array *array = operand->array;

    *output = (struct store_output){0};
    if (!array || !operand->output || operand->origin != ORIGIN_PRIVATE)
        return true;
    output->content =
        (struct store_content){0, backing_bytes(array->backing), view_bytes(&operand->view)};
    if (!store_take_id(array->user->server->store, STORE_ARRAY_IDS, &array->id, error))
        return false;
    output->array = array->id;
    return true;
}

/* `outcome` has room for the outputs. The caller frees its arrays. */
static bool describe_outputs(const struct job *job, struct store_outcome *outcome,
                             struct error *error)
{
    size_t change_count = count_changes(job);

    if (change_count > 0 && !(outcome->arrays = calloc(change_count, sizeof *outcome->arrays)))
        return error_no_memory(error);
    operands_for_each (operand, &job->operands)
        if (!describe_output(operand, &outcome->outputs[outcome->output_count++], error) ||
            (changes_array(job, operand) &&
             !describe_change(operand, &outcome->arrays[outcome->array_count++], error)))
            return false;
    return true;
}

/* The store takes changes to an array in order, so from here on they start from this one. */
static void advance_arrays(struct commit *commit, const struct store_outcome *outcome)
{
    const struct job *job = commit->durable->job;

    operands_for_each (operand, &job->operands) {
        struct array *array = operand->array;

        if (commit->change_count == outcome->array_count || !changes_array(job, operand))
            continue;
        commit->before[commit->change_count] = (struct before){array, array->blob, array->settled};
        array->blob = outcome->arrays[commit->change_count++].content.blob;
        if (operand->reshapes)
            array->settled = operand->view;
    }
}

static void revert_arrays(struct commit *commit)
{
    while (commit->change_count > 0) {
        const struct before *before = &commit->before[--commit->change_count];

        before->array->blob = before->blob;
        before->array->settled = before->settled;
    }
}

static store_done on_committed;

static bool send_outcome(struct commit *commit, struct error *error)
{
    struct job *job = commit->durable->job;
    const struct job_facts *facts = job_facts(job);
    bool is_done = commit->failure.code == ERROR_NONE;
    struct store_output outputs[LIMIT_PROCEDURE_OPERANDS];
    struct store_outcome outcome = {
        .id = job->id,
        .owner = job->user->uid,
        .state = STORE_DONE,
        .started = facts->started > 0 ? server_wall_time(facts->started) : 0,
        .finished = server_wall_time(facts->finished),
        .outputs = outputs,
    };
    struct parcel result;

    if (!is_done) {
        outcome.state = commit->failure.code == ERROR_CANCELLED ? STORE_CANCELLED : STORE_FAILED;
        outcome.error = &commit->failure;
    } else if (!describe_outputs(job, &outcome, error)) {
        free(outcome.arrays);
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
    free(outcome.arrays);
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
        postpone(commit->durable, error);
    else
        conclude(commit->durable, is_done ? NULL : &commit->failure);
    free(commit);
}

static void end(struct durable *durable)
{
    const struct error *failure = job_failure(durable->job);
    bool is_again = durable->stage == DURABLE_ENDING;
    struct error stopping;

    durable->stage = DURABLE_ENDING;
    if (!is_again)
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
        calloc(1, sizeof *commit + count_changes(durable->job) * sizeof *commit->before);
    if (!commit) {
        postpone(durable, &(struct error){ERROR_OUT_OF_MEMORY, "out of memory"});
        return;
    }
    commit->durable = durable;
    if (failure)
        commit->failure = *failure;
    try_commit(commit);
}

bool durables_sweep(struct server *server)
{
    bool has_any = false;

    list_for_each (user, &server->users, struct user, link) {
        const struct list *last = user->loader.unstored.prev;

        /* One that fails at once goes back on the list, behind the last. */
        list_for_each (durable, &user->loader.unstored, struct durable, link) {
            bool is_last = &durable->link == last;

            has_any = true;
            end(durable);
            if (is_last)
                break;
        }
    }
    return has_any;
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
    bool was_cut_off = durable->is_due;

    durable->is_due = true;
    if (was_cut_off)
        loader_reload(durable);
    else if (durable->stage == DURABLE_QUEUED && list_empty(&durable->link))
        loader_enqueue(&job->user->loader, durable);
    else if (durable->stage == DURABLE_LOADED && !durable->has_failed_to_load)
        scheduler_job_loaded(job->user->server->scheduler, job->ticket.sched);
}

void durable_on_loaded(struct durable *durable)
{
    struct server *server = durable->job->user->server;

    durable->stage = DURABLE_LOADED;
    durable->obstacle = NULL;
    server_now(server);
    if (durable->has_finished)
        end(durable);
    else if (durable->is_due && !durable->has_failed_to_load)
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
    else if ((durable->is_due || durable->dormancy) && list_empty(&durable->link))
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
    operands_for_each (operand, &draft->operands)
        if (durable_written_array(operand))
            dormant_wake_readers(operand->array);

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
        persistent_hold(operand->array, operand->access);
    return job->durable = durable;
}

struct durable *durable_reopen(struct user *user, const struct store_job *stored,
                               struct error *error)
{
    struct durable *durable = NULL;
    struct draft draft = {0};
    struct record record;

    if (!stored->document.data && stored->error) {
        *error = *stored->error;
        return NULL;
    }
    if (record_open(&record, stored, error) &&
        record_read_draft(&record, stored, NULL, user, &draft, error))
        durable = durable_open(&draft, user, stored->id, error);
    draft_free(&draft);
    record_close(&record);
    if (!durable)
        return NULL;
    durable->job->submitted = stored->submitted;
    dormant_consider(durable, stored->document);
    return durable;
}

bool durable_replay(void *context, const struct store_job *stored, struct error *error)
{
    struct server *server = context;
    struct user *user = user_get(server, stored->owner, error);
    struct error cause;

    if (!user)
        return false;

    struct durable *durable = durable_reopen(user, stored, &cause);
    if (durable) {
        durable_on_saved(durable, true);
        dispatcher_decide(&server->dispatcher);
        return true;
    }

    struct store_outcome outcome = {.id = stored->id,
                                    .owner = stored->owner,
                                    .state = STORE_FAILED,
                                    .finished = server_wall_time(server_now(server)),
                                    .error = &cause};
    log_line("job %" PRIu64 " can no longer run: %s", stored->id, cause.message);
    server->jobs.counts[JOB_FAILED]++;
    return store_job_finish(server->store, &outcome, NULL, NULL, error);
}
