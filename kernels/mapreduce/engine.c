/* The MapReduce engine: runs the errands of proto/ops/mapreduce/errands.h. See session.h. */
#include "kernels/mapreduce/assembly.h"
#include "kernels/mapreduce/bindings.h"
#include "kernels/mapreduce/elements.h"
#include "kernels/mapreduce/reducer.h"
#include "kernels/runtime/segment.h"
#include "proto/clock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define WRITTEN_AT_ONCE (4 * MIB)

/* A range is sized to take about its errand's time, so it should not be cut off just short. */
#define MAP_PATIENCE 1.5

struct state {
    struct session session;
    struct mapper mapper;
    struct shuffle shuffle;
    struct reducer reducer;
    struct tape parcel; /* runs on their way between posts */
    size_t written_outputs;
    uint64_t written_bytes; /* of the next */
};

/* Does a little, and sets answer->is_done if nothing is left. */
typedef bool step_function(struct state *state, const struct mapreduce_brief *brief,
                           struct mapreduce_answer *answer, struct error *error);

static bool load(struct state *state, const struct mapreduce_brief *brief,
                 struct mapreduce_answer *answer, struct error *error)
{
    answer->is_done = true;
    if (brief->round > 0)
        return bindings_move_states(&state->session, true, error);
    if (!session_furnish(&state->session, error))
        return false;
    if (state->session.form.has_table)
        combiner_plan(&state->session, &state->mapper.combiner);
    return bindings_load(&state->session, error);
}

static bool map(struct state *state, const struct mapreduce_brief *brief,
                struct mapreduce_answer *answer, struct error *error)
{
    (void)brief;
    if (!mapper_step(&state->session, &state->mapper, &state->shuffle, error))
        return false;
    answer->is_done = !state->mapper.has_range;
    if (answer->is_done)
        answer->stride_bytes = mapper_stride(&state->session, &state->mapper);
    return true;
}

static bool drain(struct state *state, const struct mapreduce_brief *brief,
                  struct mapreduce_answer *answer, struct error *error)
{
    struct session *session = &state->session;

    if (state->mapper.combiner.is_in_use)
        return combiner_flush(session, &state->mapper.combiner, &state->shuffle, error);
    if (brief->is_sent && session->run_count > 0) {
        struct run *run = &session->runs[--session->run_count];
        bool succeeded = run_pack(run, &state->parcel, error);

        run_clear(run);
        return succeeded;
    }
    answer->is_done = true;
    answer->parcel_bytes = state->parcel.size;
    return true;
}

static bool send_parcel(struct state *state, const struct mapreduce_brief *brief,
                        struct mapreduce_answer *answer, struct error *error)
{
    (void)error;
    memcpy(visited_start(state->session.call->visits), state->parcel.bytes + brief->begin,
           brief->end - brief->begin);
    if (brief->end == brief->parcel_bytes)
        tape_clear(&state->parcel);
    answer->is_done = true;
    return true;
}

static bool receive_parcel(struct state *state, const struct mapreduce_brief *brief,
                           struct mapreduce_answer *answer, struct error *error)
{
    answer->is_done = true;
    if (!tape_add(&state->parcel, visited_start(state->session.call->visits),
                  brief->end - brief->begin, error))
        return false;
    if (brief->end < brief->parcel_bytes)
        return true;
    for (size_t at = 0; at < state->parcel.size;) {
        struct run *run = session_add_run(&state->session, (struct origin){0}, error);

        if (!run || !run_unpack(run, &state->parcel, &at, error))
            return false;
    }
    tape_clear(&state->parcel);
    return true;
}

static bool finish(struct state *state, const struct mapreduce_brief *brief,
                   struct mapreduce_answer *answer, struct error *error)
{
    struct reducer *reducer = &state->reducer;
    const struct run *result = &reducer->result;

    (void)brief;
    if (reducer->stage != REDUCER_DONE)
        return reducer_step(&state->session, reducer, &state->mapper, &state->shuffle, error);
    *answer = (struct mapreduce_answer){.is_done = true,
                                        .goes_on = reducer->goes_on,
                                        .keys = result->keys.count,
                                        .key_bytes = result->keys.bytes.size,
                                        .values = result->values.count,
                                        .value_bytes = result->values.bytes.size};
    if (reducer->goes_on)
        reducer_clear(reducer);
    return true;
}

static bool publish(struct state *state, const struct mapreduce_brief *brief,
                    struct mapreduce_answer *answer, struct error *error)
{
    (void)brief;
    answer->is_done = true;
    return bindings_move_states(&state->session, false, error);
}

/* Making the pages all at once beats a fault for each. */
static void fill_fresh(char *to, const char *from, size_t size)
{
    size_t skew = (uintptr_t)to % SEGMENT_PAGE_BYTES;

    madvise(to - skew, skew + size, MADV_POPULATE_WRITE);
    memcpy(to, from, size);
}

static bool write_outputs(struct state *state, const struct mapreduce_brief *brief,
                          struct mapreduce_answer *answer, struct error *error)
{
    const struct run *result = &state->reducer.result;
    const struct tape *tapes[MAPREDUCE_OUTPUTS] = {&result->keys.bytes, &result->keys.ends,
                                                   &result->values.bytes, &result->values.ends,
                                                   &result->group_ends};
    const struct engine_call *call = state->session.call;
    const struct host_operand *visit = &call->visits[state->written_outputs];
    size_t output = 0;

    (void)brief, (void)error;
    for (size_t seen = 0;
         (seen += mapreduce_has_output(state->session.setup, output)) <= state->written_outputs;)
        output++;

    /* Offsets are a zero, and then the ends. */
    const struct tape *tape = tapes[output];
    uint64_t zeros = view_bytes(&visit->view) - tape->size;
    uint64_t size = MIN(tape->size - state->written_bytes, WRITTEN_AT_ONCE);
    if (zeros > 0)
        memset(visited_start(visit), 0, zeros);
    if (size > 0)
        fill_fresh(visited_start(visit) + zeros + state->written_bytes,
                   tape->bytes + state->written_bytes, size);
    state->written_bytes += size;
    if (state->written_bytes == tape->size) {
        state->written_bytes = 0;
        answer->is_done = ++state->written_outputs == call->visit_count;
    }
    return true;
}

static bool take_steps(struct state *state, struct mapreduce_answer *answer, struct error *error)
{
    static step_function *const steps[] = {
        [MAPREDUCE_LOAD] = load,       [MAPREDUCE_MAP] = map,
        [MAPREDUCE_DRAIN] = drain,     [MAPREDUCE_SEND] = send_parcel,
        [MAPREDUCE_FINISH] = finish,   [MAPREDUCE_RECEIVE] = receive_parcel,
        [MAPREDUCE_PUBLISH] = publish, [MAPREDUCE_WRITE] = write_outputs,
    };
    struct session *session = &state->session;
    const struct mapreduce_brief *brief = session->call->brief;
    bool maps = brief->step == MAPREDUCE_MAP;
    double deadline = clock_seconds() + session->call->seconds * (maps ? MAP_PATIENCE : 1);

    session->round = brief->round;
    if (maps && !mapper_visit(session, &state->mapper, &state->shuffle, brief, error))
        return false;
    do {
        if (shuffle_is_busy(&state->shuffle) ? !shuffle_step(session, &state->shuffle, error)
                                             : !steps[brief->step](state, brief, answer, error))
            return false;
    } while (!answer->is_done && clock_seconds() < deadline && !session->call->stay->is_abandoned);
    return true;
}

static bool run(struct engine_call *call, struct error *error)
{
    struct mapreduce_answer answer = {.is_done = call->is_aside};
    struct state *state = call->stay->state;

    if (!state && !(call->stay->state = state = calloc(1, sizeof *state)))
        return error_no_memory(error);
    state->session.call = call;
    if (call->is_aside
            ? !session_open(&state->session, error) || !assembly_build(&state->session, error)
            : !take_steps(state, &answer, error))
        return false;
    return msgpack_sbuffer_write(&call->answer, (const char *)&answer, sizeof answer) == 0 ||
           error_no_memory(error);
}

static void end(struct stay *stay)
{
    struct state *state = stay->state;

    tape_clear(&state->parcel);
    reducer_clear(&state->reducer);
    session_close(&state->session);
    free(state);
}

const struct engine mapreduce_engine = {run, end};
