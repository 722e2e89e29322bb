/* Layouts of sparse matrices: they hold each entry and row once, in no more room than was asked. */
#include "kernels/sparse/layout.h"
#include "scheduler/plans/spmv/matrix.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define COLUMNS 100000

static uint64_t seed = 1;

static uint32_t below(uint32_t limit)
{
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(seed >> 33) % limit;
}

/*
 * Rows of one length with others between them, both near where the rules change. Values number the
 * entries, and rows lie on diagonals or not.
 */
static struct csr random_matrix(void)
{
    static const uint32_t lengths[] = {0, 0, 1, 1, 2, 4, 5, 9, 17, 32, 33, 65, 128, 129, 1025};
    uint32_t usual = lengths[below(COUNT_OF(lengths) - 1)],
             rare = lengths[below(COUNT_OF(lengths))];
    uint32_t rows = below(1U << below(14)), period = 1 + below(1U << below(9));
    uint32_t scatter = below(2) ? 1 : 50, slope = below(4) > 0;
    struct csr csr = {rows, COLUMNS, .starts = calloc(rows + 1, sizeof *csr.starts)};

    for (uint32_t row = 0; row < rows; row++)
        csr.starts[row + 1] = csr.starts[row] + (row % period == 0 ? rare : usual);
    csr.indices = calloc(csr_entries(&csr) + 1, sizeof *csr.indices);
    csr.values = calloc(csr_entries(&csr) + 1, sizeof(uint32_t));
    for (uint32_t row = 0; row < rows; row++)
        for (uint32_t i = 0; i < csr_length(&csr, row); i++)
            csr.indices[csr.starts[row] + i] = slope * row + 50 * i + below(scatter);
    csr_number_entries(&csr);
    return csr;
}

struct census {
    const struct matrix_layout *layout;
    uint8_t *rows, *entries; /* how often each was met */
};

static void meet_entry(struct census *census, uint32_t row, uint32_t column, uint64_t slot)
{
    const struct csr *csr = &census->layout->csr;
    uint32_t entry = ((const uint32_t *)census->layout->contents[BUFFER_VALUES])[slot];
    const struct walk_header *header = &census->layout->header;

    if (column >= COLUMNS) {
        assert_in_range(column - header->first_hub + 1, 1, header->hub_count);
        column = ((const uint32_t *)census->layout->words.items)[header->hubs + column - COLUMNS];
    }
    assert_true(entry >= csr->starts[row] && entry < csr->starts[row + 1]);
    assert_true(csr->indices[entry] == column && census->entries[entry]++ == 0);
}

static void meet_slice(struct census *census, const struct unit *unit, const uint32_t *table)
{
    const uint32_t *columns = census->layout->contents[BUFFER_COLUMNS];
    uint32_t height = census->layout->height;

    for (uint32_t lane = 0; lane < height; lane++) {
        uint32_t row = unit->kind == UNIT_COLUMNS ? table[lane] : unit->row + lane;

        if (row != NONE)
            census->rows[row]++;
        for (uint32_t step = 0; step < unit->size; step++) {
            uint32_t slot = unit->entry + step * height + lane;

            if (unit->kind == UNIT_COLUMNS && columns[slot] != NONE)
                meet_entry(census, row, columns[slot], slot);
            else if (unit->kind == UNIT_DIAGONALS && (table[2 * step + 1] >> lane & 1))
                meet_entry(census, row, table[2 * step] + lane, slot);
        }
    }
}

static void meet_unit(struct census *census, size_t number)
{
    const struct matrix_layout *layout = census->layout;
    const struct unit *units = layout->contents[BUFFER_PLAN], *unit = &units[number];
    const uint32_t *tables = (const uint32_t *)&units[layout->header.tables];
    const uint32_t *columns = layout->contents[BUFFER_COLUMNS];

    if (unit->kind == UNIT_TOTALS) {
        for (uint32_t i = 0; i < unit->size; i++) {
            const uint32_t *total = &tables[unit->rest + 3 * i];

            census->rows[total[0]]++;
            for (uint32_t piece = total[1]; piece < total[2]; piece++)
                for (uint32_t slot = units[piece].entry; slot < units[piece].rest; slot++)
                    meet_entry(census, total[0], columns[slot], slot);
        }
    } else if (unit->kind == UNIT_RUN) {
        for (uint32_t row = unit->row, slot = unit->entry; row < unit->row + unit->size; row++) {
            census->rows[row]++;
            for (; slot < layout->csr.starts[row + 1]; slot++)
                meet_entry(census, row, columns[slot], slot);
        }
    } else {
        meet_slice(census, unit, &tables[unit->rest]);
    }
}

static void check_contents(const struct matrix_layout *layout)
{
    const uint32_t *shares = (const uint32_t *)layout->words.items + layout->header.shares;
    size_t rows = (size_t)layout->csr.rows, count = rows + csr_entries(&layout->csr);
    uint8_t *met = calloc(count + 1, 1);
    struct census census = {layout, met, met + rows};

    assert_in_range(layout->groups, 1, layout->most_groups);
    for (size_t group = 0; group < layout->groups; group++)
        for (size_t unit = shares[group]; unit < shares[group + 1]; unit++)
            meet_unit(&census, unit);
    for (size_t i = 0; i < count; i++)
        assert_true(met[i] == 1);
    free(met);
}

static void check_demand(const struct matrix_layout *layout)
{
    for (enum dtype dtype = DTYPE_FLOAT32; dtype <= DTYPE_COMPLEX128; dtype++) {
        struct matrix_form form = {
            .dtype = dtype, .format = layout->format, .has_hubs = layout->has_hubs};
        uint64_t largest, total = 0;
        uint64_t demand =
            matrix_demand(&form, layout->csr.rows, (int64_t)csr_entries(&layout->csr), &largest);

        for (int i = 0; i < MATRIX_BUFFERS; i++) {
            uint64_t bytes = layout->bytes[i] * (i == BUFFER_VALUES ? dtype_size(dtype) / 4 : 1);

            assert_in_range(bytes, 0, largest);
            total += bytes;
        }
        assert_in_range(total, 0, demand);
    }
}

static void layouts_are_complete_and_within_their_demand(void **state)
{
    int with_hubs = 0;

    (void)state;
    for (int round = 0; round < 1500; round++) {
        struct csr csr = random_matrix();
        struct matrix_layout layout = {
            .csr = csr,
            .format = below(2) ? FORMAT_ELL : FORMAT_CSR + below(3),
            .partition = PARTITION_ROWS + below(2),
            .height = below(2) ? SOLO_HEIGHT : TEAM_HEIGHT,
            .teams = (size_t)1 << below(4),
            .most_groups = 1 + below(1U << below(12)),
        };
        struct error error;

        layout.has_hubs = layout.format == FORMAT_ELL && below(2);
        assert_true(layout_make(&layout, &error));
        with_hubs += layout.header.hub_count > 0;
        check_contents(&layout);
        check_demand(&layout);
        layout_free(&layout);
        csr_free(&csr);
    }
    assert_true(with_hubs > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(layouts_are_complete_and_within_their_demand)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
