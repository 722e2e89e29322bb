#include "proto/scan.h"

#include "proto/text.h"

#include <inttypes.h>

enum counted { COUNTS_BYTES, COUNTS_ITEMS, COUNTS_PAIRS };

/* The start of a value: a tag, a big-endian count of `count_bytes`, and `fixed_bytes` more. */
struct form {
    uint8_t count_bytes, fixed_bytes;
    enum counted counted;
    uint8_t count; /* where the tag itself holds it */
};

#define TAG_UNUSED 0xc1

static struct form form_of(uint8_t tag)
{
    /* clang-format off */
    static const struct form tagged[0x20] = {
        /* nil, unused, false, true */ [0x04] =
        /* bin    */ {.count_bytes = 1}, {.count_bytes = 2}, {.count_bytes = 4},
        /* ext    */ {1, 1, COUNTS_BYTES, 0}, {2, 1, COUNTS_BYTES, 0}, {4, 1, COUNTS_BYTES, 0},
        /* float  */ {.count = 4}, {.count = 8},
        /* uint   */ {.count = 1}, {.count = 2}, {.count = 4}, {.count = 8},
        /* int    */ {.count = 1}, {.count = 2}, {.count = 4}, {.count = 8},
        /* fixext */ {.count = 2}, {.count = 3}, {.count = 5}, {.count = 9}, {.count = 17},
        /* str    */ {.count_bytes = 1}, {.count_bytes = 2}, {.count_bytes = 4},
        /* array  */ {2, 0, COUNTS_ITEMS, 0}, {4, 0, COUNTS_ITEMS, 0},
        /* map    */ {2, 0, COUNTS_PAIRS, 0}, {4, 0, COUNTS_PAIRS, 0},
    };
    /* clang-format on */

    if (tag < 0x80 || tag >= 0xe0)
        return (struct form){0};
    if (tag < 0x90)
        return (struct form){.counted = COUNTS_PAIRS, .count = tag & 0x0f};
    if (tag < 0xa0)
        return (struct form){.counted = COUNTS_ITEMS, .count = tag & 0x0f};
    if (tag < 0xc0)
        return (struct form){.count = tag & 0x1f};
    return tagged[tag - 0xc0];
}

static bool open_container(struct scan *scan, uint64_t items, struct error *error)
{
    if (scan->values + items > LIMIT_MESSAGE_VALUES)
        return error_set(error, ERROR_TOO_LARGE,
                         "the message declares %" PRIu64 " values; the limit is %zu",
                         scan->values + items, LIMIT_MESSAGE_VALUES);
    if (scan->depth == LIMIT_MESSAGE_DEPTH)
        return error_set(error, ERROR_TOO_LARGE, "the message nests deeper than %d levels",
                         LIMIT_MESSAGE_DEPTH);
    scan->values += items;
    scan->remaining[scan->depth++] = (uint32_t)items;
    return true;
}

/* Steps over the value whose tag and count are at `head`, or into it if it holds others. */
static bool scan_value(struct scan *scan, const uint8_t *head, struct form form,
                       struct error *error)
{
    uint64_t count = form.count;

    if (head[0] == TAG_UNUSED)
        return error_set(error, ERROR_BAD_MESSAGE, "byte %zu of the message is not MessagePack",
                         scan->position);
    for (int i = 1; i <= form.count_bytes; i++)
        count = count << 8 | head[i];

    uint64_t end = scan->position + 1 + form.count_bytes + form.fixed_bytes +
                   (form.counted == COUNTS_BYTES ? count : 0);
    if (end > LIMIT_MESSAGE_BYTES)
        return error_set(error, ERROR_TOO_LARGE,
                         "a message of at least %" PRIu64 " bytes is past the limit of %s; "
                         "send large arrays by descriptor or in chunks",
                         end, text_bytes(LIMIT_MESSAGE_BYTES).text);
    scan->position = end;

    if (scan->depth > 0)
        scan->remaining[scan->depth - 1]--;
    if (form.counted != COUNTS_BYTES && count > 0)
        return open_container(scan, form.counted == COUNTS_PAIRS ? 2 * count : count, error);
    while (scan->depth > 0 && scan->remaining[scan->depth - 1] == 0)
        scan->depth--;
    return true;
}

enum scan_status scan_message(struct scan *scan, const char *bytes, size_t size,
                              struct error *error)
{
    while (scan->position == 0 || scan->depth > 0) {
        if (scan->position >= size)
            return SCAN_PARTIAL;

        const uint8_t *head = (const uint8_t *)bytes + scan->position;
        struct form form = form_of(head[0]);
        if (size - scan->position <= form.count_bytes)
            return SCAN_PARTIAL;
        if (!scan_value(scan, head, form, error))
            return SCAN_INVALID;
    }
    return scan->position <= size ? SCAN_COMPLETE : SCAN_PARTIAL;
}
