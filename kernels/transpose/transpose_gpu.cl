/*
 * Transposition for GPUs. A work-group of ITEMS work-items turns a tile of SIDE x SIDE elements in
 * local memory, so that neighbouring work-items touch neighbouring elements on both sides.
 *
 * A fast GPU has time for only a few dozen instructions an element. So addresses are stepped rather
 * than computed, and only ragged tiles test their edges.
 */
#define STEP (ITEMS / SIDE) /* the lines of a tile that a work-group touches at once */
#define EACH (SIDE / STEP)  /* the elements of a tile for each work-item */
#define PITCH (SIDE + 1)    /* spreads a column over all banks */

#define KERNEL kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1)))

/* A work-item's elements of a tile: `count` of them, `stride` apart. */
struct walk {
    long first, stride;
    int count;
};

/* Work-items stand in lines of `width`. The tile has `inners` along a line, and `outers` lines. */
struct walk walk_of(long corner, uint width, long inner, int inners, long outer, int outers)
{
    uint shift = 31 - clz(width);
    int x = (uint)get_local_id(0) & (width - 1), y = (uint)get_local_id(0) >> shift;
    int height = ITEMS >> shift;
    struct walk walk = {corner + x * inner + y * outer, height * outer,
                        x < inners ? (outers - y + height - 1) >> (31 - clz(height)) : 0};

    return walk;
}

struct walk along_rows(struct spacing layout, struct tile tile, uint width)
{
    return walk_of(layout_index(layout, tile.row, tile.column), width, layout.column_stride,
                   tile.columns, layout.row_stride, tile.rows);
}

struct walk down_columns(struct spacing layout, struct tile tile)
{
    return walk_of(layout_index(layout, tile.row, tile.column), SIDE, layout.row_stride, tile.rows,
                   layout.column_stride, tile.columns);
}

/* For a tile of one row. */
struct walk along_one_row(struct spacing layout, struct tile tile)
{
    return walk_of(layout_index(layout, tile.row, tile.column), 1, 0, tile.rows,
                   layout.column_stride, tile.columns);
}

/* All loads are issued before any is used, so that they wait for memory together. */
void walk_read(element values[EACH], global const element *memory, struct walk walk)
{
    memory += walk.first;
    if (walk.count == EACH) {
#pragma unroll
        for (int nth = 0; nth < EACH; nth++, memory += walk.stride)
            values[nth] = *memory;
    } else {
#pragma unroll
        for (int nth = 0; nth < EACH; nth++, memory += walk.stride)
            values[nth] = nth < walk.count ? *memory : 0;
    }
}

void walk_write(const element values[EACH], global element *memory, struct walk walk, ulong flip)
{
    memory += walk.first;
    if (walk.count == EACH) {
#pragma unroll
        for (int nth = 0; nth < EACH; nth++, memory += walk.stride)
            *memory = flipped(values[nth], flip);
    } else {
#pragma unroll
        for (int nth = 0; nth < EACH; nth++, memory += walk.stride)
            if (nth < walk.count)
                *memory = flipped(values[nth], flip);
    }
}

/* Turns the values of a walk down columns into those of a walk along rows, or the reverse. */
void turn(element values[EACH], local element *staging)
{
    uint x = (uint)get_local_id(0) % SIDE, y = (uint)get_local_id(0) / SIDE;
    local element *in = staging + x * PITCH + y, *out = staging + y * PITCH + x;

#pragma unroll
    for (int nth = 0; nth < EACH; nth++)
        in[nth * STEP] = values[nth];
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
    for (int nth = 0; nth < EACH; nth++)
        values[nth] = out[nth * STEP * PITCH];
}

/* Its tile is either one row, or a power of two wide and no wider than ITEMS. */
KERNEL void transpose_copy(global element *to, global const element *from, struct move move)
{
    struct tile tile = tile_at(move, group_index());
    element values[EACH];

    if (move.tile_rows == 1) {
        walk_read(values, from, along_one_row(move.from, tile));
        walk_write(values, to, along_one_row(move.to, tile), move.flip);
    } else {
        walk_read(values, from, along_rows(move.from, tile, move.tile_columns));
        walk_write(values, to, along_rows(move.to, tile, move.tile_columns), move.flip);
    }
}

KERNEL void transpose_turn(global element *to, global const element *from, struct move move)
{
    local element staging[SIDE * PITCH];
    struct tile tile = tile_at(move, group_index());
    element values[EACH];

    walk_read(values, from, down_columns(move.from, tile));
    turn(values, staging);
    walk_write(values, to, along_rows(move.to, tile, SIDE), move.flip);
}

/*
 * For rows of `to` that begin amid a sector of SECTOR elements. Writing a part of one costs a GPU a
 * third of its rate, so each row's share of a tile is shifted back to a sector's edge.
 */
KERNEL void transpose_skew(global element *to, global const element *from, struct move move)
{
    local element staging[(SECTOR + SIDE) * PITCH];
    struct tile tile = tile_at(move, group_index());
    int x = (uint)get_local_id(0) % SIDE, y = (uint)get_local_id(0) / SIDE;
    int first = tile.column > 0 ? 0 : SECTOR, end = SECTOR + tile.columns; /* of staging's lines */
    element values[EACH + (SECTOR + STEP - 1) / STEP];

    from += layout_index(move.from, tile.row + x, tile.column - SECTOR + y);
#pragma unroll
    for (int nth = 0; nth * STEP < SECTOR + SIDE; nth++, from += STEP * move.from.column_stride) {
        int line = y + nth * STEP;

        values[nth] = x < tile.rows && line >= first && line < end ? *from : 0;
    }
#pragma unroll
    for (int nth = 0; nth * STEP < SECTOR + SIDE; nth++)
        if (y + nth * STEP < SECTOR + SIDE)
            staging[(y + nth * STEP) * PITCH + x] = values[nth];
    barrier(CLK_LOCAL_MEM_FENCE);

    to += layout_index(move.to, tile.row + y, tile.column);
#pragma unroll
    for (int nth = 0; nth < EACH; nth++, to += STEP * move.to.row_stride) {
        int column = x - (int)((size_t)to / ELEMENT_BYTES % SECTOR), row = y + nth * STEP;

        if (row < tile.rows && SECTOR + column >= first && column < tile.columns)
            to[column] = flipped(staging[(SECTOR + column) * PITCH + row], move.flip);
    }
}

KERNEL void transpose_exchange(global element *to, global element *from, struct move move)
{
    local element staging[SIDE * PITCH];
    struct tile tile = tile_at(move, group_index());
    element coming[EACH], going[EACH];

    if (tile.rows == 0)
        return;
    walk_read(coming, from, down_columns(move.from, tile));
    walk_read(going, to, along_rows(move.to, tile, SIDE));
    turn(coming, staging);

    /* A tile on the diagonal is its own partner: it is read, written, and written again. */
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    walk_write(coming, to, along_rows(move.to, tile, SIDE), move.flip);
    turn(going, staging);
    barrier(CLK_GLOBAL_MEM_FENCE);
    walk_write(going, from, down_columns(move.from, tile), move.flip);
}
