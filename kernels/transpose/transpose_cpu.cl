/*
 * Transposition for CPUs. Follows turn_cpu.cl. A work-group is one work-item.
 *
 * Memory is fastest when it is read in long runs, and written in whole cache lines past the cache.
 * So a tile is first turned into a buffer, which stays in the L2 cache, and then written from
 * there. Rows may begin anywhere within a line, so each row's share of a tile is shifted to begin
 * and end on a line's edge.
 *
 * Build options: a turned tile's TURN_ROWS, and its width, SIDE.
 */
#define LINE (LINE_BYTES / ELEMENT_BYTES)

/* How many elements precede this one in its cache line. */
INLINE int skew_of(global const element *address)
{
    return (size_t)address % LINE_BYTES / ELEMENT_BYTES;
}

INLINE void copy_elements(global element *to, global const element *from, struct move move,
                          long row, long first, long end)
{
    for (long column = first; column < end; column++)
        to[layout_index(move.to, row, column)] =
            flipped(from[layout_index(move.from, row, column)], move.flip);
}

/* For rows that are contiguous on both sides. */
INLINE void copy_lines(global element *to, global const element *from, int count, ulong flip)
{
    int head = min(count, (LINE - skew_of(to)) % LINE);
    int end = head + (count - head) / LINE * LINE;

    for (int i = 0; i < head; i++)
        to[i] = flipped(from[i], flip);
    for (int i = head; i < end; i += LANES)
        store_past_cache(vector_flipped(vector_at(from + i), flip), (global vector *)(to + i));
    for (int i = end; i < count; i++)
        to[i] = flipped(from[i], flip);
}

kernel void transpose_copy(global element *to, global const element *from, struct move move)
{
    struct tile tile = tile_at(move, group_index());

    for (long row = tile.row; row < tile.row + tile.rows; row++) {
        if (move.to.column_stride == 1 && move.from.column_stride == 1)
            copy_lines(to + layout_index(move.to, row, tile.column),
                       from + layout_index(move.from, row, tile.column), tile.columns, move.flip);
        else
            copy_elements(to, from, move, row, tile.column, tile.column + tile.columns);
    }
}

/*
 * Hardware does not foresee a tile's reads, so while a core works on one tile it walks over the
 * next, which is most likely its own too, along RUNS_AT_ONCE runs side by side.
 */
#define RUNS_AT_ONCE 4

struct lookahead {
    global const char *run;
    long stride;
    int offset, length;
};

/* Runs that do not begin on a line's edge reach into one more line. */
INLINE struct lookahead lookahead_at(global const element *corner, long stride, int length)
{
    bool is_ragged = skew_of(corner) != 0 || stride % LINE != 0;
    struct lookahead ahead = {(global const char *)corner, stride * ELEMENT_BYTES, 0,
                              (length + (is_ragged ? LINE : 0)) * ELEMENT_BYTES};

    return ahead;
}

INLINE void look_ahead(struct lookahead *ahead, int lines)
{
    for (int line = 0; line < lines; line += RUNS_AT_ONCE) {
#pragma unroll
        for (int i = 0; i < RUNS_AT_ONCE; i++)
            fetch_to_l2(ahead->run + i * ahead->stride + ahead->offset);
        ahead->offset += LINE_BYTES;
        if (ahead->offset >= ahead->length) {
            ahead->offset = 0;
            ahead->run += RUNS_AT_ONCE * ahead->stride;
        }
    }
}

/* Any processor zips 16 bytes in one instruction, whereas wider vectors may take it several. */
#if ELEMENT_BYTES == 1
typedef uchar16 quad;
#define quads_zipped(a, b)                                                                     \
    (quad)(a.s0, b.s0, a.s1, b.s1, a.s2, b.s2, a.s3, b.s3, a.s4, b.s4, a.s5, b.s5, a.s6, b.s6, \
           a.s7, b.s7)
#elif ELEMENT_BYTES == 2
typedef ushort8 quad;
#define quads_zipped(a, b) (quad)(a.s0, b.s0, a.s1, b.s1, a.s2, b.s2, a.s3, b.s3)
#elif ELEMENT_BYTES == 4
typedef uint4 quad;
#define quads_zipped(a, b) (quad)(a.s0, b.s0, a.s1, b.s1)
#else
typedef ulong2 quad;
#define quads_zipped(a, b) (quad)(a, b)
#endif

#define QUAD (16 / ELEMENT_BYTES)
UNALIGNED(loose_quad, quad);

/* The runs that are read side by side. They may share a set of the L1 cache, which has 8 ways. */
#define RUNS (QUAD > 8 ? QUAD : 8)

/* A tile's row, after the cache line that precedes it. */
typedef element turned_row[LINE + SIDE];

/* A square of QUAD x QUAD elements, as in turn_block. */
INLINE void turn_square(element *to, global const element *from, long stride)
{
    quad square[QUAD];

#pragma unroll
    for (int i = 0; i < QUAD; i++)
        square[i] = ((global const struct loose_quad *)(from + i * stride))->value;
#pragma unroll
    for (int round = 1; round < QUAD; round *= 2) {
        quad next[QUAD];

#pragma unroll
        for (int i = 0; i < QUAD / 2; i++) {
            next[2 * i] = quads_zipped(square[i].lo, square[i + QUAD / 2].lo);
            next[2 * i + 1] = quads_zipped(square[i].hi, square[i + QUAD / 2].hi);
        }
#pragma unroll
        for (int i = 0; i < QUAD; i++)
            square[i] = next[i];
    }
#pragma unroll
    for (int i = 0; i < QUAD; i++)
        ((struct loose_quad *)(to + i * (LINE + SIDE)))->value = square[i];
}

/*
 * Reads `count` runs of that length, which become the columns of `rows` from `column` on. They are
 * too short for hardware to foresee, so the next ones are fetched meanwhile.
 */
INLINE void turn_runs(turned_row *rows, int column, global const element *from, long stride,
                      int count, int length)
{
    int row = 0;

    for (; count == RUNS && row + LINE <= length; row += LINE) {
#pragma unroll
        for (int i = RUNS; i < 2 * RUNS; i++)
            fetch_to_l2(from + i * stride + row);
#pragma unroll
        for (int i = 0; i < RUNS; i += QUAD)
#pragma unroll
            for (int j = 0; j < LINE; j += QUAD)
                turn_square(&rows[row + j][column + i], from + i * stride + row + j, stride);
    }
    for (; row < length; row++)
        for (int i = 0; i < count; i++)
            rows[row][column + i] = from[i * stride + row];
}

/* Only the broken lines at the ends of the matrix's rows go by elements. */
INLINE void write_row(global element *to, const element *row, int count, bool is_first,
                      bool is_last, ulong flip)
{
    int i = -skew_of(to);

    if (is_first && i < 0) {
        i += LINE;
        for (int j = 0; j < min(i, count); j++)
            to[j] = flipped(row[j], flip);
    }
    for (; i + LINE <= count; i += LINE) {
#pragma unroll
        for (int j = 0; j < LINE; j += LANES)
            store_past_cache(vector_flipped(((const struct loose *)(row + i + j))->value, flip),
                             (global vector *)(to + i + j));
    }
    for (; is_last && i < count; i++)
        to[i] = flipped(row[i], flip);
}

/* Tiles begin at multiples of LINE columns. */
kernel void transpose_turn(global element *to, global const element *from, struct move move)
{
    turned_row rows[TURN_ROWS] __attribute__((aligned(LINE_BYTES)));
    struct tile tile = tile_at(move, group_index()), next = tile_at(move, group_index() + 1);
    long stride = move.from.column_stride, end = tile.column + tile.columns;
    struct lookahead ahead =
        lookahead_at(from + layout_index(move.from, next.row, next.column), stride, next.rows);
    bool is_skewed = skew_of(to + move.to.offset) != 0 || move.to.row_stride % LINE != 0;

    if (move.to.column_stride != 1 || move.from.row_stride != 1) {
        for (long row = tile.row; row < tile.row + tile.rows; row++)
            copy_elements(to, from, move, row, tile.column, end);
        return;
    }
    from += layout_index(move.from, tile.row, tile.column);
    for (int i = is_skewed && tile.column > 0 ? -LINE : 0; i < tile.columns; i += RUNS)
        turn_runs(rows, LINE + i, from + i * stride, stride, min(RUNS, tile.columns - i),
                  tile.rows);
    for (int i = 0; i < tile.rows; i++) {
        if (i % 2 == 0) /* half of the next tile fits in the cache beside this one */
            look_ahead(&ahead, next.columns / LINE);
        write_row(to + layout_index(move.to, tile.row + i, tile.column), rows[i] + LINE,
                  tile.columns, tile.column == 0, end == move.columns, move.flip);
    }
}

INLINE void exchange_elements(global element *to, global element *from, struct move move, long row,
                              long column, int rows, int columns)
{
    for (long i = row; i < row + rows; i++) {
        for (long j = move.is_mirrored ? max(i, column) : column; j < column + columns; j++) {
            global element *here = to + layout_index(move.to, i, j);
            global element *there = from + layout_index(move.from, i, j);
            element going = *here, coming = *there;

            *here = flipped(coming, move.flip);
            *there = flipped(going, move.flip);
        }
    }
}

INLINE void exchange_blocks(global element *to, global element *from, struct move move, long row,
                            long column)
{
    global element *here = to + layout_index(move.to, row, column);
    global element *there = from + layout_index(move.from, row, column);
    vector going[LANES], coming[LANES];

    read_block(going, LANES, here, move.to.row_stride);
    turn_block(going, move.flip);
    read_block(coming, LANES, there, move.from.column_stride);
    turn_block(coming, move.flip);
    write_block(coming, here, move.to.row_stride);
    write_block(going, there, move.from.column_stride);
}

kernel void transpose_exchange(global element *to, global element *from, struct move move)
{
    struct tile tile = tile_at(move, group_index());
    struct tile next = tile_at(move, group_index() + 1);
    struct lookahead here = lookahead_at(to + layout_index(move.to, next.row, next.column),
                                         move.to.row_stride, next.columns);
    struct lookahead there = lookahead_at(from + layout_index(move.from, next.row, next.column),
                                          move.from.column_stride, next.rows);
    bool has_vectors = move.to.column_stride == 1 && move.from.row_stride == 1;

    for (int i = 0; i < tile.rows; i += LANES) {
        int first = move.is_mirrored && tile.row == tile.column ? i : 0;

        for (int j = first; j < tile.columns; j += LANES) {
            int rows = min(LANES, tile.rows - i), columns = min(LANES, tile.columns - j);

            look_ahead(&here, LANES * LANES / LINE);
            look_ahead(&there, LANES * LANES / LINE);
            if (has_vectors && rows == LANES && columns == LANES)
                exchange_blocks(to, from, move, tile.row + i, tile.column + j);
            else
                exchange_elements(to, from, move, tile.row + i, tile.column + j, rows, columns);
        }
    }
}
