/* Running a procedure: its director's assignments become flights, and their answers go back. */
#include "scheduler/nominal.h"
#include "scheduler/state.h"

#include <stdlib.h>
#include <string.h>

static void drop_late_arrays(struct scheduler *scheduler, struct sched_job *job)
{
    for (size_t i = 0; i < job->claim_count; i++) {
        if (job->procedure->operands[i].source == OPERAND_LATE && job->arrays[i]) {
            array_release(scheduler, job->arrays[i]);
            job->arrays[i] = NULL;
        }
    }
}

static bool has_shelved(const struct sched_job *job, const struct sched_device *device)
{
    for (size_t i = 0; i < job->claim_count; i++)
        if (job->procedure->operands[i].is_shelved && job->claims[i].array &&
            !(job->claims[i].array->shelved_on & device_bit(device)))
            return false;
    return !job->has_missed;
}

bool errands_are_sole(const struct sched_job *job, const struct sched_device *device)
{
    return job->director->is_one_errand && has_shelved(job, device) &&
           job->director->is_one_errand(job->procedure, &device->info);
}

bool errands_start(struct scheduler *scheduler, struct sched_job *job, const double *shares,
                   struct error *error)
{
    job->posts = malloc(job->seat_count * sizeof *job->posts);
    if (!job->posts)
        return error_no_memory(error);
    for (size_t i = 0; i < job->seat_count; i++) {
        const struct sched_device *device = job->seats[i].flow->device;
        struct grant *grant = &job->seats[i].stay.grant;

        if (!grant_size(job, device, grant, error))
            return false;
        job->posts[i] =
            (struct post){&device->info, shares[i], grant->bytes, has_shelved(job, device)};
    }
    job->run = job->director->start(job->procedure, job->posts, job->seat_count, error);
    if (!job->run)
        return false;

    drop_late_arrays(scheduler, job);
    for (size_t i = 0; i < job->seat_count; i++) {
        struct seat *seat = &job->seats[i];

        seat->stay.id = ++scheduler->last_number;
        seat->stay.has_grant = true;
        seat->stay.is_sole = job->seat_count == 1 && errands_are_sole(job, seat->flow->device);
        grant_take(job, seat->flow->device, seat->stay.grant);
    }
    return true;
}

void errands_end(struct sched_job *job)
{
    if (job->run)
        job->director->end(job->run);
    free(job->posts);
    job->run = NULL;
    job->posts = NULL;
}

/* Cutting */

static bool provide_array(const struct scheduler *scheduler, struct sched_job *job,
                          const struct assigned_operand *visited, struct error *error)
{
    const struct scheduler_options *options = &scheduler->options;
    struct sched_array **array = &job->arrays[visited->operand];

    if (*array || job->procedure->operands[visited->operand].source != OPERAND_LATE)
        return true;
    *array =
        options->make_late(options->context, job->owner, visited->operand, &visited->view, error);
    if (*array)
        (*array)->references++;
    return *array;
}

static bool add_visits(const struct scheduler *scheduler, struct flight *flight,
                       const struct assignment *assignment, struct error *error)
{
    flight->visits = calloc(assignment->visited_count + 1, sizeof *flight->visits);
    if (!flight->visits)
        return error_no_memory(error);
    for (size_t i = 0; i < assignment->visited_count; i++) {
        const struct assigned_operand *visited = &assignment->visited[i];

        if (!provide_array(scheduler, flight->seat->job, visited, error))
            return false;
        flight->visits[i] =
            (struct visit){visited->operand, visited->access, .view = visited->view};
    }
    return true;
}

static bool cut(struct scheduler *scheduler, struct seat *seat, const struct assignment *assignment,
                struct error *error)
{
    const struct sched_job *job = seat->job;
    struct sched_device *device = seat->flow->device;
    struct flight *flight = flight_make(scheduler, device);

    if (!flight)
        return error_no_memory(error);
    list_append(&seat->cut, &flight->link);
    flight->seat = seat;
    flight->kind = device->kinds[work_kind(job)];
    flight->brief = assignment->brief;
    flight->errand = (struct errand){.stay = seat->stay.id,
                                     .procedure = job->procedure->id,
                                     .user = job->client->user->id,
                                     .is_sandboxed = job->procedure->is_sandboxed,
                                     .is_aside = assignment->is_aside,
                                     .is_sole = seat->stay.is_sole,
                                     .grant_bytes = seat->stay.grant.bytes,
                                     .seconds = SLICE_SECONDS,
                                     .visit_count = assignment->visited_count,
                                     .brief_size = assignment->brief_size};
    if (assignment->traffic > 0 && !assignment->is_aside)
        flight->nominal_seconds = nominal_traffic(&device->info, assignment->traffic);

    flight->task.is_final = true;
    for (int i = 0; i < LIMIT_OPERANDS; i++) {
        const struct assigned_operand *placed = &assignment->placed[i];

        assert(placed->access == ACCESS_NONE || errand_is_in_line(&flight->errand));
        flight->task.arrays[i] = placed->operand;
        flight->task.call.operands[i] = (struct operand){placed->view, .access = placed->access};
    }
    return add_visits(scheduler, flight, assignment, error);
}

static void note_shelved(const struct seat *seat)
{
    const struct sched_job *job = seat->job;

    for (size_t i = 0; i < job->claim_count; i++)
        if (job->procedure->operands[i].is_shelved && job->arrays[i])
            job->arrays[i]->shelved_on |= device_bit(seat->flow->device);
}

static bool cue_post(struct scheduler *scheduler, struct sched_job *job, size_t post,
                     struct error *error)
{
    struct seat *seat = &job->seats[post];
    struct assignment assignment = {0};
    enum cue cue = job->director->next(job->run, post, &assignment);

    if (cue == CUE_DONE) {
        note_shelved(seat);
        seat_close(scheduler, seat);
    }
    if (cue != CUE_ERRAND)
        return true;
    if (!cut(scheduler, seat, &assignment, error))
        return false;
    shares_enqueue(scheduler, seat);
    return true;
}

static bool is_idle(const struct seat *seat)
{
    return seat_is_open(seat) && !seat->stay.is_away && list_empty(&seat->cut);
}

void errands_advance(struct scheduler *scheduler, struct sched_job *job)
{
    struct error error = {ERROR_SYSTEM, "the job's devices are all waiting for each other"};
    size_t idle_count = 0;
    bool succeeded = true;

    for (size_t i = 0; i < job->seat_count && succeeded; i++) {
        if (is_idle(&job->seats[i]))
            succeeded = cue_post(scheduler, job, i, &error);
        idle_count += is_idle(&job->seats[i]);
    }
    if (!succeeded || (idle_count > 0 && idle_count == job->open_seats))
        scheduler_job_stop(scheduler, job, &error);
    if (job->open_seats == 0)
        job_queue_review(scheduler, job);
}

/* Visits */

/* NULL if it has no elements. */
static struct sched_array *visited_array(const struct flight *flight, const struct visit *visit)
{
    return view_count(&visit->view) > 0 ? flight->seat->job->arrays[visit->operand] : NULL;
}

bool errands_bring_visits_home(struct scheduler *scheduler, const struct flight *flight)
{
    bool are_home = true;

    for (size_t i = 0; i < flight->errand.visit_count; i++) {
        const struct visit *visit = &flight->visits[i];
        struct sched_array *array = visited_array(flight, visit);

        if (array)
            are_home &= array_bring_home(scheduler, array, region_of_view(&visit->view), NULL);
    }
    return are_home;
}

void errands_commit_visits(struct flight *flight)
{
    struct sched_job *job = flight->seat->job;

    for (size_t i = 0; i < flight->errand.visit_count; i++) {
        struct visit *visit = &flight->visits[i];
        struct sched_array *array = visited_array(flight, visit);

        if (!array)
            continue;
        if (visit->access & ACCESS_WRITE) {
            array_invalidate(array, region_of_view(&visit->view), NULL);
            job->facts.has_written |= job->claims[visit->operand].array != NULL;
        }
        visit->home = array->home;
        visit->stamp = array->stamp;
    }
}

/* Answers */

static void keep_log(struct job_facts *facts, const void *answer, size_t size)
{
    if (size == 0 || facts->error.code != ERROR_NONE)
        return;
    facts->log = calloc(1, size + 1);
    if (facts->log)
        memcpy(facts->log, answer, size);
}

void errands_take_answer(struct scheduler *scheduler, struct seat *seat,
                         const struct error *failure, const void *answer, size_t size)
{
    struct sched_job *job = seat->job;
    const struct director *director = job->director;
    struct error error;

    if (job->is_cut_off || (seat->stay.is_sole && failure->code == ERROR_NONE))
        return;
    if (failure->code != ERROR_NONE) {
        keep_log(&job->facts, answer, size);
        job_cut_off(scheduler, job);
        scheduler_job_stop(scheduler, job, failure);
    } else if (!director->take(job->run, (size_t)(seat - job->seats), answer, size, &error)) {
        scheduler_job_stop(scheduler, job, &error);
    } else {
        job->facts.progress = director->progress ? director->progress(job->run) : 0;
        errands_advance(scheduler, job);
    }
}

/* Stays */

void stay_end(struct scheduler *scheduler, struct seat *seat)
{
    if (seat->stay.has_begun)
        notice_post(scheduler, &seat->stay.notice, DECIDE_END_STAY);
    stay_settle(scheduler, seat);
}

void stay_settle(struct scheduler *scheduler, struct seat *seat)
{
    if (!seat->stay.has_grant || seat->stay.is_away || seat_is_open(seat))
        return;
    seat->stay.has_grant = false;
    grant_give_back(scheduler, seat->job, seat->flow->device, seat->stay.grant);
}
