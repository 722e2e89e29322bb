/*
 * The traversal for GPUs, where a team of WALK_HEIGHT work-items takes a unit and reads
 * neighbouring words. Each item loads a batch of entries before it uses any, which keeps the memory
 * busy.
 */
#define WALK_BATCH 4
#define WALK_DIAGONALS 4

WALK_INLINE VALUE JOIN(WALK, _value)(struct walk_matrix matrix, size_t entry)
{
    global const VALUE *address = (global const VALUE *)matrix.values + entry;
#if WALK_PTX
    union {
        ulong2 bytes;
        VALUE value;
    } loaded = {walk_stream_bytes(address, sizeof(VALUE))};

    return loaded.value;
#else
    return *address;
#endif
}

WALK_INLINE SUM JOIN(WALK, _add)(SUM sum, uint row, const uint *columns, const VALUE *values,
                                 uint count, CONTEXT *context)
{
#pragma unroll
    for (uint i = 0; i < WALK_BATCH; i++)
        if (i < count)
            sum = COMBINE(sum, TERM(context, row, columns[i], values[i]));
    return sum;
}

/* Of the entries from `entry` to `end`, `stride` apart. */
WALK_INLINE SUM JOIN(WALK, _entries)(struct walk_matrix matrix, uint row, uint entry, uint end,
                                     uint stride, CONTEXT *context)
{
    SUM sum = IDENTITY;

    while (entry < end) {
        uint columns[WALK_BATCH];
        VALUE values[WALK_BATCH];

#pragma unroll
        for (uint i = 0; i < WALK_BATCH; i++, entry += stride) {
            columns[i] = NONE;
            values[i] = 0;
            if (entry < end) {
                columns[i] = walk_stream_word(matrix.columns + entry);
                values[i] = JOIN(WALK, _value)(matrix, entry);
            }
        }

        /* A branch around each term would make its loads wait for those of the term before. */
        if (columns[3] != NONE)
            sum = JOIN(WALK, _add)(sum, row, columns, values, 4, context);
        else if (columns[2] != NONE)
            sum = JOIN(WALK, _add)(sum, row, columns, values, 3, context);
        else if (columns[1] != NONE)
            sum = JOIN(WALK, _add)(sum, row, columns, values, 2, context);
        else if (columns[0] != NONE)
            sum = JOIN(WALK, _add)(sum, row, columns, values, 1, context);
    }
    return sum;
}

/* To spare the branches, a gap takes the term of another entry in the batch, and discards it. */
WALK_INLINE SUM JOIN(WALK, _diagonals)(struct walk_matrix matrix, struct walk_unit unit, uint lane,
                                       CONTEXT *context)
{
    global const uint2 *steps = (global const uint2 *)(matrix.tables + unit.rest);
    uint row = unit.row + lane;
    SUM none = IDENTITY, sum = none;

    for (uint done = 0; done < unit.size; done += WALK_DIAGONALS) {
        uint columns[WALK_DIAGONALS], spare_column = NONE;
        VALUE values[WALK_DIAGONALS], spare_value = 0;

#pragma unroll
        for (uint i = 0; i < WALK_DIAGONALS; i++) {
            uint depth = min(done + i, unit.size - 1);
            uint2 step = steps[depth];

            values[i] = JOIN(WALK, _value)(matrix, unit.entry + depth * WALK_HEIGHT + lane);
            columns[i] = ((depth == done + i) & (step.y >> lane)) ? step.x + lane : NONE;
            spare_column = columns[i] == NONE ? spare_column : columns[i];
            spare_value = columns[i] == NONE ? spare_value : values[i];
        }
        if (spare_column == NONE)
            continue;
#pragma unroll
        for (uint i = 0; i < WALK_DIAGONALS; i++) {
            bool is_gap = columns[i] == NONE;
            uint column = is_gap ? spare_column : columns[i];
            VALUE value = is_gap ? spare_value : values[i];
            SUM term = TERM(context, row, column, value), counted = is_gap ? none : term;

            sum = COMBINE(sum, counted);
        }
    }
    return sum;
}

/* The item's row of any unit but a run, which it sums alone. */
WALK_INLINE void JOIN(WALK, _lane)(struct walk_matrix matrix, struct walk_unit unit, uint lane,
                                   CONTEXT *context)
{
    global const uint *table = matrix.tables + unit.rest;
    global const SUM *partials = matrix.partials;
    uint row = NONE;
    SUM sum = IDENTITY;

    if (unit.kind == UNIT_DIAGONALS) {
        row = unit.row + lane;
        sum = JOIN(WALK, _diagonals)(matrix, unit, lane, context);
    } else if (unit.kind == UNIT_COLUMNS) {
        row = table[lane];
        sum = JOIN(WALK, _entries)(matrix, row, unit.entry + lane,
                                   unit.entry + unit.size * WALK_HEIGHT, WALK_HEIGHT, context);
    } else if (lane < unit.size) {
        row = table[3 * lane];
        for (uint piece = table[3 * lane + 1], end = table[3 * lane + 2]; piece < end; piece++)
            sum = COMBINE(sum, partials[piece]);
    }
    if (row != NONE) {
        FINISH(context, row, sum);
    }
}

/*
 * The rows of a run divide the team among them, and the first of each row's items adds up the rest.
 * Every item of the work-group must call it, if only with an empty run.
 */
WALK_INLINE void JOIN(WALK, _run)(struct walk_matrix matrix, struct walk_unit run, uint number,
                                  CONTEXT *context, local SUM *sums)
{
    uint item = get_local_id(0), lane = item % WALK_HEIGHT;
    uint shift = clz(max(run.size, 1U) - 1) - clz((uint)WALK_HEIGHT - 1), lanes = 1 << shift;
    uint row = run.row + (lane >> shift), place = lane & (lanes - 1);
    bool has_row = lane >> shift < run.size;
    uint begin = run.entry, end = has_row ? run.rest : 0;

    if (has_row && run.size > 1) {
        begin = walk_row_start(matrix, run, row);
        end = walk_row_start(matrix, run, row + 1);
    }

    SUM sum = JOIN(WALK, _entries)(matrix, row, begin + place, end, lanes, context);
    sums[item] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (has_row && place == 0) {
        for (uint i = 1; i < lanes; i++)
            sum = COMBINE(sum, sums[item + i]);
        if (walk_finishes_rows(matrix)) {
            FINISH(context, row, sum);
        } else {
            ((global SUM *)matrix.partials)[number] = sum;
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

WALK_INLINE void JOIN(WALK, _share)(struct walk_matrix matrix, uint2 share, CONTEXT *context,
                                    local SUM *sums)
{
    uint team = get_local_id(0) / WALK_HEIGHT, teams = get_local_size(0) / WALK_HEIGHT;
    bool has_runs = matrix.header.format != FORMAT_ELL || !walk_finishes_rows(matrix);
    uint4 next = share.x + team < share.y ? matrix.units[share.x + team] : (uint4)0;

    /* Runs come after all other units of a share. */
    for (uint i = share.x + team; i < share.y; i += teams) {
        struct walk_unit unit = walk_unpack(next);

        if (unit.kind == UNIT_RUN)
            break;
        if (i + teams < share.y)
            next = matrix.units[i + teams];
        JOIN(WALK, _lane)(matrix, unit, get_local_id(0) % WALK_HEIGHT, context);
    }
    for (uint first = share.x; has_runs && first < share.y; first += teams) {
        struct walk_unit unit =
            walk_unpack(first + team < share.y ? matrix.units[first + team] : (uint4)0);

        if (unit.kind != UNIT_RUN)
            unit.size = 0;
        JOIN(WALK, _run)(matrix, unit, first + team, context, sums);
    }
}
