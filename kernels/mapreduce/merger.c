#include "kernels/mapreduce/merger.h"

#include <stdlib.h>
#include <string.h>

static int compare_origins(const void *left, const void *right)
{
    struct origin a = ((const struct run *)left)->origin, b = ((const struct run *)right)->origin;

    if (a.input != b.input)
        return a.input < b.input ? -1 : 1;
    if (a.position != b.position)
        return a.position < b.position ? -1 : 1;
    return (a.window > b.window) - (a.window < b.window);
}

bool merger_begin(struct session *session, struct merger *merger, struct error *error)
{
    *merger = (struct merger){0};
    if (session->run_count == 0)
        return session_add_run(session, (struct origin){0}, error);
    qsort(session->runs, session->run_count, sizeof *session->runs, compare_origins);
    return true;
}

static void remove_runs(struct session *session, size_t first, size_t count)
{
    struct run *runs = session->runs + first;

    for (size_t i = 0; i < count; i++)
        run_clear(&runs[i]);
    session->run_count -= count;
    memmove(runs, runs + count, (session->run_count - first) * sizeof *runs);
}

/* As many as a batch can hold a pair of, whichever pairs those are. */
static void choose_runs(const struct session *session, struct merger *merger)
{
    size_t first = merger->first + 1 < session->run_count ? merger->first : 0;
    uint64_t bytes = 0;

    *merger = (struct merger){first, .merged = session_empty_run(session, session->setup->value)};
    for (; merger->count < MIN(session->run_count - first, HCD_FAN_IN); merger->count++) {
        bytes += session->runs[first + merger->count].largest;
        if (merger->count >= 2 && bytes > session->budget.batch_bytes / 2)
            break;
    }
}

static void replace_runs(struct session *session, struct merger *merger)
{
    remove_runs(session, merger->first + 1, merger->count - 1);
    run_clear(&session->runs[merger->first]);
    session->runs[merger->first] = merger->merged;
    *merger = (struct merger){.first = merger->first + 1};
}

static size_t find_heads(const struct session *session, const struct merger *merger,
                         struct stretch *heads)
{
    const struct run *runs = session->runs + merger->first;
    uint64_t left = 0;
    size_t count = 0;

    for (size_t i = 0; i < merger->count; i++)
        left += runs[i].keys.count - merger->taken[i];

    /* Half is shared evenly, and half by length, since longer runs are likely to be denser. */
    for (size_t i = 0; i < merger->count; i++) {
        uint64_t own = runs[i].keys.count - merger->taken[i];

        if (own == 0)
            continue;

        double share = 0.5 / (double)merger->count + 0.5 * (double)own / (double)left;
        heads[count++] = stretch_within(&runs[i], merger->taken[i],
                                        (uint64_t)(share * (double)session->budget.batch_bytes),
                                        (uint64_t)(share * (double)session->budget.batch_pairs));
    }
    return count;
}

static bool merge_heads(struct session *session, struct merger *merger, struct shuffle *shuffle,
                        const struct stretch *heads, uint count, struct error *error)
{
    struct hcd_part *parts = session->status.parts;
    const struct argument arguments[] = {ARG(shuffle->raw.memory), ARG(shuffle->raw.layout),
                                         ARG(count), ARG(session->status_depot.memory)};

    for (uint i = 0, first = 0; i < count; first += parts[i++].count)
        parts[i] = (struct hcd_part){first, (uint)(heads[i].end - heads[i].begin),
                                     heads[i].end < heads[i].run->keys.count, 0};
    if (!batch_upload(session, &shuffle->raw, heads, count, error) ||
        !session_send_status(session, error) ||
        !session_launch(session, "hcd_cut", count, arguments, COUNT_OF(arguments), error) ||
        !session_read_status(session, error))
        return false;
    for (uint i = 0; i < count; i++)
        merger->taken[heads[i].run - (session->runs + merger->first)] += parts[i].taken;
    return shuffle_merge(session, shuffle, count, &merger->merged, error);
}

bool merger_step(struct session *session, struct merger *merger, struct shuffle *shuffle,
                 struct error *error)
{
    struct stretch heads[HCD_FAN_IN];

    if (session->setup->program.order == KEYS_UNSORTED) {
        if (!run_append(&session->runs[0], &session->runs[1], error))
            return false;
        remove_runs(session, 1, 1);
        return true;
    }
    if (merger->count == 0)
        choose_runs(session, merger);

    size_t count = find_heads(session, merger, heads);
    if (count > 0)
        return merge_heads(session, merger, shuffle, heads, (uint)count, error);
    replace_runs(session, merger);
    return true;
}
