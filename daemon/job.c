#include "daemon/job.h"

#include "daemon/connection.h"
#include "daemon/durable/dormant.h"
#include "daemon/durable/durable.h"
#include "daemon/durable/wait.h"
#include "daemon/excerpt.h"
#include "daemon/result.h"
#include "daemon/server.h"
#include "daemon/sharing.h"
#include "daemon/user.h"
#include "proto/value.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>

#define RECENT_JOBS 4096
#define LONGEST_TIMEOUT 1e9 /* seconds; keeps the timer's milliseconds in range */

const char *const job_state_names[] = {
    [JOB_QUEUED] = "queued", [JOB_RUNNING] = "running",     [JOB_DONE] = "done",
    [JOB_FAILED] = "failed", [JOB_CANCELLED] = "cancelled", NULL};

static void set_state(struct job *job, enum job_state state)
{
    /* A job with nothing to compute is done without ever running. */
    static const bool allowed[JOB_STATE_COUNT][JOB_STATE_COUNT] = {
        [JOB_QUEUED] = {[JOB_RUNNING] = 1, [JOB_DONE] = 1, [JOB_FAILED] = 1, [JOB_CANCELLED] = 1},
        [JOB_RUNNING] = {[JOB_DONE] = 1, [JOB_FAILED] = 1, [JOB_CANCELLED] = 1},
    };
    uint64_t *counts = job->user->server->jobs.counts;

    assert(allowed[job->state][state]);
    counts[job->state]--;
    counts[state]++;
    job->state = state;
}

/* The table */

void jobs_init(struct job_table *table)
{
    *table = (struct job_table){0};
    list_init(&table->recent);
}

uint64_t jobs_open_count(const struct job_table *table)
{
    return table->counts[JOB_QUEUED] + table->counts[JOB_RUNNING];
}

struct job *job_by_id(const struct server *server, uint64_t id)
{
    struct job *job;

    HASH_FIND(by_id, server->jobs.by_id, &id, sizeof id, job);
    return job;
}

bool job_not_found(uint64_t id, struct error *error)
{
    return error_set(error, ERROR_NOT_FOUND,
                     "there is no job %" PRIu64 ", or its record has expired", id);
}

static void free_job(struct job *job)
{
    if (job->by_id.tbl)
        HASH_DELETE(by_id, job->user->server->jobs.by_id, job);
    list_remove(&job->link);
    free(job->facts.estimates);
    free(job->log);
    free(job->key);
    free(job->label);
    free(job);
}

void jobs_free(struct server *server)
{
    struct job *job, *next;

    /* Only a start that failed after replaying some jobs leaves any open. */
    HASH_ITER (by_id, server->jobs.by_id, job, next) {
        durable_free(job->durable);
        operands_free(&job->operands);
        free_job(job);
    }
}

void jobs_stop_all(struct server *server, const struct error *reason)
{
    for (struct job *job = server->jobs.by_id; job; job = job->by_id.next)
        job_stop(job, reason);
}

void jobs_mark_awaited(struct job_table *table)
{
    for (struct job *job = table->by_id; job; job = job->by_id.next) {
        job->is_awaited = job->state == JOB_RUNNING || (job_is_open(job) && !job->is_durable);
        table->awaited_count += job->is_awaited;
    }
}

static int compare_ids(const struct job *a, const struct job *b)
{
    return (a->id > b->id) - (a->id < b->id);
}

static struct job *last_added(const struct job_table *table)
{
    const UT_hash_table *hash = table->by_id ? table->by_id->by_id.tbl : NULL;

    return hash ? ELMT_FROM_HH(hash, hash->tail) : NULL;
}

struct job *jobs_newest(struct job_table *table)
{
    if (table->is_shuffled)
        HASH_SRT(by_id, table->by_id, compare_ids);
    table->is_shuffled = false;
    return last_added(table);
}

/* Opening */

static struct job *new_job(const struct document *document, struct user *user, uint64_t id,
                           struct error *error)
{
    struct job_table *table = &user->server->jobs;
    double now = server_now(user->server);
    struct job *job = malloc(sizeof *job);

    if (!job) {
        (void)error_no_memory(error);
        return NULL;
    }
    *job = (struct job){.id = id,
                        .user = user,
                        .op = document->name,
                        .priority = document->priority,
                        .key = document->key[0] ? strdup(document->key) : NULL,
                        .label = document->label[0] ? strdup(document->label) : NULL,
                        .submitted = server_wall_time(now),
                        .facts.submitted = now,
                        .timeout = document->timeout,
                        .keep = document->keep,
                        .explain = document->explain,
                        .trace = document->trace};
    list_init(&job->link);
    list_init(&job->watchers);
    table->is_shuffled |= table->by_id && last_added(table)->id > id;
    HASH_ADD(by_id, table->by_id, id, sizeof id, job);
    if (!job->by_id.tbl || (document->key[0] && !job->key) || (document->label[0] && !job->label)) {
        free_job(job);
        (void)error_no_memory(error);
        return NULL;
    }
    return job;
}

/* Values and memfds are read at home without anyone's asking for them. */
static bool may_keep(const struct operands *operands)
{
    operands_for_each (operand, operands)
        if (operand->origin == ORIGIN_VALUE ||
            (operand->origin == ORIGIN_FD && operand_is_written(operand)))
            return false;
    return true;
}

static bool submit(struct job *job, const struct draft *draft, struct error *error)
{
    struct server *server = job->user->server;
    const struct document *document = &draft->document;
    const struct operands *operands = &draft->operands;
    struct sched_array *procedure_arrays[LIMIT_PROCEDURE_OPERANDS];
    struct sched_job **after = NULL;
    bool can_follow = true;
    struct job_spec spec = {
        .id = job->id,
        .owner = &job->ticket,
        .client = job->is_durable ? job->user->client : job->request->connection->client,
        .call = operands->procedure ? NULL : &draft->call,
        .procedure = operands->procedure,
        .procedure_arrays = procedure_arrays,
        .devices = document->devices,
        .force_split = document->force_split,
        .priority = document->priority,
        .keep = document->keep && may_keep(operands),
        .is_gated = job->is_durable,
        .is_durable = job->is_durable,
        .wants_trace = document->trace,
    };

    if (draft->after.count > 0 && !(after = calloc(draft->after.count, sizeof(struct sched_job *))))
        return error_no_memory(error);
    for (size_t i = 0; i < draft->after.count && can_follow; i++) {
        const struct job *earlier = job_by_id(server, draft->after.ids[i]);

        if (!earlier || !job_is_open(earlier))
            continue;
        can_follow = earlier->ticket.sched || dormant_wake(earlier->durable) ||
                     after_check_outcome(earlier->id, job_failure(earlier), error);
        after[spec.after_count++] = earlier->ticket.sched;
    }
    spec.after = after;

    struct sched_array **arrays = operands->procedure ? procedure_arrays : spec.arrays;
    operands_for_each (operand, operands)
        *arrays++ = operand->array ? operand->array->sched : NULL;
    job->ticket.sched = can_follow ? scheduler_submit(server->scheduler, &spec, error) : NULL;
    free(after);
    return job->ticket.sched;
}

static void reshape_arrays(struct draft *draft)
{
    const struct operand *checked = draft->call.operands;
    const struct operands *operands = &draft->operands;

    for (int i = 0; i < operands->count; i++) {
        struct job_operand *operand = &operands->all[i];

        if (!checked[i].reshapes)
            continue;

        int first = operands_index(operands, operands_first_use(operands, operand));
        operand->view = checked[i].view;
        operand->reshapes = view_equals(&checked[first].view, &operand->array->view);
        if (operand->reshapes) {
            operand->array->view = operand->view;
            operand->array->reshapers++;
        }
    }
}

bool job_enter(struct job *job, struct draft *draft, struct error *error)
{
    if (!submit(job, draft, error))
        return false;
    if (!draft->operands.procedure)
        reshape_arrays(draft);
    job->operands = draft->operands;
    draft->operands = (struct operands){0};
    return true;
}

void job_withdraw(struct job *job)
{
    if (job->ticket.sched)
        scheduler_job_close(job->user->server->scheduler, job->ticket.sched,
                            job_is_open(job) ? NULL : job_failure(job));
    job->ticket.sched = NULL;
    operands_free(&job->operands);
}

struct job *job_open(struct draft *draft, struct user *user, uint64_t id, struct request *request,
                     struct error *error)
{
    struct job *job = new_job(&draft->document, user, id, error);

    if (!job)
        return NULL;
    job->request = request;
    job->is_durable = !request;
    if (!job_enter(job, draft, error)) {
        free_job(job);
        return NULL;
    }
    if (request)
        list_append(&request->connection->jobs, &job->link);
    user->open_jobs++;
    user->server->jobs.counts[JOB_QUEUED]++;
    return job;
}

void *job_make_temporary(void *context, void *ticket, uint64_t bytes, struct home *home,
                         struct error *error)
{
    struct job *job = CONTAINER_OF(ticket, struct job, ticket);
    struct backing *backing = backing_new(job->user, bytes, error);

    (void)context;
    if (!backing)
        return NULL;
    if (!backing_allocate(backing, BACKING_PRIVATE, error)) {
        backing_free(backing);
        return NULL;
    }
    *home = backing_home(backing);
    return backing;
}

struct sched_array *job_make_late(void *context, void *ticket, int index, const struct view *view,
                                  struct error *error)
{
    struct job *job = CONTAINER_OF(ticket, struct job, ticket);
    struct job_operand *operand = &job->operands.all[index];

    (void)context;
    array_drop(operand->array);
    operand->view = *view;
    operand->array = array_new(job->user, view, view_bytes(view), error);
    if (operand->origin == ORIGIN_NEW)
        operand->origin = ORIGIN_PRIVATE;
    if (operand->array && job->request)
        operands_route(&job->operands, operand, job->request->connection, job->keep);
    if (operand->array && operands_house(&job->operands, operand, error))
        return operand->array->sched;
    error_format_context(error, "%s", operand->name);
    return NULL;
}

/* Running */

void job_stop(struct job *job, const struct error *reason)
{
    if (!job_is_open(job))
        return;
    server_now(job->user->server);
    if (job->ticket.sched)
        scheduler_job_stop(job->user->server->scheduler, job->ticket.sched, reason);
    else
        dormant_stop(job->durable, reason);
}

void job_cancel(struct job *job, const struct user *by)
{
    struct error reason;

    error_format(&reason, ERROR_CANCELLED, "job %" PRIu64 " was cancelled by %s", job->id,
                 by->name);
    job_stop(job, &reason);
}

static void on_timeout(uv_timer_t *timer)
{
    struct job *job = timer->data;
    struct error reason;

    error_format(&reason, ERROR_TIMEOUT, "the job ran past its timeout of %g s", job->timeout);
    job_stop(job, &reason);
}

void job_on_started(struct job *job)
{
    set_state(job, JOB_RUNNING);
    if (job->timeout == 0)
        return;
    job->timer = malloc(sizeof *job->timer);
    if (!job->timer) {
        job_stop(job, &(struct error){ERROR_OUT_OF_MEMORY, "no memory for the job's timer"});
        return;
    }
    uv_timer_init(&job->user->server->loop, job->timer);
    job->timer->data = job;
    uv_timer_start(job->timer, on_timeout,
                   (uint64_t)ceil(fmin(job->timeout, LONGEST_TIMEOUT) * 1000), 0);
}

/* Finishing */

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

void job_on_finished(struct job *job)
{
    struct error error;

    if (job->timer)
        uv_close((uv_handle_t *)job->timer, free_handle);
    job->timer = NULL;
    if (job_failure(job))
        job->log = excerpt_log(job_facts(job)->log);
    if (job->is_durable)
        durable_on_finished(job);
    else if (job_failure(job))
        job_conclude(job, job_failure(job));
    else
        job_conclude(job, result_publish(job, &error) ? NULL : &error);
}

const struct job_facts *job_facts(const struct job *job)
{
    return job_is_open(job) && job->ticket.sched ? scheduler_job_facts(job->ticket.sched)
                                                 : &job->facts;
}

const struct error *job_failure(const struct job *job)
{
    const struct error *error = &job_facts(job)->error;

    return error->code == ERROR_NONE ? NULL : error;
}

/* The spans stay the scheduler's, so they last only until the job is closed. */
static void copy_facts(struct job *job, const struct error *failure)
{
    struct job_facts facts = *job_facts(job);
    size_t size = facts.estimate_count * sizeof *facts.estimates;
    struct estimate *estimates = size > 0 ? malloc(size) : NULL;

    facts.submitted = job->facts.submitted;
    facts.log = NULL;
    facts.estimates = estimates ? memcpy(estimates, facts.estimates, size) : NULL;
    facts.estimate_count = estimates ? facts.estimate_count : 0;
    if (failure)
        facts.error = *failure;
    job->facts = facts;
}

/* What a durable job wrote before it failed has been put back. */
static void settle_arrays(struct job *job)
{
    bool has_written = job->state == JOB_DONE || (job->facts.has_written && !job->is_durable);

    operands_for_each (operand, &job->operands) {
        struct array *array = operand->array;

        if (!array)
            continue;
        if (operand_is_written(operand) && has_written)
            array->version++;
        if (operand->reshapes && has_written)
            array->settled = operand->view;
        if (operand->reshapes && --array->reshapers == 0)
            array->view = array->settled;
        if (operand->origin == ORIGIN_FD)
            sharing_linger(array, job->request->connection);
    }
}

void job_watch(struct job *job, struct request *request, request_step *step)
{
    request->state = job;
    request->on_loop = step;
    list_append(&job->watchers, &request->wait_link);
}

static void end_wait(struct request *request)
{
    job_wait(request->state, request);
}

void job_wait(struct job *job, struct request *request)
{
    if (job_is_open(job))
        job_watch(job, request, end_wait);
    else if (job_failure(job))
        request_fail_with_log(request, job_failure(job), job->log);
    else if (job->is_durable)
        wait_for_stored(request, job->id);
    else
        result_reply(job, request);
}

static void answer_all(struct job *job)
{
    if (job->request)
        job_wait(job, job->request);
    job->request = NULL;
    list_for_each (request, &job->watchers, struct request, wait_link) {
        list_remove(&request->wait_link);
        request->on_loop(request);
    }
}

void job_forget(struct job *job)
{
    job->user->server->jobs.recent_count--;
    free_job(job);
}

void job_conclude(struct job *job, const struct error *failure)
{
    struct job_table *table = &job->user->server->jobs;

    copy_facts(job, failure);
    if (!failure)
        set_state(job, JOB_DONE);
    else
        set_state(job, failure->code == ERROR_CANCELLED ? JOB_CANCELLED : JOB_FAILED);
    job->user->open_jobs--;
    table->awaited_count -= job->is_awaited;
    settle_arrays(job);
    answer_all(job);

    job_withdraw(job);
    job->facts.spans = NULL;
    job->facts.span_count = 0;

    list_remove(&job->link);
    list_append(&table->recent, &job->link);
    if (++table->recent_count > RECENT_JOBS)
        job_forget(list_first(&table->recent, struct job, link));
}

void job_retract(struct job *job)
{
    job->user->server->jobs.counts[job->state]--;
    job_forget(job);
}
