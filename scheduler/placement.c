/*
 * Placement: a job goes where it is predicted to finish first, and to several devices if that pays.
 *
 * Two things mend wrong predictions. A device that might be faster than its history says is given a
 * job now and then, and a device with nothing to do takes over jobs that wait elsewhere.
 */
#include "scheduler/nominal.h"
#include "scheduler/state.h"

#include <math.h>
#include <stdlib.h>

/* A split, or a move to another device, must promise to leave no more than this of the time. */
#define WORTHWHILE 0.87

/* A smaller share of a split is not worth its overhead, or the risk that it comes in last. */
#define SMALLEST_SHARE 0.02
#define SMALLEST_SHARE_SECONDS 1e-3

/* A device is worth a trial, and a build, if at best it would be within this factor of the best. */
#define PROMISING 3

/* How many of the last jobs in another device's line a thief looks at. */
#define STEAL_DEPTH 4

struct choice {
    struct forecast forecasts[LIMIT_DEVICES]; /* the chosen ones first */
    double shares[LIMIT_DEVICES];
    size_t count, chosen;
    double seconds;
    const char *reason;
    bool is_trial;
};

static uint64_t undrained_devices(const struct scheduler *scheduler, const struct sched_job *job)
{
    uint64_t devices = 0;

    for (int i = 0; i < scheduler->device_count; i++)
        if (scheduler->devices[i]->drain == DRAIN_NONE)
            devices |= device_bit(scheduler->devices[i]);
    return devices & job->devices;
}

bool place_has_device(const struct scheduler *scheduler, const struct sched_job *job)
{
    return undrained_devices(scheduler, job) != 0;
}

/* A failing device that has a new worker gets one harmless job, to find out whether it is well. */
static bool is_probe(const struct sched_job *job, const struct forecast *forecast)
{
    const struct sched_device *device = forecast->device;

    return device->is_failing && device->is_up && device->seat_count + device->flight_count == 0 &&
           !job->shunned && !job->force_split && !job->procedure && work_is_repeatable(job) &&
           forecast->hoped < 10 * SLICE_SECONDS;
}

/* Lower is better. Only the devices of the best standing are compared. */
static int standing(const struct sched_job *job, const struct forecast *forecast)
{
    if (is_probe(job, forecast))
        return 0;
    return 1 + forecast->device->is_failing + 2 * !!(job->shunned & device_bit(forecast->device));
}

static bool gather(const struct scheduler *scheduler, const struct sched_job *job,
                   struct choice *choice, struct error *error)
{
    const struct forecast *first = &choice->forecasts[0];
    const struct kind *broken = NULL;

    choice->count = 0;
    for (uint64_t left = undrained_devices(scheduler, job); left; left &= left - 1) {
        struct forecast forecast;

        if (!forecast_job(scheduler, job, scheduler->devices[__builtin_ctzll(left)], &forecast))
            return error_no_memory(error);
        if (forecast.kind->programs == PROGRAM_BROKEN) {
            broken = forecast.kind;
            continue;
        }

        int difference = choice->count > 0 ? standing(job, &forecast) - standing(job, first) : 0;
        if (difference < 0)
            choice->count = 0;
        if (difference <= 0)
            choice->forecasts[choice->count++] = forecast;
    }
    if (choice->count > 0)
        return true;
    if (!broken)
        return error_set(error, ERROR_NO_DEVICE, "its devices are drained");
    *error = broken->failure;
    return error_context(error, "%s", broken->device->info.id);
}

static void move_to(struct choice *choice, size_t from, size_t to)
{
    struct forecast moved = choice->forecasts[from];

    choice->forecasts[from] = choice->forecasts[to];
    choice->forecasts[to] = moved;
}

static void choose_one(struct choice *choice, size_t index, const char *reason)
{
    move_to(choice, index, 0);
    choice->chosen = 1;
    choice->shares[0] = 1;
    choice->seconds = forecast_finish(&choice->forecasts[0]);
    choice->reason = reason;
}

static void choose_earliest(struct choice *choice)
{
    size_t best = 0;

    for (size_t i = 1; i < choice->count; i++)
        if (forecast_finish(&choice->forecasts[i]) < forecast_finish(&choice->forecasts[best]))
            best = i;
    choose_one(choice, best, choice->count > 1 ? "earliest predicted finish" : "the only choice");
}

/* Splitting. A share s of the job is done on a device after fixed + s * divisible seconds. */

static double fixed_seconds(const struct forecast *forecast)
{
    return forecast->queue + forecast->trip + forecast->replicated;
}

static double divisible_seconds(const struct forecast *forecast)
{
    return forecast_busy(forecast->transfer - forecast->replicated, forecast->compute);
}

/* When the first `count` devices finish, with the shares that make them finish together. */
static double joint_finish(const struct choice *choice, size_t count)
{
    double rate = 0;
    double work = 1;

    for (size_t i = 0; i < count; i++) {
        rate += 1 / divisible_seconds(&choice->forecasts[i]);
        work += fixed_seconds(&choice->forecasts[i]) / divisible_seconds(&choice->forecasts[i]);
    }
    return work / rate;
}

static double share_by(const struct forecast *forecast, double finish)
{
    return (finish - fixed_seconds(forecast)) / divisible_seconds(forecast);
}

static bool shares_are_sound(const struct choice *choice, size_t count)
{
    double finish = joint_finish(choice, count);

    for (size_t i = 0; i < count; i++) {
        const struct forecast *forecast = &choice->forecasts[i];

        if (share_by(forecast, finish) < SMALLEST_SHARE ||
            finish - fixed_seconds(forecast) < SMALLEST_SHARE_SECONDS)
            return false;
    }
    return true;
}

static void consider_split(struct choice *choice, size_t most)
{
    size_t count = 1;

    if (divisible_seconds(&choice->forecasts[0]) < SMALLEST_SHARE_SECONDS)
        return;
    for (size_t i = 1; i < choice->count && count < most; i++) {
        move_to(choice, i, count);
        count += shares_are_sound(choice, count + 1);
    }

    double finish = joint_finish(choice, count);
    if (count == 1 || finish > WORTHWHILE * choice->seconds)
        return;
    for (size_t i = 0; i < count; i++)
        choice->shares[i] = share_by(&choice->forecasts[i], finish);
    choice->chosen = count;
    choice->seconds = finish;
    choice->reason = "split, as that is predicted to be faster";
}

static int by_finish(const void *a, const void *b)
{
    return (forecast_finish(a) > forecast_finish(b)) - (forecast_finish(a) < forecast_finish(b));
}

static void force_split(struct choice *choice, size_t most)
{
    double rate = 0;

    if (most < choice->count)
        qsort(choice->forecasts, choice->count, sizeof *choice->forecasts, by_finish);
    choice->chosen = MIN(choice->count, most);
    for (size_t i = 0; i < choice->chosen; i++)
        rate += 1 / divisible_seconds(&choice->forecasts[i]);
    choice->seconds = 0;
    for (size_t i = 0; i < choice->chosen; i++) {
        choice->shares[i] = 1 / divisible_seconds(&choice->forecasts[i]) / rate;
        choice->seconds = MAX(choice->seconds, fixed_seconds(&choice->forecasts[i]) + 1 / rate);
    }
    choice->reason = "split, as asked";
}

/* Readies the devices that might do better than the chosen one, and now and then tries one. */
static void explore(struct scheduler *scheduler, const struct sched_job *job, struct choice *choice)
{
    const struct forecast *best = &choice->forecasts[0];
    double seconds = forecast_run(best);
    double bar = PROMISING * (forecast_finish(best) - best->setup);

    for (size_t i = 1; i < choice->count; i++) {
        const struct forecast *other = &choice->forecasts[i];
        bool breaks_chain = other->write_back > best->write_back;

        if (other->queue - other->setup + other->hoped > bar)
            continue;
        device_build(scheduler, other->kind, job_call(job));
        if (other->setup == 0 && other->queue <= best->queue + seconds &&
            other->hoped <= PROMISING * seconds &&
            curve_wants_trial(&other->kind->curve, other->nominal, seconds, other->hoped,
                              forecast_run(other), breaks_chain)) {
            choose_one(choice, i, "a trial, to measure the device again");
            choice->is_trial = true;
            return;
        }
    }
}

/* Starts to fetch what the job reads from other devices, so that its own need not wait for that. */
static void prefetch(struct scheduler *scheduler, const struct sched_job *job)
{
    for (size_t i = 0; i < job->claim_count; i++) {
        const struct claim *claim = &job->claims[i];

        if (!claim->array || !(claim->access & ACCESS_READ))
            continue;
        list_for_each (copy, &claim->array->copies, struct copy, array_link)
            if (job->seat_count > 1 || copy->device != job->seats[0].flow->device)
                copy_send_home(scheduler, copy, claim->region);
    }
}

static bool seat_job(struct scheduler *scheduler, struct sched_job *job,
                     const struct choice *choice, struct error *error)
{
    struct job_facts *facts = &job->facts;
    struct estimate *estimates = malloc(choice->count * sizeof *estimates);

    if (!estimates)
        return error_no_memory(error);
    if (!seats_open(scheduler, job, choice->forecasts, choice->shares, choice->chosen, error)) {
        free(estimates);
        return false;
    }
    for (size_t i = 0; i < choice->count; i++) {
        const struct forecast *forecast = &choice->forecasts[i];

        estimates[i] =
            (struct estimate){forecast->device->index, forecast->queue, forecast->transfer,
                              forecast->compute, i < choice->chosen ? choice->shares[i] : 0};
    }
    prefetch(scheduler, job);
    job->seats[0].is_trial = choice->is_trial;
    free(facts->estimates);
    facts->estimates = estimates;
    facts->estimate_count = choice->count;
    facts->predicted_seconds = choice->seconds;
    facts->placement = choice->reason;
    return true;
}

/* With `to_follow`, the job is placed only if that device alone is the best place for it. */
enum placed place_job(struct scheduler *scheduler, struct sched_job *job,
                      const struct sched_device *to_follow, struct error *error)
{
    struct choice choice;

    if (!gather(scheduler, job, &choice, error))
        return PLACED_NEVER;
    for (size_t i = 0; i < choice.count && to_follow; i++) {
        struct forecast *forecast = &choice.forecasts[i];

        if (forecast->device != to_follow)
            forecast->queue =
                MAX(forecast->queue, forecast_flights(scheduler, to_follow)) + forecast->trip;
    }

    choice.is_trial = false;
    choose_earliest(&choice);
    if (choice.count > 1 && work_spread(job) == SPREAD_ALWAYS)
        force_split(&choice, work_most_devices(job));
    else if (choice.count > 1 && work_spread(job) == SPREAD_IF_FASTER)
        consider_split(&choice, work_most_devices(job));
    if (to_follow && (choice.chosen > 1 || choice.forecasts[0].device != to_follow))
        return PLACED_NOT_YET;
    if (!to_follow && choice.chosen == 1)
        explore(scheduler, job, &choice);
    if (job->procedure && !grants_are_free(scheduler, job, choice.forecasts, choice.chosen))
        return PLACED_NOT_YET;
    return seat_job(scheduler, job, &choice, error) ? PLACED : PLACED_NEVER;
}

/* Stealing */

static bool is_movable(const struct seat *seat, const struct sched_device *thief)
{
    const struct sched_job *job = seat->job;

    return !job->procedure && job->seat_count == 1 && !job->has_begun && !seat->is_trial &&
           list_empty(&job->prerequisites) && (job->devices & ~job->shunned & device_bit(thief));
}

/*
 * Forecasts a seat's job on the thief and where it is, and returns the time that a move would save.
 * One near the end of a line is taken to wait for all of it, which is rescaled by what has been
 * learnt since the seat was predicted.
 */
static double gain_of_moving(const struct scheduler *scheduler, const struct seat *seat,
                             struct sched_device *thief, struct forecast *forecasts)
{
    struct sched_device *victim = seat->flow->device;
    struct forecast *moved = &forecasts[0];
    struct forecast *staying = &forecasts[1];

    if (!forecast_job(scheduler, seat->job, thief, moved) ||
        !forecast_job(scheduler, seat->job, victim, staying) ||
        moved->kind->programs == PROGRAM_BROKEN)
        return 0;

    double ahead = MAX(victim->backlog_seconds - seat->backlog_seconds, 0);
    staying->queue = staying->setup + forecast_flights(scheduler, victim) +
                     ahead * staying->compute / seat->compute_seconds;
    return WORTHWHILE * forecast_finish(staying) - forecast_finish(moved);
}

bool place_by_stealing(struct scheduler *scheduler, struct sched_device *thief)
{
    struct choice choice;
    struct sched_job *best = NULL;
    double best_gain = 0;

    for (int i = 0; i < scheduler->device_count; i++) {
        struct list *seats = &scheduler->devices[i]->seats;
        struct list *link = seats->prev;

        for (int depth = 0; depth < STEAL_DEPTH && link != seats; depth++, link = link->prev) {
            struct seat *seat = CONTAINER_OF(link, struct seat, device_link);
            struct forecast forecasts[2];

            if (!is_movable(seat, thief))
                continue;

            double gain = gain_of_moving(scheduler, seat, thief, forecasts);
            if (gain > best_gain) {
                best = seat->job;
                best_gain = gain;
                choice.forecasts[0] = forecasts[0];
                choice.forecasts[1] = forecasts[1];
            }
            if (gain > 0)
                break;
        }
    }
    if (!best)
        return false;
    choice.count = 2;
    choice.is_trial = false;
    choose_one(&choice, 0, "taken over by an idle device");
    return seat_job(scheduler, best, &choice, &(struct error){0});
}
