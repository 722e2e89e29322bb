/*
 * Directs a MapReduce job through the steps of proto/ops/mapreduce/errands.h.
 *
 * Posts take ranges from the front of the inputs as they become free, each as much as it said that
 * it can map in an errand's time. A program that iterates goes through all of it in each round.
 */
#include "scheduler/plans/director.h"

#include "scheduler/plans/mapreduce/job.h"

#include <stdlib.h>
#include <string.h>

#define LEAST_MAILBOX_BYTES MIB
#define MOST_MAILBOX_BYTES (64 * MIB)
#define MOST_STRIDE_BYTES GIB
#define LAST_RANGES 32 /* ranges shrink towards the end, to this part of a post's share */

struct station {
    const struct post *post;
    enum mapreduce_step step;
    bool has_range, is_repeating;
    bool has_delivered; /* its runs of this round */
    uint64_t stride_bytes;
    uint32_t input;
    uint64_t begin, end;
    uint64_t parcel_bytes, sent_bytes;

    struct mapreduce_brief brief;
    struct assigned_operand visited[MAPREDUCE_PARAMS];
    size_t visited_count;
};

struct run {
    const struct procedure *procedure;
    const struct mapreduce_job *job;
    uint32_t round;
    bool is_last_round, is_done;

    /* What no post has taken yet starts here. */
    uint32_t input;
    uint64_t position;
    double units, taken_units, mapped_units;

    struct view mailbox;
    struct station *sender; /* whose parcel is passing through it */
    bool has_mail;

    struct view outputs[MAPREDUCE_OUTPUTS];
    struct station *leader;
    size_t count;
    struct station stations[];
};

static bool needs_doubles(const struct mapreduce_setup *setup)
{
    bool needs = setup->element == DTYPE_FLOAT64 || setup->key.dtype == DTYPE_FLOAT64 ||
                 setup->value.dtype == DTYPE_FLOAT64 || setup->result.dtype == DTYPE_FLOAT64;

    for (int i = 0; i < setup->program.param_count; i++)
        needs |= setup->program.params[i].type.dtype == DTYPE_FLOAT64;
    return needs;
}

/* More memory means fewer runs to merge, and longer records; but the grant is lost to others. */
static bool state_demand(const struct procedure *procedure, const struct device_info *device,
                         struct demand *demand, struct error *error)
{
    const struct mapreduce_setup *setup = ((const struct mapreduce_job *)procedure->detail)->setup;
    uint64_t pair_bytes = setup->key.bytes + MAX(setup->value.bytes, setup->result.bytes);
    uint64_t fair = MAX(device->memory_bytes / 4, MIN(device->memory_bytes / 4 * 3, 256 * MIB));

    if (needs_doubles(setup) && !device->has_doubles)
        return error_set(error, ERROR_NO_DEVICE, "%s uses float64, which %s lacks",
                         setup->program.file, device->id);
    if (setup->params_bytes > device->max_allocation)
        return error_set(error, ERROR_TOO_LARGE, "the params take %s, and %s has %s in one piece",
                         text_bytes(setup->params_bytes).text, device->id,
                         text_bytes(device->max_allocation).text);
    demand->least_bytes = setup->params_bytes + MIB + 4096 * pair_bytes +
                          2048 * (uint64_t)setup->program.scratch_bytes;
    demand->wanted_bytes =
        MAX(demand->least_bytes, MIN(demand->least_bytes + 64 * MIB + 128 * setup->input_bytes,
                                     setup->params_bytes + MIN(fair, 16 * GIB)));
    return true;
}

static void claim_range(struct run *run, struct station *station)
{
    const struct mapreduce_job *job = run->job;

    for (; run->input < job->input_count && run->position == job->inputs[run->input].units;
         run->input++)
        run->position = 0;
    station->has_range = run->input < job->input_count;
    if (!station->has_range)
        return;

    uint64_t units = MIN(station->stride_bytes / job->setup->unit_bytes,
                         job->inputs[run->input].units - run->position);
    double fair =
        MAX(run->units - run->taken_units, run->units / LAST_RANGES) * station->post->share;
    if (run->count > 1 && fair < (double)units)
        units = (uint64_t)fair;
    station->input = run->input;
    station->begin = run->position;
    station->end = run->position += MAX(units, 1);
    run->taken_units += (double)(station->end - station->begin);
}

/* Each post gets its first range now, so that one that is slow to start still takes part. */
static void begin_round(struct run *run)
{
    run->input = 0;
    run->position = 0;
    run->taken_units = run->mapped_units = 0;
    for (struct station *station = run->stations; station < run->stations + run->count; station++) {
        station->has_delivered = false;
        station->step = run->round == 0          ? MAPREDUCE_BUILD
                        : station == run->leader ? MAPREDUCE_MAP
                                                 : MAPREDUCE_LOAD;
        claim_range(run, station);
    }
}

static void *start(const struct procedure *procedure, const struct post *posts, size_t count,
                   struct error *error)
{
    static const uint64_t first_strides[CLASS_COUNT] = {MIB, 8 * MIB, 64 * KIB};
    struct run *run = calloc(1, sizeof *run + count * sizeof *run->stations);

    if (!run) {
        (void)error_no_memory(error);
        return NULL;
    }
    run->procedure = procedure;
    run->job = procedure->detail;
    run->count = count;
    run->leader = run->stations;
    for (uint32_t i = 0; i < run->job->input_count; i++)
        run->units += (double)run->job->inputs[i].units;
    for (size_t i = 0; i < count; i++) {
        run->stations[i].post = &posts[i];
        run->stations[i].stride_bytes = first_strides[posts[i].device->class];
        if (posts[i].share > run->leader->post->share)
            run->leader = &run->stations[i];
    }
    begin_round(run);
    return run;
}

static void visit(struct station *station, int operand, enum access access, const struct view *view)
{
    if (operand >= 0)
        station->visited[station->visited_count++] =
            (struct assigned_operand){operand, access, *view};
}

static void visit_input(const struct run *run, struct station *station)
{
    const struct mapreduce_input_part *input = &run->job->inputs[station->input];
    struct view view = run->procedure->operands[input->operand].view;

    if (run->job->is_cut)
        view = mapreduce_records(run->job->setup, view, input->first, input->first + input->units);
    visit(station, input->operand, ACCESS_READ, &view);
}

static void visit_params(const struct run *run, struct station *station, enum access access)
{
    const struct mapreduce_job *job = run->job;

    for (int i = 0; i < job->setup->program.param_count; i++) {
        if (access == ACCESS_WRITE || run->round > 0)
            visit(station, job->states[i], access, &job->state_views[i]);
        else if (job->params[i] >= 0)
            visit(station, job->params[i], access, &run->procedure->operands[job->params[i]].view);
    }
}

static void visit_mailbox(struct run *run, struct station *station, enum access access)
{
    const struct station *sender = run->sender;

    if (run->mailbox.rank == 0) {
        uint64_t bytes = MIN(MAX(sender->parcel_bytes, LEAST_MAILBOX_BYTES), MOST_MAILBOX_BYTES);
        run->mailbox = (struct view){DTYPE_UINT8, 1, .shape = {(int64_t)bytes}, .strides = {1}};
    }
    station->brief.begin = sender->sent_bytes;
    station->brief.end = MIN(sender->sent_bytes + view_bytes(&run->mailbox), sender->parcel_bytes);
    station->brief.parcel_bytes = sender->parcel_bytes;
    visit(station, run->job->mailbox, access, &run->mailbox);
}

static bool have_all_delivered(const struct run *run)
{
    for (size_t i = 0; i < run->count; i++)
        if (&run->stations[i] != run->leader && !run->stations[i].has_delivered)
            return false;
    return true;
}

/* Passes over a step that has nothing left to do. False if the post must wait. */
static bool find_step(struct run *run, struct station *station)
{
    if (station->step == MAPREDUCE_MAP && !station->has_range)
        claim_range(run, station);
    if (station->step == MAPREDUCE_MAP && !station->has_range)
        station->step = MAPREDUCE_DRAIN;
    if (station->step == MAPREDUCE_RECEIVE && have_all_delivered(run))
        station->step = MAPREDUCE_FINISH;
    if (station->step == MAPREDUCE_SEND && !run->sender)
        run->sender = station;
    if (station->step == MAPREDUCE_SEND)
        return run->sender == station && !run->has_mail;
    return station->step != MAPREDUCE_RECEIVE || run->has_mail;
}

static void describe_errand(struct run *run, struct station *station, struct assignment *assignment)
{
    const struct mapreduce_job *job = run->job;

    switch (station->step) {
    case MAPREDUCE_BUILD:
        *assignment = (struct assignment){true, .brief = job->setup, .brief_size = job->setup_size};
        break;
    case MAPREDUCE_LOAD:
    case MAPREDUCE_PUBLISH:
        visit_params(run, station, station->step == MAPREDUCE_LOAD ? ACCESS_READ : ACCESS_WRITE);
        break;
    case MAPREDUCE_MAP:
        visit_input(run, station);
        if (!station->is_repeating)
            assignment->traffic = MAPREDUCE_TRAFFIC * (double)job->setup->unit_bytes *
                                  (double)(station->end - station->begin);
        break;
    case MAPREDUCE_SEND:
    case MAPREDUCE_RECEIVE:
        visit_mailbox(run, station, station->step == MAPREDUCE_SEND ? ACCESS_WRITE : ACCESS_READ);
        break;
    case MAPREDUCE_WRITE:
        for (int i = 0; i < MAPREDUCE_OUTPUTS; i++)
            visit(station, job->outputs[i], station->is_repeating ? ACCESS_UPDATE : ACCESS_WRITE,
                  &run->outputs[i]);
        break;
    default:
        break;
    }
}

static enum cue next(void *context, size_t post, struct assignment *assignment)
{
    struct run *run = context;
    struct station *station = &run->stations[post];

    if (station->has_delivered)
        return run->is_last_round || !run->job->setup->program.has_iterate ? CUE_DONE : CUE_WAIT;
    if (run->is_done)
        return CUE_DONE;
    if (!find_step(run, station))
        return CUE_WAIT;
    station->brief = (struct mapreduce_brief){.step = station->step,
                                              .round = run->round,
                                              .input = station->input,
                                              .is_sent = station != run->leader,
                                              .begin = station->begin,
                                              .end = station->end};
    station->visited_count = 0;
    assignment->brief = &station->brief;
    assignment->brief_size = sizeof station->brief;
    describe_errand(run, station, assignment);
    assignment->visited = station->visited;
    assignment->visited_count = station->visited_count;
    return CUE_ERRAND;
}

static bool size_output(struct view *view, enum dtype dtype, uint64_t count, uint32_t length,
                        struct error *error)
{
    int64_t shape[] = {(int64_t)MIN(count, LIMIT_ARRAY_BYTES), length};

    return view_dense(view, dtype, length > 0 ? 2 : 1, shape, ORDER_C, error);
}

static bool size_outputs(struct run *run, const struct mapreduce_answer *answer,
                         struct error *error)
{
    struct mapreduce_field key = run->job->setup->key, value = run->job->setup->result;
    struct view *views = run->outputs;

    return size_output(&views[OUTPUT_KEYS], key.dtype, key.bytes ? answer->keys : answer->key_bytes,
                       key.length, error) &&
           size_output(&views[OUTPUT_VALUES], value.dtype,
                       value.bytes ? answer->values : answer->value_bytes, value.length, error) &&
           size_output(&views[OUTPUT_KEY_OFFSETS], DTYPE_INT64, answer->keys + 1, 0, error) &&
           size_output(&views[OUTPUT_VALUE_OFFSETS], DTYPE_INT64, answer->values + 1, 0, error) &&
           size_output(&views[OUTPUT_GROUP_OFFSETS], DTYPE_INT64, answer->keys + 1, 0, error);
}

static void note_receipt(struct run *run, uint64_t end)
{
    run->has_mail = false;
    run->sender->sent_bytes = end;
    if (end == run->sender->parcel_bytes) {
        run->sender->has_delivered = true;
        run->sender = NULL;
    }
}

static void next_round(struct run *run)
{
    run->round++;
    begin_round(run);
}

static bool end_step(struct run *run, struct station *station,
                     const struct mapreduce_answer *answer, struct error *error)
{
    bool iterates = run->job->setup->program.has_iterate;

    switch (station->step) {
    case MAPREDUCE_BUILD:
    case MAPREDUCE_LOAD:
        station->step++;
        break;
    case MAPREDUCE_MAP:
        station->has_range = false;
        run->mapped_units += (double)(station->end - station->begin);
        if (answer->stride_bytes > 0)
            station->stride_bytes = MIN(answer->stride_bytes, MOST_STRIDE_BYTES);
        break;
    case MAPREDUCE_DRAIN:
        station->step = station == run->leader ? MAPREDUCE_RECEIVE : MAPREDUCE_SEND;
        station->parcel_bytes = MIN(answer->parcel_bytes, LIMIT_ARRAY_BYTES);
        station->sent_bytes = 0;
        station->has_delivered = station != run->leader && answer->parcel_bytes == 0;
        break;
    case MAPREDUCE_SEND:
        run->has_mail = true;
        break;
    case MAPREDUCE_RECEIVE:
        note_receipt(run, station->brief.end);
        break;
    case MAPREDUCE_FINISH:
        run->is_last_round = !iterates || !answer->goes_on;
        station->step = iterates ? MAPREDUCE_PUBLISH : MAPREDUCE_WRITE;
        if (!run->is_last_round && run->count == 1)
            next_round(run);
        return !run->is_last_round || size_outputs(run, answer, error);
    case MAPREDUCE_PUBLISH:
        station->step = MAPREDUCE_WRITE;
        if (!run->is_last_round)
            next_round(run);
        break;
    case MAPREDUCE_WRITE:
        run->is_done = true;
        break;
    }
    return true;
}

static bool take(void *context, size_t post, const void *bytes, size_t size, struct error *error)
{
    struct run *run = context;
    struct mapreduce_answer answer;

    if (size != sizeof answer)
        return error_set(error, ERROR_KERNEL_FAILED, "the program has damaged its sandbox");
    memcpy(&answer, bytes, sizeof answer);
    run->stations[post].is_repeating = !answer.is_done;
    return !answer.is_done || end_step(run, &run->stations[post], &answer, error);
}

/* Merging is guessed to be a tenth. Of rounds, each takes a part of what is left. */
static double progress(const void *context)
{
    const struct run *run = context;
    double mapped = run->units > 0 ? run->mapped_units / run->units : 1;
    double rounds = run->round + mapped;

    return run->job->setup->program.has_iterate ? rounds / (rounds + 10) : 0.9 * mapped;
}

const struct director mapreduce_director = {mapreduce_check, state_demand, start, next, take,
                                            progress,        free,         NULL};
