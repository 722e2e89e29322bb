/*
 * What both shapes of the transpose kernels share. An element is any ELEMENT_BYTES bytes.
 *
 * The host reduces every call to to[i,j] = from[i,j], where `to` runs along its rows. A
 * work-group of each kernel handles one tile:
 *
 *   transpose_copy      when `from` runs along its rows too, or the matrix is too thin to turn;
 *   transpose_turn      when `from` runs down its columns;
 *   transpose_skew      a GPU's turn for rows of `to` that are not aligned;
 *   transpose_exchange  also does from[i,j] = to[i,j].
 */
#if ELEMENT_BYTES == 1
typedef uchar element;
#elif ELEMENT_BYTES == 2
typedef ushort element;
#elif ELEMENT_BYTES == 4
typedef uint element;
#elif ELEMENT_BYTES == 8
typedef ulong element;
#else
typedef ulong2 element;
#endif

/* Where a matrix lies in its memory, in elements. */
struct spacing {
    long offset, row_stride, column_stride;
};

struct move {
    struct spacing to, from;
    long rows, columns;
    long tile_rows, tile_columns;
    long tiles_down, tiles_across;
    ulong flip;       /* the bits to invert in an element's last 8 bytes, which conjugates it */
    long is_mirrored; /* `from` is `to` transposed, so that half of the tiles do all the work */
};

/* The part of the move that falls to one work-group. */
struct tile {
    long row, column;
    int rows, columns; /* rows is 0 if there is nothing to do */
};

/* Tiles are numbered along the rows, so that `to` is written in long runs. */
struct tile tile_at(struct move move, uint index)
{
    uint down = index / (uint)move.tiles_across, across = index % (uint)move.tiles_across;
    struct tile tile = {down * move.tile_rows, across * move.tile_columns, 0, 0};

    if (down >= move.tiles_down)
        return tile;
    if (move.is_mirrored && tile.row > tile.column)
        return tile;
    tile.rows = min(move.tile_rows, move.rows - tile.row);
    tile.columns = min(move.tile_columns, move.columns - tile.column);
    return tile;
}

long layout_index(struct spacing layout, long row, long column)
{
    return layout.offset + row * layout.row_stride + column * layout.column_stride;
}

element flipped(element value, ulong flip)
{
#if ELEMENT_BYTES == 16
    return value ^ (ulong2)(0, flip);
#elif ELEMENT_BYTES == 8
    return value ^ flip;
#else
    return value;
#endif
}
