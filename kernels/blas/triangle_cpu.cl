/*
 * A leaf of trmm or trsm on a CPU. Follows gemm_cpu.cl, whose micro-kernel does nearly all the
 * work.
 *
 * t is a left factor with plain rows, whose upper triangle is not used. A work-group packs a sliver
 * of x, works on it in place a tile at a time, and puts it back.
 */

/* Finishes `count` rows of a tile from `first` on, given its sums over the earlier columns of t. */
INLINE void substitute(struct rows t, int first, global reals *x, int count,
                       reals sums[ROWS][VECTORS], element alpha, bool is_unit, bool solves)
{
    reals totals[TILE_ROWS][VECTORS];

#pragma unroll
    for (int row = 0; row < TILE_ROWS; row++)
#pragma unroll
        for (int v = 0; v < VECTORS; v++)
            totals[row][v] = TILE_VECTOR(sums, row, v);

#pragma unroll
    for (int k = 0; k < TILE_ROWS; k++, x += VECTORS) {
        if (k >= count)
            continue;

        element stored = t.starts[k][first + k];
        element diagonal = is_unit ? ELEMENT_ONE : solves ? element_reciprocal(stored) : stored;

#pragma unroll
        for (int v = 0; v < VECTORS; v++) {
            reals value = x[v];

            if (solves)
                x[v] = value = scale(diagonal, scale(alpha, value) - totals[k][v]);
            else
                x[v] = scale(alpha, scale(diagonal, value) + totals[k][v]);
#pragma unroll
            for (int row = 0; row < TILE_ROWS; row++)
                if (row > k)
                    totals[row][v] += times(t.starts[row][first + k], value);
        }
    }
}

/* The reverse of pack_slivers, for the first rows of x. */
INLINE void unpack_sliver(global const element *sliver, global element *memory, struct matrix x)
{
    long lines = min((long)TILE_COLUMNS, x.rows);
    bool turns = !runs_down(x);

    for (long k = 0; k < x.columns; k += LANES) {
        for (long line = 0; line < lines; line += LANES) {
            global const element *corner = sliver + k * TILE_COLUMNS + line;
            vector square[LANES];

            if (line + LANES > lines || k + LANES > x.columns ||
                (turns ? x.column_stride : x.row_stride) != 1) {
                for (int i = 0; i < min(lines - line, (long)LANES); i++)
                    for (int j = 0; j < min(x.columns - k, (long)LANES); j++)
                        memory[matrix_index(x, line + i, k + j)] = corner[j * TILE_COLUMNS + i];
                continue;
            }
            read_block(square, LANES, corner, TILE_COLUMNS);
            if (turns)
                turn_block(square, 0);
            write_block(square, memory + matrix_index(x, line, k),
                        turns ? x.row_stride : x.column_stride);
        }
    }
}

/* A solve goes down t, since it needs the results above; a multiplication goes up. */
kernel void triangle(global const element *t_memory, struct matrix t, global element *x_memory,
                     struct matrix x, element alpha, int is_unit, int solves,
                     global element *scratch, volatile global struct crew *crew, int shares)
{
    if (shares == 0)
        return;

    int order = t.rows, tiles = ceil_div(order, TILE_ROWS);
    uint own = counter_next(&crew->joined);
    global element *sliver = scratch + own * whole_squares(order) * TILE_COLUMNS;
    long line;

    while (own < shares && (line = (long)counter_next(crew->dealt) * TILE_COLUMNS) < x.rows) {
        struct matrix rest = matrix_moved(x, line * x.row_stride);

        rest.rows -= line;
        pack_slivers(sliver, x_memory, rest, 0, 1);
        for (int tile = 0; tile < tiles; tile++) {
            int row = (solves ? tile : tiles - 1 - tile) * TILE_ROWS;
            struct rows rows = rows_at(t_memory, t, row, solves ? TILE_ROWS : -TILE_ROWS);
            reals sums[ROWS][VECTORS];

            clear_sums(sums);
            accumulate(sums, rows, (global const reals *)sliver, 0, row, sliver, 0, 0);
            substitute(rows, row, (global reals *)sliver + row * VECTORS, order - row, sums, alpha,
                       is_unit, solves);
        }
        unpack_sliver(sliver, x_memory, rest);
    }
    crew_leave(crew, shares);
}
