#include "kernels/sparse/layout.h"

#include "kernels/sparse/crew.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define PIECE_ENTRIES 2048
#define SOLO_RUN_ROWS 64
#define ENTRIES_FOR_A_LANE 4

/* A work-group gets at least this much work, in entries, for each of its teams or items. */
#define TEAM_WORK 512
#define SOLO_WORK 16384

/* What finishing a row costs, in entries. */
#define ROW_WORK 2

struct long_row {
    uint32_t row, length;
};

void *pile_extend(struct pile *pile, size_t count, size_t size)
{
    if (!pile->has_failed && (!pile->items || pile->count + count > pile->capacity)) {
        size_t capacity = 2 * (pile->count + count) + 64;
        void *items = realloc(pile->items, capacity * size);

        pile->has_failed = !items;
        if (items)
            *pile = (struct pile){.items = items, .count = pile->count, .capacity = capacity};
    }
    if (pile->has_failed)
        return NULL;
    pile->count += count;
    return (char *)pile->items + (pile->count - count) * size;
}

void layout_add_unit(struct matrix_layout *layout, struct unit unit)
{
    struct unit *added = pile_extend(&layout->units, 1, sizeof unit);

    if (added)
        *added = unit;
}

static void add_word(struct matrix_layout *layout, size_t word)
{
    uint32_t *added = pile_extend(&layout->words, 1, sizeof *added);

    if (added)
        *added = (uint32_t)word;
}

void *layout_allocate(struct matrix_layout *layout, enum matrix_buffer buffer, uint64_t bytes)
{
    layout->bytes[buffer] = bytes;
    layout->contents[buffer] = layout->owned[buffer] = bulk_allocate(bytes);
    return layout->owned[buffer];
}

static uint32_t first_entry(const struct csr *csr, int64_t row)
{
    return (uint32_t)(csr->starts[row] - csr->starts[0]);
}

/* Long rows */

static int compare_long_rows(const void *a, const void *b)
{
    const struct long_row *left = a, *right = b;

    if (left->length != right->length)
        return left->length < right->length ? 1 : -1;
    return (left->row > right->row) - (left->row < right->row);
}

/* One item sums a row's pieces, so the longest rows get larger pieces rather than very many. */
static uint32_t piece_length(const struct matrix_layout *layout, uint32_t length)
{
    uint32_t most = MAX(PIECE_ENTRIES, (uint32_t)sqrt((double)TEAM_HEIGHT * length));

    if (layout->partition == PARTITION_ROWS)
        return length;
    return ROUND_UP(CEIL_DIV(length, CEIL_DIV(length, most)), TEAM_HEIGHT);
}

/* Adds the row's pieces, and its three words of a unit of totals. */
static void add_pieces(struct matrix_layout *layout, struct long_row row)
{
    uint32_t length = piece_length(layout, row.length);
    uint32_t first = first_entry(&layout->csr, row.row);

    if (layout->format == FORMAT_ELL) {
        first = (uint32_t)layout->column_slots;
        layout->column_slots += row.length;
    }
    add_word(layout, row.row);
    add_word(layout, layout->units.count);
    for (uint32_t done = 0; done < row.length; done += length)
        layout_add_unit(layout, (struct unit){UNIT_RUN, 1, row.row, first + done,
                                              first + MIN(done + length, row.length)});
    add_word(layout, layout->units.count);
}

/* The longest come first, so that neighbours take about as long, and none is left to the end. */
static bool add_long_rows(struct matrix_layout *layout)
{
    struct pile found = {0};

    for (int64_t row = 0; row < layout->csr.rows; row++) {
        uint32_t length = (uint32_t)csr_length(&layout->csr, row);
        struct long_row *added = length > LONG_ROW ? pile_extend(&found, 1, sizeof *added) : NULL;

        if (added)
            *added = (struct long_row){(uint32_t)row, length};
    }

    struct long_row *rows = found.items;
    if (rows)
        qsort(rows, found.count, sizeof *rows, compare_long_rows);
    for (size_t i = 0; rows && i < found.count; i++)
        add_pieces(layout, rows[i]);
    layout->pieces = layout->units.count;
    layout->header.long_rows = (cl_uint)found.count;
    for (size_t i = 0; i < found.count; i += layout->height)
        layout_add_unit(layout, (struct unit){.kind = UNIT_TOTALS,
                                              .size = MIN(layout->height, found.count - i),
                                              .rest = 3 * (uint32_t)i});
    free(rows);
    return !found.has_failed;
}

/* CSR and COO */

/* How many rows from that one make a run. A team takes fewer the longer they are. */
static uint32_t run_rows(const struct matrix_layout *layout, int64_t row)
{
    bool is_team = layout->height == TEAM_HEIGHT;
    uint32_t most = (uint32_t)MIN(is_team ? TEAM_HEIGHT : SOLO_RUN_ROWS, layout->csr.rows - row);
    uint64_t longest = 0;
    uint32_t count = 0, lanes = TEAM_HEIGHT;

    for (; count < most; count++) {
        longest = MAX(longest, csr_length(&layout->csr, row + count));
        if (is_team && (count + 1) * lanes > TEAM_HEIGHT)
            lanes /= 2;
        if (longest > (is_team ? lanes * ENTRIES_FOR_A_LANE : LONG_ROW))
            break;
    }
    return count;
}

static bool make_runs(struct matrix_layout *layout)
{
    const struct csr *csr = &layout->csr;
    uint64_t entries = first_entry(csr, csr->rows);
    uint64_t words = layout->format == FORMAT_CSR ? (uint64_t)csr->rows + 1 : entries;
    uint32_t *rows = layout_allocate(layout, BUFFER_ROWS, words * sizeof *rows);

    if (!rows)
        return false;
    for (int64_t row = 0; row < csr->rows;) {
        uint32_t count = run_rows(layout, row);

        if (count > 0)
            layout_add_unit(layout,
                            (struct unit){UNIT_RUN, (uint16_t)count, (uint32_t)row,
                                          first_entry(csr, row), first_entry(csr, row + count)});
        row += MAX(count, 1);
    }
    if (layout->format == FORMAT_CSR)
        for (int64_t row = 0; row <= csr->rows; row++)
            rows[row] = first_entry(csr, row);
    else
        for (int64_t row = 0; row < csr->rows; row++)
            for (uint32_t entry = first_entry(csr, row); entry < first_entry(csr, row + 1); entry++)
                rows[entry] = (uint32_t)row;

    layout->contents[BUFFER_COLUMNS] = csr->indices + csr->starts[0];
    layout->bytes[BUFFER_COLUMNS] = entries * sizeof *csr->indices;
    layout->contents[BUFFER_VALUES] = (char *)csr->values + csr->starts[0] * dtype_size(csr->dtype);
    layout->bytes[BUFFER_VALUES] = entries * dtype_size(csr->dtype);
    return true;
}

static bool make_diagonal(struct matrix_layout *layout)
{
    const struct csr *csr = &layout->csr;
    size_t size = dtype_size(csr->dtype);
    void *values = layout_allocate(layout, BUFFER_VALUES, (uint64_t)csr->rows * size);

    if (!values)
        return false;
    memset(values, csr->dtype == DTYPE_UINT32 ? 0xff : 0, layout->bytes[BUFFER_VALUES]);
    for (int64_t row = 0; row < csr->rows; row++)
        for (uint64_t entry = csr->starts[row]; entry < csr->starts[row + 1]; entry++)
            if (csr->indices[entry] == layout->first_row + row)
                copy_value(values, (uint64_t)row, csr->values, entry, size);
    return true;
}

/* Work-groups */

static uint64_t unit_work(const struct matrix_layout *layout, const struct unit *unit,
                          bool counts_rows)
{
    bool is_slice = unit->kind == UNIT_DIAGONALS || unit->kind == UNIT_COLUMNS;
    uint64_t rows = is_slice ? layout->height : unit->size;

    if (counts_rows)
        return rows;
    if (is_slice)
        return rows * (unit->size + ROW_WORK);
    return rows * ROW_WORK + (unit->kind == UNIT_RUN ? unit->rest - unit->entry : rows);
}

/* Ends a work-group, or begins a pass's first one. */
static void add_boundary(struct matrix_layout *layout, size_t unit, uint64_t work_so_far)
{
    uint64_t *added = pile_extend(&layout->work, 1, sizeof *added);

    if (added)
        *added = work_so_far;
    add_word(layout, unit);
}

/* Adds a table of the units at which work-groups begin and end. Returns how many groups. */
static size_t add_shares(struct matrix_layout *layout, size_t begin, size_t end)
{
    const struct unit *units = layout->units.items;
    uint64_t least = layout->teams * (layout->height == TEAM_HEIGHT ? TEAM_WORK : SOLO_WORK);
    bool counts_rows = layout->partition == PARTITION_ROWS;
    uint64_t work = 0, total = 0, taken = 0;
    size_t groups = 1, first = begin;

    for (size_t i = begin; i < end; i++) {
        work += unit_work(layout, &units[i], false);
        total += unit_work(layout, &units[i], counts_rows);
    }

    uint64_t share = CEIL_DIV(total, MIN(work / least + 1, layout->most_groups));
    add_boundary(layout, begin, work = 0);
    for (size_t i = begin; i < end; i++) {
        if (taken >= share && (i - first) % layout->teams == 0) {
            add_boundary(layout, first = i, work);
            groups++;
            taken = 0;
        }
        taken += unit_work(layout, &units[i], counts_rows);
        work += unit_work(layout, &units[i], false);
    }
    add_boundary(layout, end, work);
    return groups;
}

static bool make_plan(struct matrix_layout *layout)
{
    uint64_t unit_bytes = layout->units.count * sizeof(struct unit);
    size_t size = dtype_size(layout->csr.dtype);

    layout->header.format = layout->format;
    layout->header.first_hub = (cl_uint)layout->csr.columns;
    layout->header.tables = (cl_uint)layout->units.count;
    layout->header.shares = (cl_uint)layout->words.count;
    layout->groups = add_shares(layout, layout->pieces, layout->units.count);
    layout->piece_groups = layout->pieces > 0 ? add_shares(layout, 0, layout->pieces) : 0;
    layout->header.hub_values = (cl_uint)(layout->pieces * MATRIX_SUM_BYTES / size);
    layout->bytes[BUFFER_PARTIALS] =
        layout->pieces * MATRIX_SUM_BYTES + layout->header.hub_count * size;

    uint64_t word_bytes = layout->words.count * sizeof(uint32_t);
    char *plan = layout_allocate(layout, BUFFER_PLAN, unit_bytes + word_bytes);
    if (!plan || layout->units.has_failed || layout->words.has_failed || layout->work.has_failed)
        return false;
    if (unit_bytes > 0)
        memcpy(plan, layout->units.items, unit_bytes);
    memcpy(plan + unit_bytes, layout->words.items, word_bytes);
    return true;
}

bool layout_make(struct matrix_layout *layout, struct error *error)
{
    const struct csr *csr = &layout->csr;
    uint64_t entries = csr_entries(csr) - csr->starts[0];

    if (layout->format == FORMAT_DIAGONAL)
        return make_diagonal(layout) || error_no_memory(error);
    if (entries > LIMIT_FORM_ENTRIES || csr->rows > LIMIT_FORM_ENTRIES)
        return error_set(error, ERROR_TOO_LARGE,
                         "a device traverses at most %" PRId64
                         " rows and entries at once, not %" PRId64 " and %" PRIu64,
                         LIMIT_FORM_ENTRIES, csr->rows, entries);
    return (add_long_rows(layout) &&
            (layout->format == FORMAT_ELL ? slices_make(layout) : make_runs(layout)) &&
            (!layout->has_hubs || hubs_make(layout)) && make_plan(layout)) ||
           error_no_memory(error);
}

void layout_free(struct matrix_layout *layout)
{
    free(layout->units.items);
    free(layout->words.items);
    free(layout->work.items);
    for (int i = 0; i < MATRIX_BUFFERS; i++)
        free(layout->owned[i]);
}
