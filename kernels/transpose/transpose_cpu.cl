/*
 * Transposition for CPUs. Follows turn_cpu.cl. A work-group is one work-item.
 *
 * Memory is fastest when whole cache lines are written past the cache, since they need not be read
 * first. Rows may begin anywhere within a line, so each row's share of a tile is shifted to begin
 * and end on a line's edge. Hardware does not foresee reads that hop between so many rows, so while
 * a core works on one tile it prefetches the next, which is most likely its own too. It does so
 * only while it turns: prefetches amid writes past the cache slow both down on Intel's cores.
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

/* Walks over the cache lines of a tile, along RUNS_AT_ONCE runs side by side. */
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

/* Fetches as many lines as a block has. */
INLINE void look_ahead(struct lookahead *ahead)
{
#pragma unroll
    for (int line = 0; line < LANES * LANES / LINE; line += RUNS_AT_ONCE) {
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

/*
 * Writes `count` cache lines of each of LANES rows, from the line that holds the first column. The
 * rows are turned into a buffer, from which each can be read at its own skew.
 */
INLINE void turn_lines(global element *to, global const element *from, struct move move, int count,
                       bool is_skewed, struct lookahead *ahead)
{
    long stride = move.from.column_stride;
    vector rows[LANES][(LINE + SIDE) / LANES];

#pragma unroll 1
    for (int column = is_skewed ? -LINE : 0; column < count * LINE; column += LANES) {
        vector block[LANES];

        read_block(block, LANES, from + column * stride, stride);
        turn_block(block, move.flip);
        look_ahead(ahead);
#pragma unroll
        for (int i = 0; i < LANES; i++)
            rows[i][(LINE + column) / LANES] = block[i];
    }
    for (int i = 0; i < LANES; i++, to += move.to.row_stride) {
        int skew = skew_of(to);
        const element *row = (const element *)rows[i] + LINE - skew;

        for (int line = 0; line < count * LINE; line += LINE) {
#pragma unroll
            for (int v = 0; v < LINE; v += LANES)
                store_past_cache(((const struct loose *)(row + line + v))->value,
                                 (global vector *)(to - skew + line + v));
        }
    }
}

/* LANES rows of a tile. The broken lines at the ends of the matrix's rows go by elements. */
INLINE void turn_band(global element *to, global const element *from, struct move move,
                      struct tile tile, long row, bool is_skewed, struct lookahead *ahead)
{
    long first = is_skewed ? max(tile.column, (long)LINE) : tile.column;
    long end = tile.column + tile.columns / LINE * LINE;
    global element *corner = to + layout_index(move.to, row, first);
    global const element *source = from + layout_index(move.from, row, first);

    if (end > first)
        turn_lines(corner, source, move, (end - first) / LINE, is_skewed, ahead);

    bool has_head = first > tile.column, has_tail = tile.column + tile.columns == move.columns;

    for (long i = row; i < row + LANES && (has_head || has_tail); i++) {
        int skew = skew_of(to + layout_index(move.to, i, 0));

        if (has_head)
            copy_elements(to, from, move, i, 0, LINE - skew);
        if (has_tail)
            copy_elements(to, from, move, i, end - skew, move.columns);
    }
}

/* Tiles begin at multiples of LINE columns. */
kernel void transpose_turn(global element *to, global const element *from, struct move move)
{
    struct tile tile = tile_at(move, group_index());
    struct tile next = tile_at(move, group_index() + 1);
    bool is_skewed = skew_of(to + move.to.offset) != 0 || move.to.row_stride % LINE != 0;
    struct lookahead ahead = lookahead_at(from + layout_index(move.from, next.row, next.column),
                                          move.from.column_stride, next.rows);
    bool has_vectors =
        move.to.column_stride == 1 && move.from.row_stride == 1 && move.columns >= LINE;
    long row = tile.row, end = tile.row + tile.rows;

    for (; has_vectors && row + LANES <= end; row += LANES)
        turn_band(to, from, move, tile, row, is_skewed, &ahead);
    for (; row < end; row++)
        copy_elements(to, from, move, row, tile.column, tile.column + tile.columns);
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

            look_ahead(&here);
            look_ahead(&there);
            if (has_vectors && rows == LANES && columns == LANES)
                exchange_blocks(to, from, move, tile.row + i, tile.column + j);
            else
                exchange_elements(to, from, move, tile.row + i, tile.column + j, rows, columns);
        }
    }
}
