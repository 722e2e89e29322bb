/*
 * Sliced ELL. Neighbouring rows make a slice if they lie on few diagonals or are about as long.
 * The others are sorted by length first: within a window, so that their results stay close in
 * memory, unless they are deep enough to hold up the end of a kernel.
 */
#include "kernels/sparse/crew.h"
#include "kernels/sparse/layout.h"

#include <stdlib.h>

#define WINDOW_ROWS 4096
#define DEEP_ROW 16

/* What neighbouring rows make. */
struct verdict {
    bool is_slice;
    uint8_t kind, depth;
};

struct slicing {
    struct matrix_layout *layout;
    const struct csr *csr;
    size_t members;
    size_t count; /* of full slices of neighbours */
    struct verdict *verdicts;
    uint64_t diagonal_slots;
};

/* Steps through the diagonals on which some neighbouring rows have entries. */
struct diagonals {
    const struct csr *csr;
    const uint64_t *ends;
    uint32_t height;
    uint64_t next[TEAM_HEIGHT]; /* each row's first entry after the current diagonal */
    int64_t column;             /* where that crosses the first row, which may be before column 0 */
    uint32_t mask;              /* the rows that have an entry on it */
};

static void diagonals_start(struct diagonals *walk, const struct matrix_layout *layout,
                            uint64_t row)
{
    walk->csr = &layout->csr;
    walk->ends = &layout->csr.starts[row + 1];
    walk->height = layout->height;
    memcpy(walk->next, &layout->csr.starts[row], layout->height * sizeof *walk->next);
}

static bool diagonals_step(struct diagonals *walk)
{
    walk->column = INT64_MAX;
    walk->mask = 0;
    for (uint32_t lane = 0; lane < walk->height; lane++) {
        if (walk->next[lane] == walk->ends[lane])
            continue;

        int64_t column = (int64_t)walk->csr->indices[walk->next[lane]] - lane;
        if (column < walk->column) {
            walk->column = column;
            walk->mask = 0;
        }
        if (column == walk->column)
            walk->mask |= 1U << lane;
    }
    for (uint32_t lane = 0; lane < walk->height; lane++)
        walk->next[lane] += walk->mask >> lane & 1;
    return walk->mask != 0;
}

/* Planning */

/* Padding may add a quarter where it saves the columns, and otherwise an eighth. */
static struct verdict judge(const struct matrix_layout *layout, uint64_t row)
{
    const struct csr *csr = &layout->csr;
    uint64_t entries = csr->starts[row + layout->height] - csr->starts[row];
    uint64_t most = (entries + entries / 4) / layout->height, longest = 0, depth = 0;
    struct diagonals walk;

    for (uint32_t lane = 0; lane < layout->height; lane++)
        longest = MAX(longest, csr_length(csr, (int64_t)(row + lane)));
    if (longest > MIN(LONG_ROW, most))
        return (struct verdict){0};
    diagonals_start(&walk, layout, row);
    while (depth <= most && diagonals_step(&walk))
        depth++;
    if (depth <= most)
        return (struct verdict){true, UNIT_DIAGONALS, (uint8_t)depth};
    return (struct verdict){longest * layout->height <= entries + entries / 8, UNIT_COLUMNS,
                            (uint8_t)longest};
}

static void judge_part(void *context, size_t member)
{
    struct slicing *slicing = context;
    uint64_t end = crew_part(slicing->count, member + 1, slicing->members);

    for (uint64_t i = crew_part(slicing->count, member, slicing->members); i < end; i++)
        slicing->verdicts[i] = judge(slicing->layout, i * slicing->layout->height);
}

static void add_columns(struct matrix_layout *layout, const uint32_t *rows, size_t count,
                        uint16_t depth)
{
    uint32_t table = (uint32_t)layout->words.count;
    uint32_t *listed = pile_extend(&layout->words, layout->height, sizeof *listed);

    for (uint32_t lane = 0; listed && lane < layout->height; lane++)
        listed[lane] = lane < count ? rows[lane] : NONE;
    layout_add_unit(layout,
                    (struct unit){UNIT_COLUMNS, depth, 0, (uint32_t)layout->column_slots, table});
    layout->column_slots += depth * layout->height;
}

/* Its values will follow all that have columns, so its entry is counted from there for now. */
static void add_diagonals(struct slicing *slicing, uint32_t row, uint16_t depth)
{
    struct matrix_layout *layout = slicing->layout;
    size_t table = ROUND_UP(layout->words.count, 2), gap = table - layout->words.count;
    uint32_t *words = pile_extend(&layout->words, gap + 2 * depth, sizeof *words);

    if (words && gap > 0)
        words[0] = 0;
    layout_add_unit(layout, (struct unit){UNIT_DIAGONALS, depth, row,
                                          (uint32_t)slicing->diagonal_slots, (uint32_t)table});
    slicing->diagonal_slots += depth * layout->height;
}

static void add_neighbours(struct slicing *slicing, size_t slice)
{
    struct verdict verdict = slicing->verdicts[slice];
    uint32_t height = slicing->layout->height, rows[TEAM_HEIGHT] = {(uint32_t)slice * height};

    for (uint32_t lane = 1; lane < height; lane++)
        rows[lane] = rows[0] + lane;
    if (verdict.kind == UNIT_DIAGONALS)
        add_diagonals(slicing, rows[0], verdict.depth);
    else
        add_columns(slicing->layout, rows, height, verdict.depth);
}

/* The first row from there that is in no slice of neighbours, or at least `end`. */
static int64_t next_loose_row(const struct slicing *slicing, int64_t row, int64_t end)
{
    uint32_t height = slicing->layout->height;

    while (row < end && (row & (height - 1)) == 0 && slicing->verdicts[row / height].is_slice)
        row += height;
    return row;
}

/* Makes slices of the loose rows in a range whose lengths are within the bounds, longest first. */
static bool add_sorted(struct slicing *slicing, int64_t begin, int64_t end, uint64_t shortest,
                       uint64_t longest)
{
    struct matrix_layout *layout = slicing->layout;
    size_t places[LONG_ROW + 1] = {0}, count = 0;

    for (int64_t row = begin; (row = next_loose_row(slicing, row, end)) < end; row++)
        if (csr_length(slicing->csr, row) <= longest)
            places[csr_length(slicing->csr, row)]++;
    for (uint64_t length = longest + 1; length-- > shortest;) {
        count += places[length];
        places[length] = count - places[length];
    }

    uint32_t *rows = calloc(count + 1, sizeof *rows);
    if (!rows)
        return false;
    for (int64_t row = begin; (row = next_loose_row(slicing, row, end)) < end; row++) {
        uint64_t length = csr_length(slicing->csr, row);

        if (length >= shortest && length <= longest)
            rows[places[length]++] = (uint32_t)row;
    }
    for (size_t i = 0; i < count; i += layout->height)
        add_columns(layout, &rows[i], count - i, (uint16_t)csr_length(slicing->csr, rows[i]));
    free(rows);
    return true;
}

static bool add_slices(struct slicing *slicing)
{
    uint32_t height = slicing->layout->height;
    int64_t rows = slicing->csr->rows;

    if (!add_sorted(slicing, 0, rows, DEEP_ROW + 1, LONG_ROW))
        return false;
    for (int64_t begin = 0; begin < rows; begin += WINDOW_ROWS) {
        int64_t end = MIN(begin + WINDOW_ROWS, rows);

        if (!add_sorted(slicing, begin, end, 0, DEEP_ROW))
            return false;
        for (size_t slice = (size_t)begin / height; slice < (size_t)end / height; slice++)
            if (slicing->verdicts[slice].is_slice)
                add_neighbours(slicing, slice);
    }
    return !slicing->layout->units.has_failed && !slicing->layout->words.has_failed;
}

/* Filling */

static void put_value(const struct matrix_layout *layout, uint64_t slot, bool is_stored,
                      uint64_t entry, size_t size)
{
    static const double zero[2];

    copy_value(layout->owned[BUFFER_VALUES], slot, is_stored ? layout->csr.values : zero,
               is_stored ? entry : 0, size);
}

static void fill_columns(const struct matrix_layout *layout, const struct unit *unit, size_t size)
{
    const uint32_t *rows = (const uint32_t *)layout->words.items + unit->rest;
    uint32_t *columns = layout->owned[BUFFER_COLUMNS];

    for (uint32_t lane = 0; lane < layout->height; lane++) {
        uint64_t entry = rows[lane] == NONE ? 0 : layout->csr.starts[rows[lane]];
        uint64_t length = rows[lane] == NONE ? 0 : csr_length(&layout->csr, rows[lane]);

        for (uint64_t step = 0; step < unit->size; step++) {
            uint64_t slot = unit->entry + step * layout->height + lane;

            columns[slot] = step < length ? layout->csr.indices[entry + step] : NONE;
            put_value(layout, slot, step < length, entry + step, size);
        }
    }
}

static void fill_diagonals(const struct matrix_layout *layout, struct unit *unit, size_t size)
{
    uint32_t *steps = (uint32_t *)layout->words.items + unit->rest;
    uint64_t slot = unit->entry += (uint32_t)layout->column_slots;
    struct diagonals walk;

    diagonals_start(&walk, layout, unit->row);
    while (diagonals_step(&walk)) {
        *steps++ = (uint32_t)walk.column;
        *steps++ = walk.mask;
        for (uint32_t lane = 0; lane < layout->height; lane++)
            put_value(layout, slot++, walk.mask >> lane & 1, walk.next[lane] - 1, size);
    }
}

/* A row's first piece stands for all of them. */
static void fill_long_row(const struct matrix_layout *layout, const struct unit *unit, size_t size)
{
    const struct csr *csr = &layout->csr;
    uint64_t first = csr->starts[unit->row], length = csr_length(csr, unit->row);

    memcpy((uint32_t *)layout->owned[BUFFER_COLUMNS] + unit->entry, csr->indices + first,
           length * sizeof *csr->indices);
    memcpy((char *)layout->owned[BUFFER_VALUES] + unit->entry * size,
           (const char *)csr->values + first * size, length * size);
}

/* Members take turns at runs of units, since the first units are much the largest. */
static void fill_part(void *context, size_t member)
{
    const struct slicing *slicing = context;
    const struct matrix_layout *layout = slicing->layout;
    struct unit *units = layout->units.items;
    size_t size = dtype_size(layout->csr.dtype), turn = 1024;

    for (size_t first = member * turn; first < layout->units.count;
         first += slicing->members * turn) {
        for (size_t i = first; i < MIN(first + turn, layout->units.count); i++) {
            if (units[i].kind == UNIT_COLUMNS)
                fill_columns(layout, &units[i], size);
            else if (units[i].kind == UNIT_DIAGONALS)
                fill_diagonals(layout, &units[i], size);
            else if (units[i].kind == UNIT_RUN && (i == 0 || units[i - 1].row != units[i].row))
                fill_long_row(layout, &units[i], size);
        }
    }
}

bool slices_make(struct matrix_layout *layout)
{
    const struct csr *csr = &layout->csr;
    size_t count = (size_t)csr->rows / layout->height;
    struct slicing slicing = {
        .layout = layout,
        .csr = csr,
        .members = crew_size(csr_entries(csr) - csr->starts[0]),
        .count = count,
        .verdicts = calloc(count + 1, sizeof *slicing.verdicts),
    };

    if (!slicing.verdicts)
        return false;
    crew_run(slicing.members, judge_part, &slicing);
    layout->column_slots = ROUND_UP(layout->column_slots, TEAM_HEIGHT);

    bool is_made =
        add_slices(&slicing) &&
        layout_allocate(layout, BUFFER_COLUMNS, layout->column_slots * sizeof(uint32_t)) &&
        layout_allocate(layout, BUFFER_VALUES,
                        (layout->column_slots + slicing.diagonal_slots) * dtype_size(csr->dtype));
    if (is_made)
        crew_run(slicing.members, fill_part, &slicing);
    free(slicing.verdicts);
    return is_made;
}
