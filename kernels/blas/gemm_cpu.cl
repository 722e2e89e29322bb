/*
 * GEMM for CPUs: c = alpha * left * right^T + beta * c. A work-group is one work-item.
 *
 * gemm_pack cuts each factor into slivers, as many lines wide as a tile of c, and stores each with
 * k outermost and zeros past the edge. gemm_multiply then forms each tile in ROWS x VECTORS
 * registers of WIDTH reals. It keeps a block of BLOCK_TILES right slivers in the L2 cache while the
 * left slivers pass by.
 *
 * The micro-kernel knows only reals. To it a complex line is two lines, so it forms the four real
 * products of each complex one, and they are combined when c is updated.
 */
#define PARTS (COMPLEX ? 2 : 1)
#define VECTOR_ELEMENTS (WIDTH / PARTS)
#define TILE_ROWS (ROWS / PARTS)
#define TILE_COLUMNS (VECTORS * VECTOR_ELEMENTS)

#define LINE_REALS (LINE_BYTES / (int)sizeof(real))
#define COUNTER_STRIDE (LINE_BYTES / sizeof(uint))

/* A factor whose lines lie side by side is packed in patches, so as to read it in long runs. */
#define PATCH_SLIVERS 16
#define PATCH_DEPTH 16

/* The steps of k between two prefetches of c. */
#define FETCH_STEPS 16

typedef JOIN(REAL, WIDTH) vector;
UNALIGNED(loose, vector);

INLINE long ceil_div(long value, long divisor)
{
    return (value + divisor - 1) / divisor;
}

/* Where this work-group's equal share of `count` things begins, or with `is_end` where it ends. */
INLINE long group_share(long count, bool is_end)
{
    return count * (get_group_id(0) + is_end) / get_num_groups(0);
}

/* Packs the columns from `first` to `end` of the sliver that begins at `line`. */
INLINE void pack_sliver(global element *restrict panel, int width,
                        global const element *restrict memory, struct matrix factor, long line,
                        long first, long end)
{
    global element *to = panel + line * factor.columns + first * width;
    long from = matrix_index(factor, line, first);
    long lines = min((long)width, factor.rows - line);

    if (lines == width && factor.row_stride == 1 && !factor.conjugate) {
        for (long k = first; k < end; k++, to += width, from += factor.column_stride)
#pragma unroll
            for (int i = 0; i < width; i++)
                to[i] = matrix_load(memory, factor, from + i);
    } else if (lines == width) {
        for (long k = first; k < end; k++, to += width)
#pragma unroll
            for (int i = 0; i < width; i++)
                to[i] = matrix_read(memory, factor, line + i, k);
    } else {
        for (long i = 0; i < (end - first) * width; i++)
            to[i] = 0;
        for (long i = 0; i < lines; i++)
            for (long k = 0; k < end - first; k++)
                to[k * width + i] = matrix_read(memory, factor, line + i, first + k);
    }
}

/* The same for any factor: a symmetric one has columns before, on and after its diagonal. */
INLINE void pack_any_sliver(global element *panel, int width, global const element *memory,
                            struct matrix factor, long line, long first, long end)
{
    long enters = factor.side ? clamp(line + factor.diagonal, first, end) : end;
    long leaves = factor.side ? clamp(line + factor.diagonal + width, first, end) : end;

#pragma unroll 1
    for (int is_after = 0; is_after <= (leaves < end); is_after++) {
        bool is_mirrored = factor.side == (is_after ? -1 : 1);

        pack_sliver(panel, width, memory, is_mirrored ? matrix_mirrored(factor) : factor, line,
                    is_after ? leaves : first, is_after ? end : enters);
    }
    for (long k = enters; k < leaves; k++)
#pragma unroll 1
        for (int i = 0; i < width; i++)
            panel[line * factor.columns + k * width + i] =
                line + i < factor.rows ? matrix_read_any(memory, factor, line + i, k) : (element)0;
}

/* Packs this work-group's part of a factor. */
INLINE void pack_factor(global element *panel, int width, global const element *memory,
                        struct matrix factor)
{
    bool side_by_side = abs(factor.row_stride) < abs(factor.column_stride);
    long patch_lines = side_by_side ? PATCH_SLIVERS * width : width;
    long patch_depth = side_by_side ? PATCH_DEPTH : RUN;
    long across = ceil_div(factor.rows, patch_lines);
    long patches = across * ceil_div(factor.columns, patch_depth);
    long end = group_share(patches, true);

    for (long patch = group_share(patches, false); patch < end; patch++) {
        long first = patch % across * patch_lines;
        long k = patch / across * patch_depth;

        for (long line = first; line < min(first + patch_lines, factor.rows); line += width)
            pack_any_sliver(panel, width, memory, factor, line, k,
                            min(k + patch_depth, factor.columns));
    }
}

/* Also clears the counters of the gemm_multiply that follows. */
kernel void gemm_pack(global element *scratch, int shares, global const element *left_memory,
                      struct matrix left, long left_place, global const element *right_memory,
                      struct matrix right, long right_place)
{
    if (get_group_id(0) == 0 && shares > 0)
        for (int i = 0; i <= shares; i++)
            ((global uint *)scratch)[i * COUNTER_STRIDE] = 0;
    pack_factor(scratch + left_place, TILE_ROWS, left_memory, left);
    pack_factor(scratch + right_place, TILE_COLUMNS, right_memory, right);
}

#if COMPLEX

/* Multiplies each element by the imaginary unit. */
INLINE vector times_i(vector v)
{
    vector turned;

    turned.even = -v.odd;
    turned.odd = v.even;
    return turned;
}

INLINE vector times(element factor, vector v)
{
    return factor.x * v + factor.y * times_i(v);
}

#define TILE_VECTOR(sums, row, v) (sums[2 * (row)][v] + times_i(sums[2 * (row) + 1][v]))

#else

INLINE vector times(element factor, vector v)
{
    return factor * v;
}

#define TILE_VECTOR(sums, row, v) sums[row][v]

#endif

/* As element_scale does. */
INLINE vector scale(element factor, vector v)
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

INLINE void update_whole(struct tile tile, vector sums[ROWS][VECTORS])
{
#pragma unroll
    for (int row = 0; row < TILE_ROWS; row++) {
        global struct loose *c =
            (global struct loose *)(tile.memory +
                                    matrix_index(tile.c, tile.row + row, tile.column));

#pragma unroll
        for (int v = 0; v < VECTORS; v++) {
            vector value = scale(tile.alpha, TILE_VECTOR(sums, row, v));

            if (!element_equals(tile.beta, 0))
                value += scale(tile.beta, c[v].value);
            c[v].value = value;
        }
    }
}

/* For tiles that are ragged, strided, narrow or on a diagonal. It rounds exactly as update_whole
 * does. */
INLINE void update_elements(struct tile tile, vector sums[ROWS][VECTORS])
{
    union {
        vector vectors[VECTORS];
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

INLINE void clear_sums(vector sums[ROWS][VECTORS])
{
#pragma unroll
    for (int row = 0; row < ROWS; row++)
#pragma unroll
        for (int v = 0; v < VECTORS; v++)
            sums[row][v] = 0;
}

INLINE void accumulate(vector sums[ROWS][VECTORS], global const real *left,
                       global const vector *right, int first, int end)
{
    left += first * ROWS;
    right += first * VECTORS;
#pragma unroll 4
    for (int k = first; k < end; k++, left += ROWS, right += VECTORS) {
        fetch_to_l2(left + RUN * ROWS); /* the next sliver */
#pragma unroll
        for (int row = 0; row < ROWS; row++)
#pragma unroll
            for (int v = 0; v < VECTORS; v++)
                sums[row][v] += left[row] * right[v];
    }
}

/* The micro-kernel: one run of one tile. */
INLINE void multiply_tile(struct tile tile, global const real *left, global const vector *right,
                          int depth)
{
    enum placing placing = matrix_placing(tile.c, tile.row, tile.column, TILE_ROWS, TILE_COLUMNS);
    int rows = min((long)TILE_ROWS, tile.c.rows - tile.row);
    vector sums[ROWS][VECTORS];
    int k = 0;

    if (placing == UNSTORED)
        return;
    clear_sums(sums);

    /* The rows of c are far away and far apart: ask for them one at a time, between the sums. */
    for (int row = 0; row < rows && k + FETCH_STEPS <= depth && !matrix_is_narrow(tile.c);
         row++, k += FETCH_STEPS) {
        global const real *c =
            (global const real *)(tile.memory + matrix_index(tile.c, tile.row + row, tile.column));

#pragma unroll
        for (int i = 0; i <= VECTORS * WIDTH; i += LINE_REALS)
            fetch_to_l2(c + min(i, VECTORS * WIDTH - 1));
        accumulate(sums, left, right, k, k + FETCH_STEPS);
    }
    accumulate(sums, left, right, k, depth);

    if (placing == STORED && rows == TILE_ROWS && tile.column + TILE_COLUMNS <= tile.c.columns &&
        tile.c.column_stride == 1 && !matrix_is_narrow(tile.c))
        update_whole(tile, sums);
    else
        update_elements(tile, sums);
}

/* A narrow c is rounded only once, so its sums make one run. */
INLINE long run_length(struct matrix c, long depth)
{
    return matrix_is_narrow(c) ? max(depth, (long)RUN) : RUN;
}

INLINE long block_columns(struct matrix c, long depth)
{
    return max(BLOCK_TILES * RUN / run_length(c, depth), 1L) * TILE_COLUMNS;
}

/* A strip is the tiles of one left sliver and one block, from `tile` on. */
INLINE void multiply_strip(struct tile tile, global const element *left,
                           global const element *right, long depth)
{
    long first = tile.column, end = min(first + block_columns(tile.c, depth), tile.c.columns);
    long run = run_length(tile.c, depth);

    for (long k = 0; k < depth; k += run, tile.beta = ELEMENT_ONE)
        for (tile.column = first; tile.column < end; tile.column += TILE_COLUMNS)
            multiply_tile(tile, (global const real *)(left + tile.row * depth + k * TILE_ROWS),
                          (global const vector *)(right + tile.column * depth + k * TILE_COLUMNS),
                          min(run, depth - k));
}

/*
 * The strips, block after block, are divided into one share for each core, and a counter deals out
 * each share. A work-group starts on a share of its own, which keeps its block in its cache, and
 * then helps with the others, so that a slow core holds nobody up.
 */
kernel void gemm_multiply(global element *scratch, int shares, long left_place, long right_place,
                          long depth, global element *c_memory, struct matrix c, element alpha,
                          element beta)
{
    if (shares == 0)
        return;

    volatile global uint *counters = (volatile global uint *)scratch;
    long slivers = ceil_div(c.rows, TILE_ROWS);
    long strips = slivers * ceil_div(c.columns, block_columns(c, depth));
    uint own = atomic_inc(&counters[shares * COUNTER_STRIDE]);

    /* By the time a latecomer starts, the first few have seen to everything. */
    for (int i = 0; i < shares && own < shares; i++) {
        int share = (own + i) % shares;
        long first = strips * share / shares;
        long end = strips * (share + 1) / shares;
        long strip;

        while ((strip = first + atomic_inc(&counters[share * COUNTER_STRIDE])) < end) {
            struct tile tile = {c_memory,
                                c,
                                strip % slivers * TILE_ROWS,
                                strip / slivers * block_columns(c, depth),
                                alpha,
                                beta};

            multiply_strip(tile, scratch + left_place, scratch + right_place, depth);
        }
    }
}

/* Each work-group packs and multiplies whole matrices, in `room` elements of its own. */
kernel void gemm_batch(global const element *left_memory, struct matrix left,
                       global const element *right_memory, struct matrix right,
                       global element *c_memory, struct matrix c, element alpha, element beta,
                       long count, global element *scratch, long room)
{
    long depth = left.columns;
    global element *right_panel = scratch + get_group_id(0) * room;
    global element *left_panel =
        right_panel + ceil_div(right.rows, TILE_COLUMNS) * TILE_COLUMNS * depth;

    for (long member = group_share(count, false); member < group_share(count, true); member++) {
        struct tile tile = {c_memory, matrix_member(c, member), 0, 0, alpha, beta};

        for (long line = 0; line < left.rows; line += TILE_ROWS)
            pack_sliver(left_panel, TILE_ROWS, left_memory, matrix_member(left, member), line, 0,
                        depth);
        for (long line = 0; line < right.rows; line += TILE_COLUMNS)
            pack_sliver(right_panel, TILE_COLUMNS, right_memory, matrix_member(right, member), line,
                        0, depth);
        for (tile.column = 0; tile.column < c.columns; tile.column += block_columns(c, depth))
            for (tile.row = 0; tile.row < c.rows; tile.row += TILE_ROWS)
                multiply_strip(tile, left_panel, right_panel, depth);
    }
}
