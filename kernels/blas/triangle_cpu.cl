/*
 * A leaf of trmm or trsm on a CPU. Follows gemm_cpu.cl, whose micro-kernel does nearly all the
 * work.
 *
 * t arrives packed as a left panel, with whatever lay in its upper triangle, which is not used. A
 * work-group packs a sliver of x, works on it in place a tile at a time, and puts it back.
 */

/* Finishes `count` rows of a tile, given its sums over the earlier columns of t. */
INLINE void substitute(global const element *t, global vector *x, int count,
                       vector sums[ROWS][VECTORS], element alpha, bool is_unit, bool solves)
{
    vector totals[TILE_ROWS][VECTORS];

#pragma unroll
    for (int row = 0; row < TILE_ROWS; row++)
#pragma unroll
        for (int v = 0; v < VECTORS; v++)
            totals[row][v] = TILE_VECTOR(sums, row, v);

#pragma unroll
    for (int k = 0; k < TILE_ROWS; k++, t += TILE_ROWS, x += VECTORS) {
        if (k == count)
            return;

        element diagonal = is_unit ? ELEMENT_ONE : solves ? element_reciprocal(t[k]) : t[k];

#pragma unroll
        for (int v = 0; v < VECTORS; v++) {
            vector value = x[v];

            if (solves)
                x[v] = value = scale(diagonal, scale(alpha, value) - totals[k][v]);
            else
                x[v] = scale(alpha, scale(diagonal, value) + totals[k][v]);
#pragma unroll
            for (int row = 0; row < TILE_ROWS; row++)
                if (row > k)
                    totals[row][v] += times(t[row], value);
        }
    }
}

INLINE void unpack_sliver(global const element *restrict sliver, global element *restrict memory,
                          struct matrix x)
{
    long lines = min((long)TILE_COLUMNS, x.rows);

    if (lines == TILE_COLUMNS && x.row_stride == 1) {
        for (long k = 0; k < x.columns; k++)
#pragma unroll
            for (int i = 0; i < TILE_COLUMNS; i++)
                memory[matrix_index(x, 0, k) + i] = sliver[k * TILE_COLUMNS + i];
        return;
    }
    for (long i = 0; i < lines; i++)
        for (long k = 0; k < x.columns; k++)
            memory[matrix_index(x, i, k)] = sliver[k * TILE_COLUMNS + i];
}

/* A solve goes down t, since it needs the results above; a multiplication goes up. */
kernel void triangle(global element *scratch, struct matrix t, global element *x_memory,
                     struct matrix x, element alpha, int is_unit, int solves, long slivers_place)
{
    int order = t.rows, tiles = ceil_div(order, TILE_ROWS);
    global element *sliver = scratch + slivers_place + get_group_id(0) * order * TILE_COLUMNS;
    long slivers = ceil_div(x.rows, TILE_COLUMNS);

    for (long i = group_share(slivers, false); i < group_share(slivers, true); i++) {
        struct matrix rest = matrix_moved(x, i * TILE_COLUMNS * x.row_stride);

        rest.rows -= i * TILE_COLUMNS;
        pack_sliver(sliver, TILE_COLUMNS, x_memory, rest, 0, 0, order);
        for (int tile = 0; tile < tiles; tile++) {
            int row = (solves ? tile : tiles - 1 - tile) * TILE_ROWS;
            global const element *left = scratch + row * order;
            vector sums[ROWS][VECTORS];

            clear_sums(sums);
            accumulate(sums, (global const real *)left, (global const vector *)sliver, 0, row);
            substitute(left + row * TILE_ROWS, (global vector *)sliver + row * VECTORS, order - row,
                       sums, alpha, is_unit, solves);
        }
        unpack_sliver(sliver, x_memory, rest);
    }
}
