/*
 * Transposition for CPUs. A work-group is one work-item, which turns blocks of LANES x LANES
 * elements in vector registers.
 *
 * Memory is fastest when whole cache lines are written past the cache, since they need not be read
 * first. Rows may begin anywhere within a line, so each row's share of a tile is shifted to begin
 * and end on a line's edge.
 */
#define LINE_BYTES 64
#define LINE (LINE_BYTES / ELEMENT_BYTES)
#define AHEAD 2 /* lines */

#if ELEMENT_BYTES == 1
#define WORD uchar
#define WORDS 16
#elif ELEMENT_BYTES == 2
#define WORD ushort
#define WORDS 16
#elif ELEMENT_BYTES == 4
#define WORD uint
#define WORDS 16
#else
#define WORD ulong
#define WORDS 8
#endif

#define JOIN(a, b) JOIN_TOKENS(a, b)
#define JOIN_TOKENS(a, b) a##b

typedef JOIN(WORD, WORDS) vector;
#define LANES ((int)sizeof(vector) / ELEMENT_BYTES)
#define vector_load(address) JOIN(vload, WORDS)(0, address)
#define vector_store(value, address) JOIN(vstore, WORDS)(value, 0, address)

#if ELEMENT_BYTES == 16
#define evens(a, b) (vector)((a).s0145, (b).s0145)
#define odds(a, b) (vector)((a).s2367, (b).s2367)
#define vector_flipped(value, flip) ((value) ^ (vector)(0, flip, 0, flip, 0, flip, 0, flip))
#else
#define evens(a, b) (vector)((a).even, (b).even)
#define odds(a, b) (vector)((a).odd, (b).odd)
#define vector_flipped(value, flip) (ELEMENT_BYTES == 8 ? (value) ^ (WORD)(flip) : (value))
#endif

#ifdef __clang__
#define INLINE static inline __attribute__((always_inline))
#define store_past_cache(value, address) __builtin_nontemporal_store(value, address)
#define fetch_later(address) __builtin_prefetch(address, 0, 2)
#else
#define INLINE
#define store_past_cache(value, address) (*(address) = (value))
#define fetch_later(address) prefetch(address, 1)
#endif

/* Reads LANES vectors, `stride` elements apart, and transposes them. */
INLINE void read_turned(vector block[LANES], global const element *from, long stride, ulong flip)
{
#pragma unroll
    for (int i = 0; i < LANES; i++)
        block[i] = vector_flipped(vector_load((global const WORD *)(from + i * stride)), flip);

        /* Each round moves one bit of an element's column into its row, and one the other way. */
#pragma unroll
    for (int round = 1; round < LANES; round *= 2) {
        vector next[LANES];

#pragma unroll
        for (int i = 0; i < LANES / 2; i++) {
            next[i] = evens(block[2 * i], block[2 * i + 1]);
            next[i + LANES / 2] = odds(block[2 * i], block[2 * i + 1]);
        }
#pragma unroll
        for (int i = 0; i < LANES; i++)
            block[i] = next[i];
    }
}

INLINE void write_block(const vector block[LANES], global element *to, long stride)
{
#pragma unroll
    for (int i = 0; i < LANES; i++)
        vector_store(block[i], (global WORD *)(to + i * stride));
}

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
        store_past_cache(vector_flipped(vector_load((global const WORD *)(from + i)), flip),
                         (global vector *)(to + i));
    for (int i = end; i < count; i++)
        to[i] = flipped(from[i], flip);
}

kernel void transpose_copy(global element *to, global const element *from, struct move move)
{
    struct tile tile = tile_of_group(move);

    for (long row = tile.row; row < tile.row + tile.rows; row++) {
        if (move.to.column_stride == 1 && move.from.column_stride == 1)
            copy_lines(to + layout_index(move.to, row, tile.column),
                       from + layout_index(move.from, row, tile.column), tile.columns, move.flip);
        else
            copy_elements(to, from, move, row, tile.column, tile.column + tile.columns);
    }
}

/* One row of a tile, behind the line's worth of columns that precede it. */
union staged_row {
    vector vectors[(LINE + SIDE) / LANES];
    element elements[LINE + SIDE];
};

/* Stages LANES rows from column `first` to `end`, counted from the tile's first column. */
INLINE void stage(union staged_row staged[LANES], global const element *from, long stride,
                  int first, int end, ulong flip)
{
    int column = first;

    for (; column + LANES <= end; column += LANES) {
        vector block[LANES];

#pragma unroll
        for (int i = 0; i < LANES; i++)
            fetch_later(from + (column + i) * stride + AHEAD * LINE);
        read_turned(block, from + column * stride, stride, flip);
#pragma unroll
        for (int i = 0; i < LANES; i++)
            staged[i].vectors[(LINE + column) / LANES] = block[i];
    }
    for (; column < end; column++)
        for (int i = 0; i < LANES; i++)
            staged[i].elements[LINE + column] = flipped(from[column * stride + i], flip);
}

/* Writes a staged row's share: the first tile's is cut short, and the last one's runs to the end.
 */
INLINE void write_row(global element *to, const element *staged, int columns, bool is_first,
                      bool is_last)
{
    int column = -skew_of(to);

    if (is_first && column < 0) {
        column = min(column + LINE, columns);
        for (int i = 0; i < column; i++)
            to[i] = staged[i];
    }
    for (; column + LINE <= columns; column += LINE)
#pragma unroll
        for (int i = 0; i < LINE; i += LANES)
            store_past_cache(vector_load((const WORD *)(staged + column + i)),
                             (global vector *)(to + column + i));
    for (; is_last && column < columns; column++)
        to[column] = staged[column];
}

/* A tile is at most SIDE wide, which is a whole number of lines. */
kernel void transpose_turn(global element *to, global const element *from, struct move move)
{
    struct tile tile = tile_of_group(move);
    bool is_first = tile.column == 0, is_last = tile.column + tile.columns == move.columns;
    bool is_skewed = skew_of(to + move.to.offset) != 0 || move.to.row_stride % LINE != 0;
    long row = tile.row, end = tile.row + tile.rows;

    for (; move.to.column_stride == 1 && move.from.row_stride == 1 && row + LANES <= end;
         row += LANES) {
        union staged_row staged[LANES];

        stage(staged, from + layout_index(move.from, row, tile.column), move.from.column_stride,
              is_skewed && !is_first ? -LINE : 0, tile.columns, move.flip);
        for (int i = 0; i < LANES; i++)
            write_row(to + layout_index(move.to, row + i, tile.column), staged[i].elements + LINE,
                      tile.columns, is_first, is_last);
    }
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

    read_turned(going, here, move.to.row_stride, move.flip);
    read_turned(coming, there, move.from.column_stride, move.flip);
    write_block(coming, here, move.to.row_stride);
    write_block(going, there, move.from.column_stride);
}

kernel void transpose_exchange(global element *to, global element *from, struct move move)
{
    struct tile tile = tile_of_group(move);
    bool has_vectors = move.to.column_stride == 1 && move.from.row_stride == 1;

    for (int i = 0; i < tile.rows; i += LANES) {
        int first = move.is_mirrored && tile.row == tile.column ? i : 0;

        for (int j = first; j < tile.columns; j += LANES) {
            int rows = min(LANES, tile.rows - i), columns = min(LANES, tile.columns - j);

            if (has_vectors && rows == LANES && columns == LANES)
                exchange_blocks(to, from, move, tile.row + i, tile.column + j);
            else
                exchange_elements(to, from, move, tile.row + i, tile.column + j, rows, columns);
        }
    }
}
