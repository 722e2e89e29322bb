#include "kernels/mapreduce/batch.h"

#include <string.h>

#define COLUMN_ALIGNMENT 128

static uint64_t ends_bytes(uint64_t count, uint32_t width)
{
    return width > 0 ? 0 : count * sizeof(ulong);
}

uint64_t batch_bytes(struct hcd_amount amount, uint32_t key_width, uint32_t value_width)
{
    return amount.key_bytes + ends_bytes(amount.pairs, key_width) + amount.value_bytes +
           ends_bytes(amount.pairs, value_width);
}

static uint64_t after(uint64_t start, uint64_t bytes)
{
    return start + ROUND_UP(bytes, COLUMN_ALIGNMENT);
}

/* With groups, there are that many keys. */
static bool place(struct session *session, struct batch *batch, struct depot *depot,
                  uint32_t value_width, uint64_t groups, struct error *error)
{
    struct hcd_amount amount = batch->amount;
    struct hcd_layout *layout = &batch->layout;

    layout->keys = 0;
    layout->key_ends = after(layout->keys, amount.key_bytes);
    layout->values = after(layout->key_ends, ends_bytes(groups > 0 ? groups : amount.pairs,
                                                        session->setup->key.bytes));
    layout->value_ends = after(layout->values, amount.value_bytes);
    layout->group_ends = after(layout->value_ends, ends_bytes(amount.pairs, value_width));
    if (!session_reserve(session, depot, after(layout->group_ends, ends_bytes(groups, 0)),
                         groups > 0 ? "reduce takes all values of a key at once, unless there is a "
                                      "combine, and one key has too many"
                                    : "a key or a value is too long",
                         error))
        return false;
    batch->memory = depot->memory;
    return true;
}

bool batch_place(struct session *session, struct batch *batch, struct depot *depot,
                 uint32_t value_width, struct error *error)
{
    return place(session, batch, depot, value_width, 0, error);
}

static struct hcd_amount amount_of(struct stretch stretch)
{
    const struct run *run = stretch.run;
    uint64_t first = run_first_value(run, stretch.begin), last = run_first_value(run, stretch.end);

    return (struct hcd_amount){
        last - first,
        column_offset(&run->keys, stretch.end) - column_offset(&run->keys, stretch.begin),
        column_offset(&run->values, last) - column_offset(&run->values, first)};
}

static uint64_t bytes_of(struct stretch stretch)
{
    const struct run *run = stretch.run;

    return batch_bytes(amount_of(stretch), run->keys.width, run->values.width) +
           (run->group_ends.size > 0 ? ends_bytes(stretch.end - stretch.begin, 0) : 0);
}

struct stretch stretch_within(const struct run *run, uint64_t begin, uint64_t bytes, uint64_t keys)
{
    uint64_t low = begin + 1, high = MIN(begin + keys, run->keys.count);

    while (low < high) {
        uint64_t middle = (low + high + 1) / 2;

        if (bytes_of((struct stretch){run, begin, middle}) <= bytes)
            low = middle;
        else
            high = middle - 1;
    }
    return (struct stretch){run, begin, low};
}

/* Copies ends `begin` to `end`, counted as if what is before the first of them were `base`. */
static void pack_ends(char *to, const struct tape *ends, uint64_t begin, uint64_t end,
                      uint64_t base)
{
    uint64_t shift = base - tape_end_before(ends, begin);

    for (uint64_t i = begin; i < end; i++)
        ((uint64_t *)to)[i - begin] = tape_end_before(ends, i + 1) + shift;
}

/* Where a column lies in a batch's image, and how much it holds so far. */
struct filling {
    char *items, *ends;
    uint64_t count, bytes;
};

static void pack_items(struct filling *filling, const struct column *column, uint64_t begin,
                       uint64_t end)
{
    uint64_t start = column_offset(column, begin), bytes = column_offset(column, end) - start;

    if (bytes > 0)
        memcpy(filling->items + filling->bytes, column->bytes.bytes + start, bytes);
    if (column->width == 0)
        pack_ends(filling->ends + ends_bytes(filling->count, 0), &column->ends, begin, end,
                  filling->bytes);
    filling->count += end - begin;
    filling->bytes += bytes;
}

/* The batch is put together on the host, since a merge would take a hundred small uploads. */
bool batch_upload(struct session *session, struct batch *batch, const struct stretch *stretches,
                  size_t count, struct error *error)
{
    const struct run *first = stretches->run;
    uint64_t groups = first->group_ends.size > 0 ? stretches->end - stretches->begin : 0;

    *batch = (struct batch){0};
    for (size_t i = 0; i < count; i++) {
        struct hcd_amount amount = amount_of(stretches[i]);

        batch->amount.pairs += amount.pairs;
        batch->amount.key_bytes += amount.key_bytes;
        batch->amount.value_bytes += amount.value_bytes;
    }
    if (batch->amount.pairs > INT32_MAX)
        return error_set(error, ERROR_TOO_LARGE, "a function can be given %d values, not %llu",
                         INT32_MAX, (unsigned long long)batch->amount.pairs);
    if (!place(session, batch, &session->raw, first->values.width, groups, error))
        return false;

    struct hcd_layout layout = batch->layout;
    session->image.size = 0;
    char *image = tape_extend(&session->image, layout.group_ends + ends_bytes(groups, 0), error);
    if (!image)
        return false;

    struct filling keys = {image + layout.keys, image + layout.key_ends, 0, 0};
    struct filling values = {image + layout.values, image + layout.value_ends, 0, 0};
    for (const struct stretch *next = stretches; next < stretches + count; next++) {
        pack_items(&keys, &next->run->keys, next->begin, next->end);
        pack_items(&values, &next->run->values, run_first_value(next->run, next->begin),
                   run_first_value(next->run, next->end));
    }
    if (groups > 0)
        pack_ends(image + layout.group_ends, &first->group_ends, stretches->begin, stretches->end,
                  0);
    return engine_upload(session->call, batch->memory, 0, image, session->image.size, error);
}

static bool download_tape(struct session *session, cl_mem memory, uint64_t offset, uint64_t bytes,
                          struct tape *tape, struct error *error)
{
    void *room = tape_extend(tape, bytes, error);

    return room && engine_download(session->call, room, memory, offset, bytes, error);
}

bool batch_download(struct session *session, const struct batch *batch, struct run *run,
                    struct error *error)
{
    struct hcd_layout layout = batch->layout;
    struct hcd_amount amount = batch->amount;

    if (!download_tape(session, batch->memory, layout.keys, amount.key_bytes, &run->keys.bytes,
                       error) ||
        !download_tape(session, batch->memory, layout.key_ends,
                       ends_bytes(amount.pairs, run->keys.width), &run->keys.ends, error) ||
        !download_tape(session, batch->memory, layout.values, amount.value_bytes,
                       &run->values.bytes, error) ||
        !download_tape(session, batch->memory, layout.value_ends,
                       ends_bytes(amount.pairs, run->values.width), &run->values.ends, error))
        return false;
    column_adopt(&run->keys, amount.pairs);
    column_adopt(&run->values, amount.pairs);
    run->largest = MAX(run->largest, batch->largest);
    return true;
}
