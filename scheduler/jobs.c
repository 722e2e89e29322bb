/*
 * A job's way from submission to closing.
 *
 * Events only mark a job for review. job_review then looks at how things stand and takes the next
 * step, so no event can arrive in the middle of another.
 */
#include "scheduler/state.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

/* A job that goes wrong this often is taken to be the cause. */
#define MOST_STRIKES 2

#define TO(state) (1U << (state))

static void set_state(struct sched_job *job, enum job_state state)
{
    static const unsigned allowed[JOB_STATE_COUNT] = {
        [JOB_BLOCKED] = TO(JOB_LOADING) | TO(JOB_WAITING) | TO(JOB_PLACED) | TO(JOB_GRANTED) |
                        TO(JOB_FINISHED) | TO(JOB_CLOSED),
        [JOB_LOADING] = TO(JOB_BLOCKED) | TO(JOB_FINISHED),
        [JOB_WAITING] = TO(JOB_BLOCKED) | TO(JOB_CLOSED),
        [JOB_PLACED] = TO(JOB_BLOCKED) | TO(JOB_FINISHED),
        [JOB_GRANTED] = TO(JOB_CLOSED),
        [JOB_FINISHED] = TO(JOB_CLOSED),
    };

    assert(allowed[job->state] & TO(state));
    job->state = state;
}

static bool is_stopped(const struct sched_job *job)
{
    return job->facts.error.code != ERROR_NONE;
}

static bool claim_writes(const struct claim *claim)
{
    return claim->array && (claim->access & ACCESS_WRITE);
}

static void queue_on(struct list *list, struct sched_job *job)
{
    list_remove(&job->review_link);
    list_append(list, &job->review_link);
}

void job_queue_review(struct scheduler *scheduler, struct sched_job *job)
{
    queue_on(&scheduler->to_review, job);
}

void job_review_all(struct scheduler *scheduler, struct list *waiting)
{
    list_for_each (job, waiting, struct sched_job, review_link)
        job_queue_review(scheduler, job);
}

void job_review_dependants(struct scheduler *scheduler, struct sched_job *job)
{
    list_for_each (edge, &job->dependants, struct edge, from_link)
        job_queue_review(scheduler, edge->to);
}

/* Making and unmaking */

static struct sched_job *job_make(struct scheduler *scheduler, void *owner, size_t claim_count,
                                  size_t array_count, struct error *error)
{
    struct sched_job *job =
        calloc(1, sizeof *job + claim_count * sizeof *job->claims + array_count * sizeof(void *));

    if (!job) {
        error_no_memory(error);
        return NULL;
    }
    job->claim_count = claim_count;
    job->array_count = array_count;
    job->arrays = (struct sched_array **)&job->claims[claim_count];
    job->owner = owner;
    job->number = ++scheduler->last_number;
    job->facts.submitted = scheduler->now;
    notice_init(&job->notice, job);
    notice_init(&job->start_notice, job);
    list_init(&job->review_link);
    list_init(&job->prerequisites);
    list_init(&job->dependants);
    for (size_t i = 0; i < job->claim_count; i++)
        list_init(&job->claims[i].link);
    list_append(&scheduler->jobs, &job->link);
    return job;
}

void job_free(struct sched_job *job)
{
    hazards_leave(job);
    seats_free(job);
    plan_close(&job->plan);
    list_remove(&job->link);
    list_remove(&job->review_link);
    list_remove(&job->notice.link);
    list_remove(&job->start_notice.link);
    free(job->facts.estimates);
    free(job->facts.spans);
    free(job->facts.log);
    free(job);
}

static void release(struct scheduler *scheduler, struct sched_job *job)
{
    job_review_dependants(scheduler, job);
    hazards_leave(job);
    for (size_t i = 0; i < job->array_count; i++)
        if (job->arrays[i])
            array_release(scheduler, job->arrays[i]);
    if (job->client)
        client_release(job->client);
    job_free(job);
}

static void add_claim(struct sched_job *job, size_t operand, struct sched_array *array,
                      const struct view *view, enum access access)
{
    struct claim *claim = &job->claims[operand];

    if (access == ACCESS_NONE || view_count(view) == 0)
        return;
    job->arrays[operand] = claim->array = array;
    array->references++;
    claim->job = job;
    claim->region = region_of_view(view);
    claim->access = access;
    claim->is_exact = view_fills_region(view);
}

static void count_volatile_writes(struct sched_job *job, int change)
{
    for (size_t i = 0; i < job->claim_count && !job->is_durable; i++)
        if (claim_writes(&job->claims[i]))
            job->claims[i].array->volatile_writers += change;
}

static bool enter(struct scheduler *scheduler, struct sched_job *job, struct error *error)
{
    if (!hazards_enter(job))
        return error_no_memory(error);
    count_volatile_writes(job, +1);
    job_queue_review(scheduler, job);
    return true;
}

static bool find_devices(const struct scheduler *scheduler, struct sched_job *job,
                         const struct job_spec *spec, struct error *error)
{
    struct error reason = {.message = "it names none of the devices"};

    for (int i = 0; i < scheduler->device_count; i++) {
        const struct sched_device *device = scheduler->devices[i];

        if ((spec->devices & device_bit(device)) && device_can_run(device, job, &reason))
            job->devices |= device_bit(device);
    }
    return job->devices ||
           error_set(error, ERROR_NO_DEVICE, "no device can run the job: %s", reason.message);
}

static bool make_temporaries(struct scheduler *scheduler, struct sched_job *job,
                             struct error *error)
{
    const struct scheduler_options *options = &scheduler->options;

    for (size_t i = 0; i < job->plan.copy_count; i++) {
        uint64_t bytes = plan_temporary_bytes(&job->plan, i);
        struct sched_array *array = scheduler_array_open(scheduler, bytes, NULL, error);

        if (!array)
            return false;
        array->owner =
            options->make_temporary(options->context, job->owner, bytes, &array->home, error);
        if (!array->owner) {
            array_free(array);
            return error_context(error, "an output overlaps an input, which must be copied first");
        }
        job->arrays[LIMIT_OPERANDS + i] = array;
    }
    return true;
}

static void inherit_failure(struct scheduler *scheduler, struct sched_job *job,
                            const struct sched_job *failed)
{
    struct error cause = failed->facts.error;

    if (cause.code != ERROR_DEPENDENCY_FAILED)
        error_format(&cause, ERROR_DEPENDENCY_FAILED,
                     "it depends on job %" PRIu64 ", which ended as %s: %s", failed->id,
                     error_code_name(cause.code), cause.message);
    job_cut_off(scheduler, job);
    scheduler_job_stop(scheduler, job, &cause);
}

static bool follow_named(struct scheduler *scheduler, struct sched_job *job,
                         const struct job_spec *spec, struct error *error)
{
    for (size_t i = 0; i < spec->after_count; i++) {
        struct sched_job *earlier = spec->after[i];

        if (!hazards_add_edge(earlier, job, true, false))
            return error_no_memory(error);
        if (earlier->state == JOB_FINISHED && is_stopped(earlier))
            inherit_failure(scheduler, job, earlier);
    }
    return true;
}

static bool take_call(struct sched_job *job, const struct job_spec *spec, struct error *error)
{
    struct call call = *spec->call;

    for (int i = 0; i < op_get(call.op)->operand_count; i++) {
        call.operands[i].array = (uintptr_t)spec->arrays[i];
        add_claim(job, i, spec->arrays[i], &call.operands[i].view, call.operands[i].access);
    }
    return plan_open(&job->plan, &call, error);
}

static bool take_procedure(struct sched_job *job, const struct job_spec *spec)
{
    job->procedure = spec->procedure;
    job->director = spec->director ? spec->director : director_get(spec->procedure->id);
    for (size_t i = 0; i < job->claim_count; i++) {
        const struct procedure_operand *operand = &spec->procedure->operands[i];

        if (operand->source != OPERAND_LATE)
            add_claim(job, i, spec->procedure_arrays[i], &operand->view, operand->access);
    }
    return true;
}

struct sched_job *scheduler_submit(struct scheduler *scheduler, const struct job_spec *spec,
                                   struct error *error)
{
    const struct procedure *procedure = spec->procedure;
    struct sched_job *job =
        job_make(scheduler, spec->owner, procedure ? procedure->operand_count : LIMIT_OPERANDS,
                 procedure ? procedure->operand_count : PLAN_ARRAYS, error);

    if (!job)
        return NULL;
    job->id = spec->id;
    job->client = spec->client;
    job->client->references++;
    job->priority = spec->priority;
    job->force_split = spec->force_split;
    job->keep = spec->keep;
    job->is_gated = spec->is_gated;
    job->is_durable = spec->is_durable;
    job->wants_trace = spec->wants_trace;

    if ((procedure ? take_procedure(job, spec) : take_call(job, spec, error)) &&
        find_devices(scheduler, job, spec, error) && make_temporaries(scheduler, job, error) &&
        follow_named(scheduler, job, spec, error) && enter(scheduler, job, error))
        return job;
    release(scheduler, job);
    return NULL;
}

struct sched_job *scheduler_access(struct scheduler *scheduler, struct sched_array *array,
                                   const struct view *view, enum access access, void *owner,
                                   struct error *error)
{
    struct sched_job *job = job_make(scheduler, owner, 1, 1, error);

    if (!job)
        return NULL;
    add_claim(job, 0, array, view, access);
    if (enter(scheduler, job, error))
        return job;
    release(scheduler, job);
    return NULL;
}

/* Events */

void scheduler_job_loaded(struct scheduler *scheduler, struct sched_job *job)
{
    if (job->state != JOB_LOADING)
        return;
    job->is_gated = false;
    set_state(job, JOB_BLOCKED);
    job_queue_review(scheduler, job);
}

static void close_unfinished(struct scheduler *scheduler, struct sched_job *job)
{
    job->is_cut_off = true;
    seats_close(scheduler, job);
    job_queue_review(scheduler, job);
}

/* Those that followed it onto its device go back to waiting for it. */
void job_cut_off(struct scheduler *scheduler, struct sched_job *job)
{
    if (job->state != JOB_PLACED || job->is_cut_off)
        return;
    close_unfinished(scheduler, job);
    list_for_each (edge, &job->dependants, struct edge, from_link)
        job_cut_off(scheduler, edge->to);
}

void scheduler_job_stop(struct scheduler *scheduler, struct sched_job *job,
                        const struct error *reason)
{
    if (job->state >= JOB_GRANTED || is_stopped(job))
        return;
    job->facts.error = *reason;
    if (job->open_seats > 0)
        job_cut_off(scheduler, job);
    job_queue_review(scheduler, job);
}

void job_strike(struct scheduler *scheduler, struct sched_job *job,
                const struct sched_device *device, const struct error *cause)
{
    if (job->state != JOB_PLACED || job->is_cut_off)
        return;

    /* A device that fails whatever it is given takes the blame, while others remain to be tried. */
    job->shunned |= device_bit(device);
    if (!device->is_failing || job->shunned == job->devices)
        job->strikes++;
    job_cut_off(scheduler, job);
    if (job->strikes >= MOST_STRIKES) {
        struct error error = *cause;

        error_format_context(&error, "gave up after %d tries, the last on %s", job->strikes,
                             device->info.id);
        scheduler_job_stop(scheduler, job, &error);
    }
}

/* What a job overwrote is no longer lost. */
static void recover_outputs(struct sched_job *job)
{
    for (size_t i = 0; i < job->claim_count; i++)
        if (claim_writes(&job->claims[i]) && job->claims[i].is_exact)
            array_recover(job->claims[i].array, job->claims[i].region);
}

static void fail_dependants(struct scheduler *scheduler, struct sched_job *job)
{
    list_for_each (edge, &job->dependants, struct edge, from_link)
        if (edge->needs_result)
            inherit_failure(scheduler, edge->to, job);
}

void scheduler_job_close(struct scheduler *scheduler, struct sched_job *job,
                         const struct error *failure)
{
    if (job->state == JOB_GRANTED && claim_writes(&job->claims[0])) {
        array_invalidate(job->claims[0].array, job->claims[0].region, NULL);
        recover_outputs(job);
    }
    if (failure && !is_stopped(job)) {
        job->facts.error = *failure;
        fail_dependants(scheduler, job);
    }
    count_volatile_writes(job, -1);
    list_remove(&job->notice.link);
    list_remove(&job->start_notice.link);
    set_state(job, JOB_CLOSED);
    job_review(scheduler, job);
}

const struct job_facts *scheduler_job_facts(const struct sched_job *job)
{
    return &job->facts;
}

/* Review */

static void finish(struct scheduler *scheduler, struct sched_job *job)
{
    grants_leave_line(scheduler, job);
    if (is_stopped(job)) {
        for (size_t i = 0; i < job->claim_count && job->facts.has_written; i++)
            if (claim_writes(&job->claims[i]))
                array_abandon(job->claims[i].array, job->claims[i].region);
        if (job->client)
            fail_dependants(scheduler, job);
    } else {
        recover_outputs(job);
        job->facts.progress = 1;
    }
    job->facts.finished = scheduler->now;
    set_state(job, JOB_FINISHED);
    notice_post(scheduler, &job->notice, DECIDE_JOB_FINISHED);
}

static bool check_inputs(const struct sched_job *job, struct error *error)
{
    for (size_t i = 0; i < job->claim_count; i++) {
        const struct claim *claim = &job->claims[i];

        if (claim->array && (claim->access & ACCESS_READ) &&
            array_is_lost(claim->array, claim->region))
            return error_set(error, ERROR_DATA_LOST,
                             "%s was lost when a worker died or a job that wrote it was cut off; "
                             "it must be overwritten before it is read",
                             job->client ? work_operand_name(job, i) : "the array");
    }
    return true;
}

static void wait_on(struct list *list, struct sched_job *job)
{
    set_state(job, JOB_WAITING);
    queue_on(list, job);
}

static void grant(struct scheduler *scheduler, struct sched_job *job)
{
    const struct claim *claim = &job->claims[0];

    if (!check_inputs(job, &job->facts.error)) {
        finish(scheduler, job);
    } else if (claim->array && !array_bring_home(scheduler, claim->array, claim->region, NULL)) {
        wait_on(&scheduler->waiting_for_data, job);
    } else {
        set_state(job, JOB_GRANTED);
        notice_post(scheduler, &job->notice, DECIDE_JOB_GRANTED);
    }
}

static void place(struct scheduler *scheduler, struct sched_job *job)
{
    enum placed placed = place_job(scheduler, job, NULL, &job->facts.error);

    if (placed == PLACED_NOT_YET) {
        wait_on(&scheduler->waiting_for_room, job);
    } else if (placed == PLACED_NEVER) {
        finish(scheduler, job);
    } else {
        set_state(job, JOB_PLACED);
        grants_leave_line(scheduler, job);
        if (job->procedure)
            errands_advance(scheduler, job);
    }
}

static void start(struct scheduler *scheduler, struct sched_job *job)
{
    if (!place_has_device(scheduler, job)) {
        grants_leave_line(scheduler, job);
        wait_on(&scheduler->waiting_for_device, job);
    } else if (grants_line_ahead(job)) {
        wait_on(grants_line_ahead(job), job);
    } else if (job->is_gated) {
        set_state(job, JOB_LOADING);
        notice_post(scheduler, &job->notice, DECIDE_JOB_LOAD);
    } else if (check_inputs(job, &job->facts.error) && !work_is_empty(job)) {
        place(scheduler, job);
    } else {
        finish(scheduler, job);
    }
}

/* Whatever stands in the way now is met again, and reported, once the prerequisites are gone. */
static void follow(struct scheduler *scheduler, struct sched_job *job)
{
    if (!job->client || job->is_gated || job->strikes > 0 || work_is_empty(job))
        return;

    const struct sched_device *device = hazards_device_to_follow(job);
    struct error ignored;
    if (!device || (job->procedure && !errands_are_sole(job, device)))
        return;
    if (job->procedure && !grant_is_spare(scheduler, job, device)) {
        queue_on(&scheduler->waiting_for_room, job);
    } else if (check_inputs(job, &ignored) &&
               place_job(scheduler, job, device, &ignored) == PLACED) {
        set_state(job, JOB_PLACED);
        if (job->procedure)
            errands_advance(scheduler, job);
    }
}

static void review_blocked(struct scheduler *scheduler, struct sched_job *job)
{
    if (is_stopped(job))
        finish(scheduler, job);
    else if (!list_empty(&job->prerequisites))
        follow(scheduler, job);
    else if (job->client)
        start(scheduler, job);
    else
        grant(scheduler, job);
}

static bool outputs_are_settled(const struct sched_job *job)
{
    for (size_t i = 0; i < job->claim_count; i++)
        if (claim_writes(&job->claims[i]) &&
            array_is_being_written_back(job->claims[i].array, job->claims[i].region))
            return false;
    return true;
}

static void review_placed(struct scheduler *scheduler, struct sched_job *job)
{
    if (job->open_seats > 0 || job->flight_count > 0)
        return;

    /* If it followed others onto their device, its outcome counts only after theirs. */
    if (!list_empty(&job->prerequisites) && (!job->is_cut_off || job->facts.has_written))
        return;
    if (!outputs_are_settled(job)) {
        queue_on(&scheduler->waiting_for_data, job);
        return;
    }

    seats_free(job);
    if (!job->is_cut_off) {
        job->facts.error = (struct error){0}; /* a stop came too late */
        finish(scheduler, job);
        return;
    }

    bool is_spoiled = !is_stopped(job) && job->facts.has_written && !work_is_repeatable(job);
    if (is_spoiled && job->is_durable)
        job->is_gated = true; /* its owner puts back what it wrote */
    else if (is_spoiled)
        error_format(&job->facts.error, ERROR_DATA_LOST,
                     "a device failed while the job was updating an array in place");
    job->is_cut_off = false;
    set_state(job, JOB_BLOCKED);
    review_blocked(scheduler, job);
}

void job_review(struct scheduler *scheduler, struct sched_job *job)
{
    if (job->state == JOB_WAITING)
        set_state(job, JOB_BLOCKED);

    if (job->state == JOB_BLOCKED)
        review_blocked(scheduler, job);
    else if (job->state == JOB_LOADING && is_stopped(job))
        finish(scheduler, job);
    else if (job->state == JOB_PLACED)
        review_placed(scheduler, job);
    else if (job->state == JOB_CLOSED && list_empty(&job->prerequisites))
        release(scheduler, job);
}
