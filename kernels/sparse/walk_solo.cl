/*
 * The traversal for CPUs, where each work-item takes whole units. The rows of a slice advance
 * together, so their sums do not wait for each other, and no branch depends on a row's length.
 */
WALK_INLINE void JOIN(WALK, _diagonals)(struct walk_matrix matrix, struct walk_unit unit,
                                        CONTEXT *context)
{
    global const uint *step = matrix.tables + unit.rest;
    global const VALUE *values = (global const VALUE *)matrix.values + unit.entry;
    size_t first_row = unit.row;
    SUM sums[WALK_HEIGHT];

#pragma unroll
    for (uint lane = 0; lane < WALK_HEIGHT; lane++)
        sums[lane] = IDENTITY;
    for (uint i = 0; i < unit.size; i++, step += 2, values += WALK_HEIGHT) {
        walk_look_ahead(values, WALK_HEIGHT * sizeof(VALUE));

        /* With indices that cannot wrap, the compiler makes vectors of a full step. */
        if (step[1] == (1 << WALK_HEIGHT) - 1) {
#pragma unroll
            for (size_t lane = 0; lane < WALK_HEIGHT; lane++) {
                size_t row = first_row + lane, column = step[0] + lane;

                sums[lane] = COMBINE(sums[lane], TERM(context, row, column, values[lane]));
            }
            continue;
        }
#pragma unroll
        for (uint lane = 0; lane < WALK_HEIGHT; lane++) {
            uint row = unit.row + lane, column = step[0] + lane;

            if (step[1] >> lane & 1)
                sums[lane] = COMBINE(sums[lane], TERM(context, row, column, values[lane]));
        }
    }
#pragma unroll
    for (size_t lane = 0; lane < WALK_HEIGHT; lane++) {
        size_t row = first_row + lane;

        FINISH(context, row, sums[lane]);
    }
}

WALK_INLINE void JOIN(WALK, _columns)(struct walk_matrix matrix, struct walk_unit unit,
                                      CONTEXT *context)
{
    global const uint *rows = matrix.tables + unit.rest, *columns = matrix.columns + unit.entry;
    global const VALUE *values = (global const VALUE *)matrix.values + unit.entry;
    SUM sums[WALK_HEIGHT];

#pragma unroll
    for (uint lane = 0; lane < WALK_HEIGHT; lane++)
        sums[lane] = IDENTITY;
    for (uint i = 0; i < unit.size; i++, columns += WALK_HEIGHT, values += WALK_HEIGHT) {
        walk_look_ahead(columns, WALK_HEIGHT * sizeof(uint));
        walk_look_ahead(values, WALK_HEIGHT * sizeof(VALUE));
#pragma unroll
        for (uint lane = 0; lane < WALK_HEIGHT; lane++)
            if (columns[lane] != NONE)
                sums[lane] =
                    COMBINE(sums[lane], TERM(context, rows[lane], columns[lane], values[lane]));
    }
#pragma unroll
    for (uint lane = 0; lane < WALK_HEIGHT; lane++) {
        uint row = rows[lane];

        if (row != NONE) {
            FINISH(context, row, sums[lane]);
        }
    }
}

/* Two sums take turns, so that each addition overlaps the one before. */
WALK_INLINE SUM JOIN(WALK, _piece)(struct walk_matrix matrix, struct walk_unit unit,
                                   CONTEXT *context)
{
    global const uint *columns = matrix.columns;
    global const VALUE *values = matrix.values;
    SUM even = IDENTITY, odd = IDENTITY;
    size_t entry = unit.entry;

    for (; entry + WALK_HEIGHT <= unit.rest; entry += WALK_HEIGHT) {
        walk_look_ahead(columns + entry, WALK_HEIGHT * sizeof(uint));
        walk_look_ahead(values + entry, WALK_HEIGHT * sizeof(VALUE));
#pragma unroll
        for (uint lane = 0; lane < WALK_HEIGHT; lane += 2) {
            size_t i = entry + lane;

            even = COMBINE(even, TERM(context, unit.row, columns[i], values[i]));
            odd = COMBINE(odd, TERM(context, unit.row, columns[i + 1], values[i + 1]));
        }
    }
    for (; entry < unit.rest; entry++)
        even = COMBINE(even, TERM(context, unit.row, columns[entry], values[entry]));
    return COMBINE(even, odd);
}

/* A run, or totals. */
WALK_INLINE void JOIN(WALK, _rows)(struct walk_matrix matrix, struct walk_unit unit,
                                   CONTEXT *context)
{
    global const VALUE *values = matrix.values;
    global const SUM *partials = matrix.partials;
    size_t entry = unit.entry;

    for (uint i = 0; i < unit.size; i++) {
        uint row = unit.row + i;
        SUM sum = IDENTITY;

        if (unit.kind == UNIT_TOTALS) {
            global const uint *total = matrix.tables + unit.rest + 3 * i;

            row = total[0];
            for (uint piece = total[1]; piece < total[2]; piece++)
                sum = COMBINE(sum, partials[piece]);
        } else if (matrix.header.format == FORMAT_CSR) {
            for (size_t end = matrix.rows[row + 1]; entry < end; entry++)
                sum = COMBINE(sum, TERM(context, row, matrix.columns[entry], values[entry]));
        } else {
            for (; entry < unit.rest && matrix.rows[entry] == row; entry++)
                sum = COMBINE(sum, TERM(context, row, matrix.columns[entry], values[entry]));
        }
        FINISH(context, row, sum);
    }
}

WALK_INLINE void JOIN(WALK, _share)(struct walk_matrix matrix, uint2 share, CONTEXT *context,
                                    local SUM *sums)
{
    uint each = (share.y - share.x + get_local_size(0) - 1) / get_local_size(0);
    uint first = share.x + get_local_id(0) * each;

    for (uint i = first; i < min(first + each, share.y); i++) {
        struct walk_unit unit = walk_unpack(matrix.units[i]);

        if (unit.kind == UNIT_DIAGONALS)
            JOIN(WALK, _diagonals)(matrix, unit, context);
        else if (unit.kind == UNIT_COLUMNS)
            JOIN(WALK, _columns)(matrix, unit, context);
        else if (walk_finishes_rows(matrix))
            JOIN(WALK, _rows)(matrix, unit, context);
        else
            ((global SUM *)matrix.partials)[i] = JOIN(WALK, _piece)(matrix, unit, context);
    }
}
