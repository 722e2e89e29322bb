#include "kernels/transpose/transpose.h"

#include "kernels/runtime/program.h"
#include "kernels/warm.h"

#include <stdlib.h>

/* A matrix with a side shorter than this would leave most of a turned tile empty. */
#define THIN_SIDE 8

/* Tiles on a CPU fit in L2. Every row and column may lie on another page, so neither is short. */
#define CPU_TURN_BYTES (256 * KIB)
#define CPU_TURN_SIDE 256
#define CPU_EXCHANGE_SIDE 64
#define CPU_COPY_BYTES 65536

/* The most that a GPU is asked for; a smaller device gets less. */
#define GPU_ITEMS 256 /* twice as many if a tile has both that side and those bytes */
#define GPU_SIDE 64
#define GPU_TILE_BYTES 16384
#define GPU_SECTOR_BYTES 32

extern const char warm_cl[], cpu_cl[], turn_cpu_cl[], transpose_cl[], transpose_cpu_cl[],
    transpose_gpu_cl[];

/* These mirror transpose.cl, which also describes the kernels. */
enum method { METHOD_COPY, METHOD_TURN, METHOD_EXCHANGE, METHOD_SKEW, METHOD_COUNT };

struct spacing {
    cl_long offset, row_stride, column_stride;
};

struct move {
    struct spacing to, from;
    cl_long rows, columns;
    cl_long tile_rows, tile_columns;
    cl_long tiles_down, tiles_across;
    cl_ulong flip;
    cl_long is_mirrored;
};

/* How a device moves elements of one size. */
struct shape {
    bool is_cpu;
    int size;
    int items;  /* in a work-group */
    int side;   /* of a tile on a GPU; its width on a CPU */
    int sector; /* the elements that a GPU writes at once */
};

static int turned_rows(struct shape shape)
{
    return (int)(CPU_TURN_BYTES / shape.side / shape.size);
}

static struct shape shape_for(const struct device *device, enum dtype dtype)
{
    int size = (int)dtype_size(dtype);
    struct shape shape = {.size = size, .items = GPU_ITEMS, .side = GPU_SIDE};
    int64_t tile_bytes = (int64_t)MIN(GPU_TILE_BYTES, device->info.local_memory_bytes / 3 * 2);

    if (device_is_cpu(device))
        return (struct shape){true, size, 1, CPU_TURN_SIDE, 1};
    if (size * GPU_SIDE * GPU_SIDE == GPU_TILE_BYTES)
        shape.items *= 2;
    while (shape.items > 1 && (uint64_t)shape.items > device->info.max_work_group)
        shape.items /= 2;
    while (shape.side > 1 &&
           (shape.side > shape.items || shape.side * shape.side * size > tile_bytes))
        shape.side /= 2;
    shape.items = MIN(shape.items, shape.side * shape.side);
    shape.sector = MAX(MIN(GPU_SECTOR_BYTES / size, shape.side / 4), 1);
    return shape;
}

static cl_kernel get_kernel(struct device *device, struct shape shape, enum method method,
                            struct error *error)
{
    static const char *const names[METHOD_COUNT] = {
        [METHOD_COPY] = "transpose_copy",
        [METHOD_TURN] = "transpose_turn",
        [METHOD_EXCHANGE] = "transpose_exchange",
        [METHOD_SKEW] = "transpose_skew",
    };
    struct recipe on_cpu = {
        .sources = {warm_cl, transpose_cl, cpu_cl, turn_cpu_cl, transpose_cpu_cl}};
    struct recipe on_gpu = {.sources = {warm_cl, transpose_cl, transpose_gpu_cl}};
    struct recipe recipe = shape.is_cpu ? on_cpu : on_gpu;
    struct program *program;

    text_append(recipe.options, sizeof recipe.options,
                "-DELEMENT_BYTES=%d -DITEMS=%d -DSIDE=%d -DSECTOR=%d -DTURN_ROWS=%d", shape.size,
                shape.items, shape.side, shape.sector, turned_rows(shape));
    program = program_get(device, &recipe, error);
    return program ? program_kernel(program, names[method], error) : NULL;
}

bool transpose_prepare(struct device *device, const struct call *call, struct error *error)
{
    struct shape shape = shape_for(device, call->dtype);
    struct move empty = {.tile_rows = 1, .tiles_down = 1, .tiles_across = 1};
    cl_mem nothing = NULL;
    struct argument arguments[] = {ARG(nothing), ARG(nothing), ARG(empty)};

    for (enum method method = 0; method < (shape.is_cpu ? METHOD_SKEW : METHOD_COUNT); method++) {
        cl_kernel kernel = get_kernel(device, shape, method, error);

        if (!kernel || !kernel_warm(device, kernel, (size_t)shape.items, arguments,
                                    COUNT_OF(arguments), error))
            return false;
    }
    return true;
}

static bool runs_down(struct spacing layout, int64_t rows, int64_t columns)
{
    return rows > 1 && (columns == 1 || llabs(layout.row_stride) < llabs(layout.column_stride));
}

static struct spacing layout_of(const struct view *view, bool transposed)
{
    return (struct spacing){view->offset, view->strides[transposed], view->strides[!transposed]};
}

static struct move move_of(const struct launch *launch)
{
    const struct call *call = launch->call;
    const struct view *a = &call->operands[TRANSPOSE_A].view;
    const struct view *b = &call->operands[TRANSPOSE_B].view;
    bool swap = runs_down(layout_of(b, false), b->shape[0], b->shape[1]);
    bool conjugate = call->params.conjugate && dtype_is_complex(call->dtype);

    return (struct move){
        .to = layout_of(b, swap),
        .from = layout_of(a, !swap),
        .rows = b->shape[swap],
        .columns = b->shape[!swap],
        .flip = (cl_ulong)conjugate << 63,
        .is_mirrored = call->params.in_place && view_equals(a, b) &&
                       launch->memory[TRANSPOSE_A] == launch->memory[TRANSPOSE_B],
    };
}

static bool splits_sectors(const struct move *move, struct shape shape)
{
    return move->to.column_stride == 1 && move->columns > shape.side &&
           (move->to.offset | move->to.row_stride) % shape.sector != 0;
}

static enum method method_for(const struct call *call, const struct move *move, struct shape shape)
{
    if (call->params.in_place)
        return METHOD_EXCHANGE;
    if (MIN(move->rows, move->columns) >= THIN_SIDE &&
        runs_down(move->from, move->rows, move->columns))
        return splits_sectors(move, shape) ? METHOD_SKEW : METHOD_TURN;
    return METHOD_COPY;
}

/* Rows that follow each other without gaps on both sides are one long row. */
static void join_rows(struct move *move)
{
    if (move->to.row_stride == move->columns * move->to.column_stride &&
        move->from.row_stride == move->columns * move->from.column_stride) {
        move->columns *= move->rows;
        move->rows = 1;
    }
}

/* A copy's tile has a fixed area, and is no wider than it needs to be. */
static void cut_copy(struct move *move, struct shape shape)
{
    int64_t area = shape.is_cpu ? CPU_COPY_BYTES / shape.size : shape.side * shape.side;

    join_rows(move);
    move->tile_columns = area;
    while (move->tile_columns / 2 >= move->columns)
        move->tile_columns /= 2;

    /* On a GPU a tile is either a part of one row, or at most one element wide for each item. */
    if (!shape.is_cpu && move->tile_columns < area)
        move->tile_columns = MIN(move->tile_columns, shape.items);
    move->tile_rows = area / move->tile_columns;
}

static void cut_tiles(struct move *move, struct shape shape, enum method method)
{
    move->tile_rows = move->tile_columns = shape.side;
    if (method == METHOD_COPY)
        cut_copy(move, shape);
    else if (shape.is_cpu && method == METHOD_TURN)
        move->tile_rows = turned_rows(shape);
    else if (shape.is_cpu)
        move->tile_rows = move->tile_columns = CPU_EXCHANGE_SIDE;
    move->tiles_down = CEIL_DIV(move->rows, move->tile_rows);
    move->tiles_across = CEIL_DIV(move->columns + (method == METHOD_SKEW ? shape.sector - 1 : 0),
                                  move->tile_columns);
}

bool transpose_enqueue(struct launch *launch, struct error *error)
{
    struct shape shape = shape_for(launch->device, launch->call->dtype);
    struct move move = move_of(launch);
    enum method method = method_for(launch->call, &move, shape);
    cl_kernel kernel = get_kernel(launch->device, shape, method, error);
    struct argument arguments[] = {
        ARG(launch->memory[TRANSPOSE_B]),
        ARG(launch->memory[TRANSPOSE_A]),
        ARG(move),
    };
    struct grid grid;

    cut_tiles(&move, shape, method);
    grid = grid_folded((uint64_t)(move.tiles_down * move.tiles_across), (size_t)shape.items);
    return kernel && launch_kernel(launch, kernel, &grid, arguments, COUNT_OF(arguments), error);
}
