#include "kernels/mapreduce/combiner.h"

#define MOST_BITS 30
#define MOST_HEAP_WORDS (1U << 30)
#define LEAST_CPU_BITS 8 /* so that half of the slots can take a whole queue */
#define LEAST_GPU_BITS 4
#define FIRST_CPU_TABLE_BYTES (512 * KIB)
#define FIRST_COMMON_TABLE_BYTES (64 * MIB)
#define SMALL_TABLE_BYTES (8 * MIB)
#define BYTES_PER_TABLE (4 * KIB) /* of input, that make one more worth having */
#define SLOTS_PER_WRITER 16
#define REHEARSED_BYTES MIB /* of a larger input, only a sample is */
#define SAMPLING_ITEMS 16

static uint bits_within(uint64_t slots, uint least)
{
    return MIN(MAX((uint)(63 - __builtin_clzll(slots | 1)), least), MOST_BITS);
}

static uint64_t slot_count(const struct combiner *combiner)
{
    return (uint64_t)combiner->form.tables << combiner->form.bits;
}

static bool is_small(const struct combiner *combiner)
{
    return combiner->slot_bytes << combiner->form.bits < SMALL_TABLE_BYTES;
}

static uint most_heap_words(const struct session *session)
{
    return (uint)MIN(session->budget.heap_bytes / sizeof(ulong), MOST_HEAP_WORDS);
}

void combiner_plan(const struct session *session, struct combiner *combiner)
{
    const struct mapreduce_setup *setup = session->setup;
    const struct build_form *form = &session->form;
    uint64_t units = (uint64_t)MAX(session->call->stay->device->info.compute_units, 1);
    uint least_bits = form->is_cpu ? LEAST_CPU_BITS : LEAST_GPU_BITS;
    uint64_t first_bytes = form->is_table_common ? FIRST_COMMON_TABLE_BYTES
                           : form->is_cpu        ? FIRST_CPU_TABLE_BYTES
                                                 : 0;

    combiner->slot_bytes = 2 * sizeof(ulong) + ROUND_UP(setup->value.bytes, sizeof(ulong));
    if (form->is_table_common && setup->program.combine_adds)
        combiner->slot_bytes -= sizeof(ulong);

    uint64_t most_slots = session->budget.slots_bytes / combiner->slot_bytes;
    uint64_t tables = MIN(MIN(units * form->lanes, session->budget.items),
                          MIN(most_slots >> least_bits, setup->input_bytes / BYTES_PER_TABLE));
    combiner->form.tables = form->is_table_common ? 1 : (uint)MAX(tables, 1);
    combiner->items = form->is_table_common ? session->budget.items : combiner->form.tables;
    combiner->most_bits = bits_within(most_slots / combiner->form.tables, least_bits);
    combiner->form.bits = MIN(
        bits_within(MIN(first_bytes, 4 * setup->input_bytes) / combiner->slot_bytes, least_bits),
        combiner->most_bits);
    combiner->form.heap_words = (uint)MIN(slot_count(combiner), most_heap_words(session));
}

static bool clear_slots(struct session *session, const struct combiner *combiner,
                        struct error *error)
{
    cl_command_queue queue = engine_queue(session->call, error);
    uint64_t bytes = slot_count(combiner) * combiner->slot_bytes;

    return queue && opencl_check(opencl_clear(queue, combiner->slots.memory, bytes),
                                 "clearing a table", error);
}

/* Makes tables of the present form, with what old ones held unless `old_bits` is 0. */
static bool renew(struct session *session, struct combiner *combiner, cl_mem old, uint old_bits,
                  struct error *error)
{
    bool is_common = session->form.is_table_common;

    /* A collision costs a CPU a mispredicted branch, so tables stay sparse while that is cheap. */
    bool is_sparse =
        session->form.is_cpu && is_small(combiner) && combiner->form.bits < combiner->most_bits;
    combiner->form.most_keys = 1U << (combiner->form.bits - (is_sparse ? 3 : 1));
    if (!session_reserve(session, &combiner->slots, slot_count(combiner) * combiner->slot_bytes,
                         "the table", error) ||
        (is_common && !clear_slots(session, combiner, error)))
        return false;

    cl_mem from = old ? old : combiner->slots.memory;
    const struct argument arguments[] = {ARG(combiner->form), ARG(combiner->slots.memory),
                                         ARG(old_bits), ARG(from), ARG(combiner->places.memory)};
    return (is_common && !old) || session_launch(session, "hcd_renew", combiner->items, arguments,
                                                 COUNT_OF(arguments) - is_common, error);
}

static bool reserve_heap(struct session *session, struct combiner *combiner, struct error *error)
{
    return session_reserve(session, &combiner->heap, combiner->form.heap_words * sizeof(ulong),
                           "a key is too long", error);
}

static bool open_tables(struct session *session, struct combiner *combiner, struct error *error)
{
    uint64_t places = ROUND_UP(combiner->items, session->form.lanes);

    session->status.keys = session->status.heap_words = 0;
    combiner->is_in_use = true;
    return session_reserve(session, &combiner->places, places * sizeof(struct hcd_place),
                           "the table", error) &&
           reserve_heap(session, combiner, error) && renew(session, combiner, NULL, 0, error);
}

/* The applications are known to pass, and are spared the kernel's build. */
static bool rehearse(struct session *session, struct combiner *combiner, const struct feed *feed,
                     struct error *error)
{
    uint is_sample = session->setup->input_bytes > REHEARSED_BYTES || feed->piece.round > 0;
    uint64_t items = is_sample ? MIN(session->budget.items, SAMPLING_ITEMS) : combiner->items;
    struct argument arguments[2 + FEED_ARGUMENTS] = {ARG(is_sample),
                                                     ARG(session->status_depot.memory)};

    if (!session->setup->is_users || feed->piece.is_resumed ||
        (is_sample && combiner->has_rehearsed))
        return true;
    combiner->has_rehearsed = true;
    feed_arguments(session, feed, arguments + 2);
    return session_launch(session, "hcd_rehearse", items, arguments, COUNT_OF(arguments), error);
}

bool combiner_start(struct session *session, struct combiner *combiner, const struct feed *feed,
                    struct error *error)
{
    struct argument arguments[6 + FEED_ARGUMENTS] = {
        ARG(combiner->form),        ARG(combiner->slots.memory),
        ARG(combiner->heap.memory), ARG(combiner->places.memory),
        ARG(combiner->items),       ARG(session->status_depot.memory)};

    feed_arguments(session, feed, arguments + 6);
    if (!feed->piece.is_resumed)
        session->status.next_slice = 0;
    return (combiner->is_in_use || open_tables(session, combiner, error)) &&
           session_send_status(session, error) && rehearse(session, combiner, feed, error) &&
           session_launch(session, "hcd_map", combiner->items, arguments, COUNT_OF(arguments),
                          error);
}

static bool grow_slots(struct session *session, struct combiner *combiner, struct error *error)
{
    struct depot old = combiner->slots;
    uint old_bits = combiner->form.bits;
    uint more_bits = is_small(combiner) || !session->form.is_cpu ? 2 : 1;

    combiner->slots = (struct depot){0};
    combiner->form.bits = MIN(old_bits + more_bits, combiner->most_bits);

    bool succeeded = renew(session, combiner, old.memory, old_bits, error);
    session_release(session, &old);
    return succeeded;
}

static bool grow_heap(struct session *session, struct combiner *combiner, uint words,
                      struct error *error)
{
    struct depot old = combiner->heap;
    cl_command_queue queue = engine_queue(session->call, error);
    uint used = MIN(session->status.heap_words, combiner->form.heap_words);

    session->status.heap_words = used;
    combiner->heap = (struct depot){0};
    combiner->form.heap_words = words;

    bool succeeded =
        queue && reserve_heap(session, combiner, error) &&
        (used == 0 || opencl_check(clEnqueueCopyBuffer(queue, old.memory, combiner->heap.memory, 0,
                                                       0, used * sizeof(ulong), 0, NULL, NULL),
                                   "moving keys", error));
    session_release(session, &old);
    return succeeded;
}

bool combiner_finish(struct session *session, struct combiner *combiner, struct shuffle *shuffle,
                     bool *is_complete, struct error *error)
{
    bool lacks_slots = session->status.lacks_slots;
    uint64_t lacking = session->status.lacks_heap_words, words = combiner->form.heap_words;
    uint64_t grown = MIN(MAX(4 * words, words + lacking), most_heap_words(session));
    *is_complete = !lacks_slots && lacking == 0;
    if ((lacks_slots && combiner->form.bits == combiner->most_bits) ||
        (lacking > 0 && grown < words + lacking)) {
        combiner->form.heap_words = (uint)MAX(lacking > 0 ? MAX(grown, lacking) : 0, words);
        return combiner_flush(session, combiner, shuffle, error);
    }
    return (!lacks_slots || grow_slots(session, combiner, error)) &&
           (lacking == 0 || grow_heap(session, combiner, (uint)grown, error));
}

bool combiner_flush(struct session *session, struct combiner *combiner, struct shuffle *shuffle,
                    struct error *error)
{
    const struct argument arguments[] = {ARG(combiner->form), ARG(combiner->slots.memory),
                                         ARG(combiner->heap.memory)};
    struct producer producer = {"hcd_harvest", slot_count(combiner) / SLOTS_PER_WRITER,
                                session->setup->value.bytes, arguments, COUNT_OF(arguments)};
    bool unites = session->form.is_cpu && combiner->form.tables > 1;

    combiner->is_in_use = false;
    return (!unites || session_launch(session, "hcd_unite", combiner->form.tables, arguments,
                                      COUNT_OF(arguments), error)) &&
           production_start(session, &shuffle->source, &producer, error) &&
           production_take_count(session, &shuffle->source, error);
}

void combiner_release(struct session *session, struct combiner *combiner)
{
    session_release(session, &combiner->slots);
    session_release(session, &combiner->heap);
}
