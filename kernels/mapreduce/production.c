#include "kernels/mapreduce/production.h"

#include <assert.h>
#include <string.h>

static bool launch(struct session *session, const struct production *production,
                   struct error *error)
{
    return session_send_status(session, error) &&
           session_launch(session, production->kernel, production->window.items,
                          production->arguments, production->argument_count, error);
}

bool production_start(struct session *session, struct production *production,
                      const struct producer *producer, struct error *error)
{
    const struct argument common[PRODUCER_ARGUMENTS] = {
        ARG(production->window), ARG(production->tallies.memory), ARG(production->to),
        ARG(session->status_depot.memory)};
    uint items = (uint)MAX(MIN(producer->items, session->budget.writers), 1);

    assert(PRODUCER_ARGUMENTS + producer->argument_count <= COUNT_OF(production->arguments));
    *production = (struct production){
        .kernel = producer->kernel,
        .argument_count = PRODUCER_ARGUMENTS + producer->argument_count,
        .value_width = producer->value_width,
        .tallies = production->tallies,
        .window = {.is_counting = true, .items = items},
        .to = session->status_depot.memory, /* any buffer will do while nothing is written */
    };
    memcpy(production->arguments, common, sizeof common);
    memcpy(production->arguments + PRODUCER_ARGUMENTS, producer->arguments,
           producer->argument_count * sizeof *producer->arguments);

    const struct argument scan[] = {ARG(production->tallies.memory), ARG(items),
                                    ARG(session->status_depot.memory)};
    return session_reserve(session, &production->tallies,
                           (session->budget.writers + 1) * sizeof(struct hcd_tally), "the tallies",
                           error) &&
           launch(session, production, error) &&
           session_launch(session, "hcd_scan", 1, scan, COUNT_OF(scan), error);
}

bool production_take_count(struct session *session, struct production *production,
                           struct error *error)
{
    if (!session_read_status(session, error))
        return false;
    production->total = session->status.total;
    production->largest_key = session->status.largest_key;
    production->largest_value = session->status.largest_value;
    return MAX(production->largest_key, production->largest_value) <= MAPREDUCE_PIECE_BYTES ||
           error_set(error, ERROR_TOO_LARGE, "a key or a value must be under 2 GiB");
}

static uint64_t part_of(uint64_t whole, double part, uint64_t least)
{
    return MIN(whole, MAX((uint64_t)((double)whole * part), least));
}

/* All that is left, if it fits; or else the same part of each column, and room for any one pair. */
static struct hcd_amount choose_room(const struct session *session,
                                     const struct production *production)
{
    struct hcd_amount total = production->total, done = production->done;
    struct hcd_amount left = {total.pairs - done.pairs, total.key_bytes - done.key_bytes,
                              total.value_bytes - done.value_bytes};
    uint32_t key_width = session->setup->key.bytes, value_width = production->value_width;
    double part =
        MIN((double)session->budget.batch_bytes / (double)batch_bytes(left, key_width, value_width),
            (double)session->budget.batch_pairs / (double)left.pairs);

    if (part >= 1)
        return left;

    uint64_t pairs = part_of(left.pairs, part, 1);
    return (struct hcd_amount){
        pairs,
        key_width ? pairs * key_width : part_of(left.key_bytes, part, production->largest_key),
        value_width ? pairs * value_width
                    : part_of(left.value_bytes, part, production->largest_value)};
}

bool production_write(struct session *session, struct production *production, struct depot *depot,
                      struct batch *batch, struct error *error)
{
    struct hcd_window *window = &production->window;

    *batch = (struct batch){.amount = choose_room(session, production),
                            .largest = production->largest_key + production->largest_value};
    if (!batch_place(session, batch, depot, production->value_width, error))
        return false;
    *window =
        (struct hcd_window){production->done, batch->amount, batch->layout, false, window->items};
    production->to = batch->memory;
    session->status.stop = window->room;
    if (!launch(session, production, error) || !session_read_status(session, error))
        return false;

    batch->amount = session->status.stop;
    production->done.pairs += batch->amount.pairs;
    production->done.key_bytes += batch->amount.key_bytes;
    production->done.value_bytes += batch->amount.value_bytes;
    return batch->amount.pairs > 0 ||
           error_set(error, ERROR_PROGRAM_FAILED, "%s emitted differently the second time",
                     session->setup->program.file);
}
