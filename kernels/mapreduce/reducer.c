#include "kernels/mapreduce/reducer.h"

#define GROUPED_AT_ONCE (256 * KIB)

/* What the last stage came to is what the next one works from. */
static void enter(const struct session *session, struct reducer *reducer, enum reducer_stage stage)
{
    const struct mapreduce_setup *setup = session->setup;

    reducer->stage = stage;
    if (stage == REDUCER_DONE)
        return;
    run_clear(&reducer->from);
    reducer->from = reducer->result;
    reducer->result =
        session_empty_run(session, stage == REDUCER_GROUPING_PAIRS ? setup->value : setup->result);
    reducer->next = 0;
}

static void enter_last_stage(const struct session *session, struct reducer *reducer)
{
    enter(session, reducer,
          session->setup->program.is_grouped ? REDUCER_GROUPING_RESULT : REDUCER_DONE);
}

static uint64_t bytes_of(const struct run *run)
{
    return run->keys.bytes.size + run->keys.ends.size + run->values.bytes.size +
           run->values.ends.size;
}

/* A batch beyond the usual size gets the memory that the earlier phases had. */
static void make_room(struct session *session, struct mapper *mapper, struct shuffle *shuffle,
                      uint64_t bytes)
{
    if (bytes <= session->budget.batch_bytes)
        return;
    mapper_release(session, mapper);
    shuffle_release(session, shuffle);
    session_release(session, &session->ready);
}

static bool iterate(struct session *session, struct reducer *reducer, struct shuffle *shuffle,
                    struct error *error)
{
    struct stretch all = {&reducer->result, 0, reducer->result.keys.count};
    uint count = (uint)all.end;
    const struct argument arguments[] = {
        ARG(shuffle->raw.memory),    ARG(shuffle->raw.layout),          ARG(count),
        ARG(session->round),         ARG(session->status_depot.memory), ARG(session->params.memory),
        ARG(session->scratch.memory)};

    if (!batch_upload(session, &shuffle->raw, &all, 1, error))
        return error_context(error, "iterate takes all %llu pairs at once",
                             (unsigned long long)all.end);
    if (!session_send_status(session, error) ||
        !session_launch(session, "hcd_iterate", 1, arguments, COUNT_OF(arguments), error) ||
        !session_read_status(session, error))
        return false;
    if (session->raw.bytes > 2 * session->budget.batch_bytes)
        session_release(session, &session->raw);
    reducer->goes_on = session->status.goes_on;
    return true;
}

static bool end_merging(struct session *session, struct reducer *reducer, struct mapper *mapper,
                        struct shuffle *shuffle, struct error *error)
{
    const struct mapreduce_program *program = &session->setup->program;

    reducer->result = session->runs[0];
    session->run_count = 0;
    if (program->has_iterate || program->has_reduce)
        make_room(session, mapper, shuffle, bytes_of(&reducer->result));
    if (program->has_iterate && !iterate(session, reducer, shuffle, error))
        return false;
    if (reducer->goes_on)
        enter(session, reducer, REDUCER_DONE);
    else if (program->has_reduce)
        enter(session, reducer, REDUCER_GROUPING_PAIRS);
    else
        enter_last_stage(session, reducer);
    return true;
}

static bool group(const struct session *session, struct reducer *reducer, enum reducer_stage then,
                  struct error *error)
{
    const struct mapreduce_program *program = &session->setup->program;
    uint64_t begin = reducer->next, count = reducer->from.keys.count;
    bool are_yields = program->has_reduce && then == REDUCER_DONE;

    reducer->next = MIN(begin + GROUPED_AT_ONCE, count);
    if (!run_group(&reducer->result, &reducer->from, begin, reducer->next,
                   program->is_distinct && !are_yields, error))
        return false;
    if (reducer->next == count)
        enter(session, reducer, then);
    return true;
}

static bool reduce(struct session *session, struct reducer *reducer, struct shuffle *shuffle,
                   struct error *error)
{
    if (reducer->next == reducer->from.keys.count) {
        run_clear(&reducer->from);
        enter_last_stage(session, reducer);
        return true;
    }

    struct stretch groups = stretch_within(
        &reducer->from, reducer->next, session->budget.batch_bytes, session->budget.batch_pairs);
    const struct argument arguments[] = {ARG(shuffle->raw.memory),    ARG(shuffle->raw.layout),
                                         ARG(reducer->group_count),   ARG(session->round),
                                         ARG(session->params.memory), ARG(session->scratch.memory)};
    struct producer producer = {"hcd_reduce", groups.end - groups.begin,
                                session->setup->result.bytes, arguments, COUNT_OF(arguments)};

    reducer->next = groups.end;
    reducer->group_count = (uint)producer.items;
    shuffle->target = &reducer->result;
    return batch_upload(session, &shuffle->raw, &groups, 1, error) &&
           production_start(session, &shuffle->outflow, &producer, error) &&
           production_take_count(session, &shuffle->outflow, error);
}

bool reducer_step(struct session *session, struct reducer *reducer, struct mapper *mapper,
                  struct shuffle *shuffle, struct error *error)
{
    switch (reducer->stage) {
    case REDUCER_IDLE:
        reducer->stage = REDUCER_MERGING;
        for (size_t i = 0; i < session->run_count; i++)
            make_room(session, mapper, shuffle, 2 * session->runs[i].largest);
        return merger_begin(session, &reducer->merger, error);
    case REDUCER_MERGING:
        return session->run_count > 1 ? merger_step(session, &reducer->merger, shuffle, error)
                                      : end_merging(session, reducer, mapper, shuffle, error);
    case REDUCER_GROUPING_PAIRS:
        return group(session, reducer, REDUCER_REDUCING, error);
    case REDUCER_REDUCING:
        return reduce(session, reducer, shuffle, error);
    case REDUCER_GROUPING_RESULT:
        return group(session, reducer, REDUCER_DONE, error);
    default:
        return true;
    }
}

void reducer_clear(struct reducer *reducer)
{
    run_clear(&reducer->merger.merged);
    run_clear(&reducer->from);
    run_clear(&reducer->result);
    *reducer = (struct reducer){0};
}
