#include "kernels/mapreduce/shuffle.h"

#define LEAST_CPU_SPAN 1024
#define GATHERED_TOGETHER 4
#define LEAST_AWAITED_ENTRIES (128 * KIB) /* all passes over fewer fit an errand's time */

bool shuffle_is_busy(const struct shuffle *shuffle)
{
    return production_has_more(&shuffle->source) || shuffle->is_sorting ||
           production_has_more(&shuffle->outflow);
}

static bool begin_sort(struct session *session, struct shuffle *shuffle, uint count, uint block,
                       struct run *target, struct error *error)
{
    uint cpu_span = MAX(CEIL_DIV(count, session->budget.writers), LEAST_CPU_SPAN);
    const struct argument arguments[] = {ARG(shuffle->raw.memory),
                                         ARG(shuffle->raw.layout),
                                         ARG(shuffle->count),
                                         ARG(shuffle->span),
                                         ARG(shuffle->width),
                                         ARG(shuffle->entries[0].memory),
                                         ARG(session->status_depot.memory)};

    shuffle->count = count;
    shuffle->span = session->form.is_cpu ? ROUND_UP(cpu_span, HCD_SORTED_BLOCK) : HCD_SORTED_BLOCK;
    shuffle->width = shuffle->part_count > 0 ? 1 : HCD_SORTED_BLOCK;
    shuffle->block = block;
    shuffle->target = target;
    shuffle->is_sorting = true;
    for (size_t i = 0; i < COUNT_OF(shuffle->entries); i++)
        if (!session_reserve(session, &shuffle->entries[i], count * sizeof(struct hcd_entry),
                             "sorting", error))
            return false;
    return session_send_status(session, error) &&
           session_launch(session, "hcd_enter", CEIL_DIV(count, shuffle->span), arguments,
                          COUNT_OF(arguments), error);
}

bool shuffle_merge(struct session *session, struct shuffle *shuffle, uint part_count,
                   struct run *target, struct error *error)
{
    uint count = 0;

    for (uint i = 0; i < part_count; i++)
        count += session->status.parts[i].taken;
    shuffle->part_count = part_count;
    return begin_sort(session, shuffle, count, 1, target, error);
}

static bool merge_lists(struct session *session, struct shuffle *shuffle, struct error *error)
{
    struct depot from = shuffle->entries[0], to = shuffle->entries[1];
    uint width = shuffle->width;
    const struct argument arguments[] = {ARG(shuffle->raw.memory),
                                         ARG(shuffle->raw.layout),
                                         ARG(shuffle->count),
                                         ARG(shuffle->span),
                                         ARG(width),
                                         ARG(shuffle->part_count),
                                         ARG(session->status_depot.memory),
                                         ARG(from.memory),
                                         ARG(to.memory)};

    shuffle->entries[0] = to;
    shuffle->entries[1] = from;
    shuffle->width *= 2;
    return session_launch(session, "hcd_merge", CEIL_DIV(shuffle->count, shuffle->span), arguments,
                          COUNT_OF(arguments), error) &&
           (shuffle->count < LEAST_AWAITED_ENTRIES || engine_wait(session->call, error));
}

static bool gather(struct session *session, struct shuffle *shuffle, struct error *error)
{
    const struct argument fold[] = {ARG(shuffle->raw.memory), ARG(shuffle->raw.layout),
                                    ARG(shuffle->count), ARG(shuffle->entries[0].memory)};
    const struct argument arguments[] = {ARG(shuffle->raw.memory), ARG(shuffle->raw.layout),
                                         ARG(shuffle->count), ARG(shuffle->block),
                                         ARG(shuffle->entries[0].memory)};
    struct producer producer = {"hcd_gather", shuffle->count / GATHERED_TOGETHER,
                                session->setup->value.bytes, arguments, COUNT_OF(arguments)};

    shuffle->is_sorting = false;
    return (shuffle->block == 1 ||
            session_launch(session, "hcd_fold", CEIL_DIV(shuffle->count, shuffle->block), fold,
                           COUNT_OF(fold), error)) &&
           production_start(session, &shuffle->outflow, &producer, error) &&
           production_take_count(session, &shuffle->outflow, error);
}

static bool take_batch(struct session *session, struct shuffle *shuffle, struct error *error)
{
    const struct build_form *form = &session->form;
    bool has_many_tables = form->has_table && !form->is_table_common && !form->is_cpu;
    struct run *run = session_add_run(session, shuffle->origin, error);

    shuffle->origin.window++;
    if (!run || !production_write(session, &shuffle->source, &session->raw, &shuffle->raw, error))
        return false;
    if (session->setup->program.order == KEYS_UNSORTED)
        return batch_download(session, &shuffle->raw, run, error);

    uint count = (uint)shuffle->raw.amount.pairs;
    session->status.parts[0] = (struct hcd_part){.count = count, .taken = count};
    shuffle->part_count = 0;
    return begin_sort(session, shuffle, count, has_many_tables ? HCD_FOLDED_BLOCK : 1, run, error);
}

bool shuffle_step(struct session *session, struct shuffle *shuffle, struct error *error)
{
    struct batch ready;

    if (production_has_more(&shuffle->outflow))
        return production_write(session, &shuffle->outflow, &session->ready, &ready, error) &&
               batch_download(session, &ready, shuffle->target, error);
    if (!shuffle->is_sorting)
        return take_batch(session, shuffle, error);

    uint whole = shuffle->part_count > 0 ? shuffle->part_count : shuffle->count;
    return shuffle->width < whole ? merge_lists(session, shuffle, error)
                                  : gather(session, shuffle, error);
}

void shuffle_release(struct session *session, struct shuffle *shuffle)
{
    for (size_t i = 0; i < COUNT_OF(shuffle->entries); i++)
        session_release(session, &shuffle->entries[i]);
}
