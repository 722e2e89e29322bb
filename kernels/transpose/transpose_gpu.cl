/*
 * Transposition for GPUs. A work-group of ITEMS work-items turns a tile of SIDE x SIDE elements in
 * local memory, so that neighbouring work-items touch neighbouring elements on both sides.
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

/* Neighbouring work-items step by `inner`, of which the tile has `inners`. */
struct walk walk_of(long corner, long inner, int inners, long outer, int outers)
{
    int x = get_local_id(0) % SIDE, y = get_local_id(0) / SIDE;
    struct walk walk = {corner + x * inner + y * outer, STEP * outer,
                        x < inners ? (outers - y + STEP - 1) / STEP : 0};

    return walk;
}

struct walk along_rows(struct layout layout, struct tile tile)
{
    return walk_of(layout_index(layout, tile.row, tile.column), layout.column_stride, tile.columns,
                   layout.row_stride, tile.rows);
}

struct walk down_columns(struct layout layout, struct tile tile)
{
    return walk_of(layout_index(layout, tile.row, tile.column), layout.row_stride, tile.rows,
                   layout.column_stride, tile.columns);
}

/* Where a work-item's nth element of either walk lies in the local tile. */
int place_along_rows(int nth)
{
    return (get_local_id(0) / SIDE + nth * STEP) * PITCH + get_local_id(0) % SIDE;
}

int place_down_columns(int nth)
{
    return get_local_id(0) % SIDE * PITCH + get_local_id(0) / SIDE + nth * STEP;
}

/* All loads are issued before any is used, so that they wait for memory together. */
void walk_read(element values[EACH], global const element *memory, struct walk walk)
{
#pragma unroll
    for (int nth = 0; nth < EACH; nth++)
        values[nth] = nth < walk.count ? memory[walk.first + nth * walk.stride] : 0;
}

void walk_write(const element values[EACH], global element *memory, struct walk walk, ulong flip)
{
#pragma unroll
    for (int nth = 0; nth < EACH; nth++)
        if (nth < walk.count)
            memory[walk.first + nth * walk.stride] = flipped(values[nth], flip);
}

/* Takes values that were read down columns, and gives those to write along rows. */
void turn(element values[EACH], local element *staging)
{
#pragma unroll
    for (int nth = 0; nth < EACH; nth++)
        staging[place_down_columns(nth)] = values[nth];
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
    for (int nth = 0; nth < EACH; nth++)
        values[nth] = staging[place_along_rows(nth)];
}

KERNEL void transpose_turn(global element *to, global const element *from, struct move move)
{
    local element staging[SIDE * PITCH];
    struct tile tile = tile_at(move, group_index());
    element values[EACH];

    walk_read(values, from, down_columns(move.from, tile));
    turn(values, staging);
    walk_write(values, to, along_rows(move.to, tile), move.flip);
}

KERNEL void transpose_exchange(global element *to, global element *from, struct move move)
{
    local element staging[SIDE * PITCH];
    struct tile tile = tile_at(move, group_index());
    element going[EACH], coming[EACH];

    walk_read(going, from, down_columns(move.from, tile));
    walk_read(coming, to, along_rows(move.to, tile));
    turn(going, staging);

    /* A tile on the diagonal is its own partner: it is read, written, and written again. */
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    walk_write(going, to, along_rows(move.to, tile), move.flip);
#pragma unroll
    for (int nth = 0; nth < EACH; nth++)
        staging[place_along_rows(nth)] = coming[nth];
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
#pragma unroll
    for (int nth = 0; nth < EACH; nth++)
        coming[nth] = staging[place_down_columns(nth)];
    walk_write(coming, from, down_columns(move.from, tile), move.flip);
}

/* The tile has SIDE x SIDE elements in any shape whose sides are powers of two. */
struct walk walk_flat(struct layout layout, struct tile tile, int tile_rows, int tile_columns)
{
    int width = min(tile_columns, ITEMS);
    int x = get_local_id(0) & (width - 1), y = get_local_id(0) >> (31 - clz(width));
    int height = ITEMS >> (31 - clz(width));
    struct walk walk = {layout_index(layout, tile.row + y, tile.column + x), 0, 0};

    if (tile_rows == 1) {
        walk.stride = ITEMS * layout.column_stride;
        walk.count = (tile.columns - x + ITEMS - 1) / ITEMS;
    } else if (x < tile.columns) {
        walk.stride = height * layout.row_stride;
        walk.count = (tile.rows - y + height - 1) / height;
    }
    return walk;
}

KERNEL void transpose_copy(global element *to, global const element *from, struct move move)
{
    struct tile tile = tile_at(move, group_index());
    element values[EACH];

    walk_read(values, from, walk_flat(move.from, tile, move.tile_rows, move.tile_columns));
    walk_write(values, to, walk_flat(move.to, tile, move.tile_rows, move.tile_columns), move.flip);
}
