/*
 * GEMM for CPUs: c = alpha * left * right^T + beta * c. Follows pack_cpu.cl. A work-group is one
 * work-item.
 *
 * A tile of c is formed in ROWS x VECTORS registers of WIDTH reals. Each core packs a block of the
 * right factor for itself, in slivers as wide as a tile, and keeps it in its L2 cache while the
 * rows of the left factor pass by. Those are few enough to be read where they lie, at any distance
 * from each other. So cores write nothing but c that another one reads, unless the left factor's
 * rows are not plain: gemm_pack then makes a copy whose rows are.
 *
 * The micro-kernel knows only reals. To it a complex row is two rows, so it forms the four real
 * products of each complex one, and they are combined when c is updated.
 */
#define PARTS (COMPLEX ? 2 : 1)
#define TILE_ROWS (ROWS / PARTS)
#define TILE_COLUMNS (VECTORS * WIDTH / PARTS)

/* Fewer strips than this do not repay packing their block. */
#define STRIPS_WORTH_STEALING 8

typedef JOIN(REAL, WIDTH) reals;
UNALIGNED(loose_reals, reals);

/* The counters with which work-groups deal out work. They are zero between launches. */
struct crew {
    struct counter {
        uint value, padding[LINE_BYTES / sizeof(uint) - 1];
    } joined, gone, dealt[MAX_SHARES];
};

INLINE uint counter_next(volatile global struct counter *counter)
{
    return atomic_inc(&counter->value);
}

INLINE void crew_leave(volatile global struct crew *crew, int shares)
{
    if (counter_next(&crew->gone) < get_num_groups(0) - 1)
        return;
    crew->joined.value = crew->gone.value = 0;
    for (int i = 0; i < shares; i++)
        crew->dealt[i].value = 0;
}

/* Where this work-group's equal share of `count` things begins, or with `is_end` where it ends. */
INLINE long group_share(long count, bool is_end)
{
    return count * (get_group_id(0) + is_end) / get_num_groups(0);
}

INLINE long whole_squares(long count)
{
    return ceil_div(count, LANES) * LANES;
}

/* The part of the left factor that has these rows, in rows `pitch` apart. */
INLINE void pack_rows(global element *to, long pitch, global const element *memory,
                      struct matrix left, long first, long end, bool is_for_others)
{
    struct packing packing = {pitch, pitch, 0, is_for_others};

    pack(to + first * pitch, packing, memory, left, first, 0, end - first, left.columns);
}

/* The slivers for that many lines of the right factor, each with k outermost. */
INLINE void pack_slivers(global element *to, global const element *memory, struct matrix right,
                         long line, long lines)
{
    struct packing packing = {TILE_COLUMNS, TILE_COLUMNS,
                              TILE_COLUMNS * whole_squares(right.columns), false};

    pack(to, packing, memory, matrix_transposed(right), 0, line, right.columns,
         ceil_div(lines, TILE_COLUMNS) * TILE_COLUMNS);
}

kernel void gemm_pack(global const element *memory, struct matrix left, global element *scratch,
                      struct matrix packed)
{
    long squares = ceil_div(left.rows, LANES);

    pack_rows(scratch + packed.offset, packed.row_stride, memory, left,
              group_share(squares, false) * LANES, group_share(squares, true) * LANES, true);
}

#if COMPLEX

/* Multiplies each element by the imaginary unit. */
INLINE reals times_i(reals v)
{
    reals turned;

    turned.even = -v.odd;
    turned.odd = v.even;
    return turned;
}

INLINE reals times(element factor, reals v)
{
    return factor.x * v + factor.y * times_i(v);
}

#define TILE_VECTOR(sums, row, v) (sums[2 * (row)][v] + times_i(sums[2 * (row) + 1][v]))

#else

INLINE reals times(element factor, reals v)
{
    return factor * v;
}

#define TILE_VECTOR(sums, row, v) sums[row][v]

#endif

/* As element_scale does. */
INLINE reals scale(element factor, reals v)
{
    return COMPLEX && element_equals(factor, 1) ? v : times(factor, v);
}

/* A tile of c, and what to do to it. */
struct tile {
    global element *memory;
    struct matrix c;
    long row, column;
    element alpha, beta;
};

INLINE void update_whole(struct tile tile, reals sums[ROWS][VECTORS])
{
#pragma unroll
    for (int row = 0; row < TILE_ROWS; row++) {
        global struct loose_reals *c =
            (global struct loose_reals *)(tile.memory +
                                          matrix_index(tile.c, tile.row + row, tile.column));

#pragma unroll
        for (int v = 0; v < VECTORS; v++) {
            reals value = scale(tile.alpha, TILE_VECTOR(sums, row, v));

            if (!element_equals(tile.beta, 0))
                value += scale(tile.beta, c[v].value);
            c[v].value = value;
        }
    }
}

/* For tiles that are ragged, strided, narrow or on a diagonal. It rounds exactly as update_whole
 * does. */
INLINE void update_elements(struct tile tile, reals sums[ROWS][VECTORS])
{
    union {
        reals vectors[VECTORS];
        element elements[TILE_COLUMNS];
    } values[TILE_ROWS], old = {{0}};

#pragma unroll
    for (int row = 0; row < TILE_ROWS; row++)
#pragma unroll
        for (int v = 0; v < VECTORS; v++)
            values[row].vectors[v] = scale(tile.alpha, TILE_VECTOR(sums, row, v));

    for (int i = 0; i < TILE_ROWS; i++) {
        long row = tile.row + i, first = matrix_index(tile.c, row, tile.column);
        struct span span = matrix_span(tile.c, row, tile.column);
        int end = min(span.end, TILE_COLUMNS);

        if (!element_equals(tile.beta, 0)) {
            for (int j = span.begin; j < end; j++)
                old.elements[j] =
                    matrix_tidy(tile.c, row, tile.column + j,
                                matrix_load(tile.memory, tile.c, first + j * tile.c.column_stride));
            for (int v = 0; v < VECTORS; v++)
                values[i].vectors[v] += scale(tile.beta, old.vectors[v]);
        }
        for (int j = span.begin; j < end; j++)
            matrix_store(tile.memory, tile.c, first + j * tile.c.column_stride,
                         matrix_tidy(tile.c, row, tile.column + j, values[i].elements[j]));
    }
}

INLINE void clear_sums(reals sums[ROWS][VECTORS])
{
#pragma unroll
    for (int row = 0; row < ROWS; row++)
#pragma unroll
        for (int v = 0; v < VECTORS; v++)
            sums[row][v] = 0;
}

/* The rows of the left factor for a tile. The factor's last row stands in for those beyond it. */
struct rows {
    global const element *starts[TILE_ROWS];
    global const element *later; /* one of the next tile's */
    long next;                   /* how far off its others are, or 0 not to ask for them */
};

INLINE struct rows rows_at(global const element *memory, struct matrix left, long row, long step)
{
    struct rows rows = {.later = memory + matrix_index(left, row + step, 0)};

#pragma unroll
    for (int i = 0; i < TILE_ROWS; i++)
        rows.starts[i] = memory + matrix_index(left, min(row + i, left.rows - 1), 0);
    return rows;
}

INLINE void add_products(reals sums[ROWS][VECTORS], struct rows left, global const reals *right,
                         long k)
{
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
        real factor = ((global const real *)(left.starts[row / PARTS] + k))[row % PARTS];

#pragma unroll
        for (int v = 0; v < VECTORS; v++)
            sums[row][v] += factor * right[k * VECTORS + v];
    }
}

/*
 * The micro-kernel. Meanwhile it asks for later left rows, and for `count` rows of c,
 * which are far away and far apart.
 */
INLINE void accumulate(reals sums[ROWS][VECTORS], struct rows left, global const reals *right,
                       long k, long end, global const element *c, long c_stride, int count)
{
    for (; k + LANES <= end; c += c_stride, count--) {
        fetch_to_l2(left.later + k);
        if (left.next != 0) {
#pragma unroll
            for (int i = 1; i < TILE_ROWS; i++)
                fetch_to_l2(left.starts[i] + left.next + k);
        }
        if (count > 0) {
#pragma unroll
            for (int i = 0; i <= TILE_COLUMNS; i += LANES)
                fetch_to_l2(c + min(i, TILE_COLUMNS - 1));
        }
#pragma unroll 1
        for (long stop = k + LANES; k < stop; k += UNROLL) {
#pragma unroll
            for (int i = 0; i < UNROLL; i++)
                add_products(sums, left, right, k + i);
        }
    }
#pragma unroll 1
    for (; k < end; k++)
        add_products(sums, left, right, k);
}

/* One run of one tile. */
INLINE void multiply_tile(struct tile tile, struct rows left, global const reals *right, long k,
                          long end)
{
    enum placing placing = matrix_placing(tile.c, tile.row, tile.column, TILE_ROWS, TILE_COLUMNS);
    int rows = min((long)TILE_ROWS, tile.c.rows - tile.row);
    bool is_plain = tile.c.column_stride == 1 && !matrix_is_narrow(tile.c);
    reals sums[ROWS][VECTORS];

    if (placing == UNSTORED)
        return;
    clear_sums(sums);
    accumulate(sums, left, right, k, end, tile.memory + matrix_index(tile.c, tile.row, tile.column),
               tile.c.row_stride, is_plain ? rows : 0);
    if (is_plain && placing == STORED && rows == TILE_ROWS &&
        tile.column + TILE_COLUMNS <= tile.c.columns)
        update_whole(tile, sums);
    else
        update_elements(tile, sums);
}

/*
 * A strip is the tiles of one block that have the same rows, from `tile` on. A narrow c is rounded
 * only once, so its sums make one run.
 *
 * The tiles take turns to ask for the next strip's rows. On AMD's cores those land in the first
 * cache, where all together would push out the rows in use. Only short rows that few tiles use are
 * all asked for at once.
 */
INLINE void multiply_strip(struct tile tile, long columns, global const element *left_memory,
                           struct matrix left, global const element *block)
{
    long depth = left.columns, run = matrix_is_narrow(tile.c) ? depth : RUN, first = tile.column;
    struct rows rows = rows_at(left_memory, left, tile.row, TILE_ROWS);
    global const element *later = rows.later;

    if (columns < TILE_ROWS * TILE_COLUMNS && depth <= RUN)
        rows.next = TILE_ROWS * left.row_stride;
    for (long k = 0; k < depth; k += run, tile.beta = ELEMENT_ONE) {
        for (long i = 0; i < columns; i += TILE_COLUMNS) {
            tile.column = first + i;
            if (rows.next == 0)
                rows.later = later + min(i / TILE_COLUMNS, TILE_ROWS - 1L) * left.row_stride;
            multiply_tile(tile, rows, (global const reals *)(block + i * whole_squares(depth)), k,
                          min(k + run, depth));
        }
    }
}

/*
 * The strips, block after block, are divided into one share for each core, and a counter deals out
 * each share. A work-group starts on a share of its own, and then helps with the others, so that a
 * slow core holds nobody up. Whoever takes from a share goes on until it is empty.
 */
kernel void gemm_multiply(global const element *left_memory, struct matrix left,
                          global const element *right_memory, struct matrix right,
                          global element *c_memory, struct matrix c, element alpha, element beta,
                          global element *scratch, volatile global struct crew *crew, int shares,
                          long block_columns)
{
    if (shares == 0)
        return;

    long down = ceil_div(c.rows, TILE_ROWS), strips = down * ceil_div(c.columns, block_columns);
    uint own = counter_next(&crew->joined);
    global element *block = scratch + own * block_columns * whole_squares(right.columns);
    long held = -1;

    /* By the time a latecomer starts, the first few have seen to everything. */
    for (int i = 0; i < shares && own < shares; i++) {
        int share = (own + i) % shares;
        long first = strips * share / shares, end = strips * (share + 1) / shares;
        long strip = first + crew->dealt[share].value;

        if (strip > first && strip / down != held && end - strip < STRIPS_WORTH_STEALING)
            continue;
        while ((strip = first + counter_next(&crew->dealt[share])) < end) {
            struct tile tile = {
                c_memory, c, strip % down * TILE_ROWS, strip / down * block_columns, alpha, beta};
            long columns = min(block_columns, c.columns - tile.column);

            if (matrix_placing(c, tile.row, tile.column, TILE_ROWS, columns) == UNSTORED)
                continue;
            if (held != strip / down)
                pack_slivers(block, right_memory, right, tile.column, columns);
            held = strip / down;
            multiply_strip(tile, columns, left_memory, left, block);
        }
    }
    crew_leave(crew, shares);
}

/*
 * Each work-group multiplies whole matrices, in `room` elements of its own. There it packs the
 * right factor, and as `packed` says the left, unless that has no rows.
 */
kernel void gemm_batch(global const element *left_memory, struct matrix left,
                       global const element *right_memory, struct matrix right,
                       global element *c_memory, struct matrix c, element alpha, element beta,
                       long count, global element *scratch, long room, struct matrix packed)
{
    global element *own = scratch + get_group_id(0) * room;

    for (long member = group_share(count, false); member < group_share(count, true); member++) {
        struct tile tile = {c_memory, matrix_member(c, member), 0, 0, alpha, beta};
        struct matrix factor = matrix_member(left, member);

        pack_slivers(own, right_memory, matrix_member(right, member), 0, right.rows);
        if (packed.rows > 0) {
            pack_rows(own + packed.offset, packed.row_stride, left_memory, factor, 0, left.rows,
                      false);
            factor = packed;
        }
        for (; tile.row < c.rows; tile.row += TILE_ROWS)
            multiply_strip(tile, c.columns, packed.rows > 0 ? own : left_memory, factor, own);
    }
}
