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

/* Packs the columns from `first` to `end` of the sliver that begins at `line`. */
INLINE void pack_sliver(global element *restrict panel, int width,
                        global const element *restrict memory, struct matrix factor, long line,
                        long first, long end)
{
    global element *to = panel + line * factor.columns + first * width;
    global const element *from = memory + matrix_index(factor, line, first);
    long lines = min((long)width, factor.rows - line);

    if (lines == width && factor.row_stride == 1 && !factor.conjugate) {
        for (long k = first; k < end; k++, to += width, from += factor.column_stride)
#pragma unroll
            for (int i = 0; i < width; i++)
                to[i] = from[i];
    } else if (lines == width) {
        for (long k = first; k < end; k++, to += width, from += factor.column_stride)
#pragma unroll
            for (int i = 0; i < width; i++)
                to[i] = element_conjugate_if(factor.conjugate, from[i * factor.row_stride]);
    } else {
        for (long i = 0; i < (end - first) * width; i++)
            to[i] = 0;
        for (long i = 0; i < lines; i++, from += factor.row_stride)
            for (long k = 0; k < end - first; k++)
                to[k * width + i] =
                    element_conjugate_if(factor.conjugate, from[k * factor.column_stride]);
    }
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
    long end = patches * (get_group_id(0) + 1) / get_num_groups(0);

    for (long patch = patches * get_group_id(0) / get_num_groups(0); patch < end; patch++) {
        long first = patch % across * patch_lines;
        long k = patch / across * patch_depth;

        for (long line = first; line < min(first + patch_lines, factor.rows); line += width)
            pack_sliver(panel, width, memory, factor, line, k,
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

INLINE vector scale(element factor, vector v)
{
    return element_equals(factor, 1) ? v : factor.x * v + factor.y * times_i(v);
}

#define TILE_VECTOR(sums, row, v) (sums[2 * (row)][v] + times_i(sums[2 * (row) + 1][v]))

#else

INLINE vector scale(element factor, vector v)
{
    return factor * v;
}

#define TILE_VECTOR(sums, row, v) sums[row][v]

#endif

/* A tile of c, and what to do to it. */
struct tile {
    global element *memory;
    long row_stride, column_stride;
    int rows, columns;
    element alpha, beta;
};

INLINE void update_whole(struct tile tile, vector sums[ROWS][VECTORS])
{
#pragma unroll
    for (int row = 0; row < TILE_ROWS; row++) {
        global struct loose *c = (global struct loose *)(tile.memory + row * tile.row_stride);

#pragma unroll
        for (int v = 0; v < VECTORS; v++) {
            vector value = scale(tile.alpha, TILE_VECTOR(sums, row, v));

            if (!element_equals(tile.beta, 0))
                value += scale(tile.beta, c[v].value);
            c[v].value = value;
        }
    }
}

/* For ragged and strided tiles. It rounds exactly as update_whole does. */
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

    for (int row = 0; row < tile.rows; row++) {
        global element *c = tile.memory + row * tile.row_stride;

        if (!element_equals(tile.beta, 0)) {
            for (int column = 0; column < tile.columns; column++)
                old.elements[column] = c[column * tile.column_stride];
            for (int v = 0; v < VECTORS; v++)
                values[row].vectors[v] += scale(tile.beta, old.vectors[v]);
        }
        for (int column = 0; column < tile.columns; column++)
            c[column * tile.column_stride] = values[row].elements[column];
    }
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
    vector sums[ROWS][VECTORS];
    int k = 0;

#pragma unroll
    for (int row = 0; row < ROWS; row++)
#pragma unroll
        for (int v = 0; v < VECTORS; v++)
            sums[row][v] = 0;

    /* The rows of c are far away and far apart: ask for them one at a time, between the sums. */
    for (int row = 0; row < tile.rows && k + FETCH_STEPS <= depth; row++, k += FETCH_STEPS) {
        global const real *c = (global const real *)(tile.memory + row * tile.row_stride);

#pragma unroll
        for (int i = 0; i <= VECTORS * WIDTH; i += LINE_REALS)
            fetch_to_l2(c + min(i, VECTORS * WIDTH - 1));
        accumulate(sums, left, right, k, k + FETCH_STEPS);
    }
    accumulate(sums, left, right, k, depth);

    if (tile.rows == TILE_ROWS && tile.columns == TILE_COLUMNS && tile.column_stride == 1)
        update_whole(tile, sums);
    else
        update_elements(tile, sums);
}

/* A strip is the tiles of one left sliver and one block; `row` and `column` are where it begins. */
INLINE void multiply_strip(global const element *left, global const element *right, long depth,
                           global element *c_memory, struct matrix c, long row, long column,
                           element alpha, element beta)
{
    long end = min(column + BLOCK_TILES * TILE_COLUMNS, c.columns);

    for (long k = 0; k < depth; k += RUN, beta = ELEMENT_ONE) {
        for (long j = column; j < end; j += TILE_COLUMNS) {
            struct tile tile = {
                .memory = c_memory + matrix_index(c, row, j),
                .row_stride = c.row_stride,
                .column_stride = c.column_stride,
                .rows = min((long)TILE_ROWS, c.rows - row),
                .columns = min((long)TILE_COLUMNS, end - j),
                .alpha = alpha,
                .beta = beta,
            };

            multiply_tile(tile, (global const real *)(left + row * depth + k * TILE_ROWS),
                          (global const vector *)(right + j * depth + k * TILE_COLUMNS),
                          min((long)RUN, depth - k));
        }
    }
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
    long strips = slivers * ceil_div(c.columns, BLOCK_TILES * TILE_COLUMNS);
    uint own = atomic_inc(&counters[shares * COUNTER_STRIDE]);

    /* By the time a latecomer starts, the first few have seen to everything. */
    for (int i = 0; i < shares && own < shares; i++) {
        int share = (own + i) % shares;
        long first = strips * share / shares;
        long end = strips * (share + 1) / shares;
        long strip;

        while ((strip = first + atomic_inc(&counters[share * COUNTER_STRIDE])) < end)
            multiply_strip(scratch + left_place, scratch + right_place, depth, c_memory, c,
                           strip % slivers * TILE_ROWS,
                           strip / slivers * BLOCK_TILES * TILE_COLUMNS, alpha, beta);
    }
}
