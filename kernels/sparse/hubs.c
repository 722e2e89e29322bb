/*
 * Hubs: the columns with the most entries. In a power-law graph they are few and have a large part
 * of all. They are given new numbers past the last column, which tell a kernel to find them in its
 * local memory.
 */
#include "kernels/sparse/crew.h"
#include "kernels/sparse/layout.h"

#include <stdlib.h>

/* Fewer columns than this fit the cache as they are. */
#define LEAST_COLUMNS 8192

#define MOST_SAMPLES (4 * MIB)

/* A hub has so many times the mean of a column's entries, and all hubs a part of the entries. */
#define HUB_FACTOR 8
#define HUB_FRACTION 8

struct hub {
    uint32_t column, count;
};

struct renumbering {
    const struct matrix_layout *layout;
    const uint32_t *ranks; /* for each column: from 1 for a hub, or 0 */
    size_t members;
};

static int compare_hubs(const void *a, const void *b)
{
    const struct hub *left = a, *right = b;

    if (left->count != right->count)
        return left->count < right->count ? 1 : -1;
    return (left->column > right->column) - (left->column < right->column);
}

/* Adds the hubs to `found`, the busiest first. `counts` comes zeroed, and is left so. */
static void find_hubs(const struct csr *csr, uint32_t *counts, struct pile *found)
{
    uint64_t entries = csr_entries(csr) - csr->starts[0], stride = CEIL_DIV(entries, MOST_SAMPLES);
    uint64_t samples = entries / stride,
             least = HUB_FACTOR * (samples / (uint64_t)csr->columns + 1);
    uint64_t covered = 0;

    for (uint64_t i = 0; i < samples; i++)
        counts[csr->indices[csr->starts[0] + i * stride]]++;
    for (uint32_t column = 0; column < csr->columns; column++) {
        struct hub *hub = counts[column] >= least ? pile_extend(found, 1, sizeof *hub) : NULL;

        if (hub)
            *hub = (struct hub){column, counts[column]};
        counts[column] = 0;
    }

    struct hub *hubs = found->items;
    if (!hubs)
        return;
    qsort(hubs, found->count, sizeof *hubs, compare_hubs);
    found->count =
        MIN(found->count, MIN(most_hubs(csr->dtype), entries / MATRIX_ENTRIES_FOR_A_HUB));
    for (size_t i = 0; i < found->count; i++)
        covered += hubs[i].count;
    if (covered < samples / HUB_FRACTION)
        found->count = 0;
}

static void renumber_part(void *context, size_t member)
{
    const struct renumbering *renumbering = context;
    const struct matrix_layout *layout = renumbering->layout;
    uint32_t *columns = layout->owned[BUFFER_COLUMNS], last = (uint32_t)layout->csr.columns - 1;
    uint64_t end = crew_part(layout->column_slots, member + 1, renumbering->members);

    for (uint64_t i = crew_part(layout->column_slots, member, renumbering->members); i < end; i++)
        if (columns[i] <= last && renumbering->ranks[columns[i]] > 0)
            columns[i] = last + renumbering->ranks[columns[i]];
}

bool hubs_make(struct matrix_layout *layout)
{
    const struct csr *csr = &layout->csr;
    struct pile found = {0};

    if (csr->columns < LEAST_COLUMNS || (uint64_t)csr->columns > layout->column_slots)
        return true;

    uint32_t *ranks = calloc((size_t)csr->columns, sizeof *ranks);
    if (!ranks)
        return false;
    find_hubs(csr, ranks, &found);
    layout->header.hubs = (cl_uint)layout->words.count;
    layout->header.hub_count = (cl_uint)found.count;

    const struct hub *hubs = found.items;
    uint32_t *listed = pile_extend(&layout->words, found.count, sizeof *listed);
    for (uint32_t i = 0; listed && i < found.count; i++) {
        listed[i] = hubs[i].column;
        ranks[hubs[i].column] = i + 1;
    }

    struct renumbering renumbering = {layout, ranks, crew_size(layout->column_slots)};
    if (found.count > 0)
        crew_run(renumbering.members, renumber_part, &renumbering);
    free(found.items);
    free(ranks);
    return !found.has_failed;
}
