#include "kernels/blas/level1/level1.h"

#include "kernels/blas/level1/packet.h"
#include "kernels/warm.h"

/* The packets of each vector that a work-item has in flight. */
#define CPU_MAP_DEPTH 2
#define GPU_MAP_DEPTH 1
#define REDUCE_DEPTH 4

/* What a work-group takes of each vector, at least. */
#define CPU_STRETCH_BYTES 131072
#define GPU_REDUCE_STRETCH_BYTES 32768

/* So that the tallies fit in the least scratch memory, and one work-group merges them quickly. */
#define REDUCE_GROUPS 2048
#define TALLY_BYTES 32

#define ARGUMENT_COUNT 6

extern const char vector_map_cl[], vector_reduce_cl[];

/* These mirror the kernels' sources. */
enum action { ACTION_COPY, ACTION_SWAP, ACTION_SCALE, ACTION_ADD, ACTION_ROTATE };
enum measure { MEASURE_DOT, MEASURE_WIDE_DOT, MEASURE_NORM, MEASURE_SUM, MEASURE_LARGEST };

struct map {
    struct vector x, y;
    cl_long count, stretch;
    cl_long action;
};

struct reduction {
    struct vector x, y;
    cl_long count, stretch, groups;
    cl_long measure, conjugate;
    cl_long value_offset;
    cl_long carries_on;
    cl_long origin;
    cl_long gives_float;
};

static const enum action actions[OP_COUNT] = {
    [OP_COPY] = ACTION_COPY, [OP_SWAP] = ACTION_SWAP,  [OP_SCAL] = ACTION_SCALE,
    [OP_AXPY] = ACTION_ADD,  [OP_ROT] = ACTION_ROTATE, [OP_ROTM] = ACTION_ROTATE,
};

static const enum measure measures[OP_COUNT] = {
    [OP_DOT] = MEASURE_DOT,        [OP_DOTU] = MEASURE_DOT,        [OP_DOTC] = MEASURE_DOT,
    [OP_DSDOT] = MEASURE_WIDE_DOT, [OP_SDSDOT] = MEASURE_WIDE_DOT, [OP_NRM2] = MEASURE_NORM,
    [OP_ASUM] = MEASURE_SUM,       [OP_IAMAX] = MEASURE_LARGEST,
};

/* One of the level's kernels, with room for the arguments of any. */
struct pass {
    struct device *device;
    struct packet_shape shape;
    int64_t depth; /* of a reduction */
    cl_mem x, y, value, tallies;
    struct map map;
    struct element alpha, new_x, new_y;
    struct reduction reduction;
    struct element initial;
};

struct arguments {
    struct argument list[ARGUMENT_COUNT];
};

static struct pass pass_for(struct device *device, const struct call *call)
{
    const double(*rotation)[2] = call->params.rotation;
    enum dtype dtype = measures[call->op] == MEASURE_WIDE_DOT ? DTYPE_FLOAT64 : call->dtype;
    enum dtype real = dtype_is_double(dtype) ? DTYPE_FLOAT64 : DTYPE_FLOAT32;
    enum dtype pair = dtype_is_double(dtype) ? DTYPE_COMPLEX128 : DTYPE_COMPLEX64;

    return (struct pass){
        .device = device,
        .shape = packet_shape_for(device, dtype, &call->tuning),
        .depth = tuning_value(&call->tuning, KNOB_REDUCE_DEPTH, REDUCE_DEPTH),
        .alpha = element_from(dtype, call->params.alpha),
        .new_x = element_from(pair, (struct scalar){rotation[0][0], rotation[0][1]}),
        .new_y = element_from(pair, (struct scalar){rotation[1][0], rotation[1][1]}),
        .initial = element_from(real, (struct scalar){(float)call->params.sb, 0}),
    };
}

static struct arguments map_arguments(const struct pass *pass)
{
    return (struct arguments){{ARG(pass->x), ARG(pass->y), ARG(pass->map), ELEMENT_ARG(pass->alpha),
                               ELEMENT_ARG(pass->new_x), ELEMENT_ARG(pass->new_y)}};
}

static struct arguments reduce_arguments(const struct pass *pass)
{
    return (struct arguments){{ARG(pass->x), ARG(pass->y), ARG(pass->value), ARG(pass->tallies),
                               ARG(pass->reduction), ELEMENT_ARG(pass->initial)}};
}

static cl_kernel get_kernel(const struct pass *pass, const char *name, struct error *error)
{
    struct recipe recipe =
        packet_recipe(&pass->shape, (const char *const[]){vector_map_cl, vector_reduce_cl, NULL});
    struct program *program;

    text_append(recipe.options, sizeof recipe.options, " -DMAP_DEPTH=%d -DREDUCE_DEPTH=%d",
                pass->shape.is_cpu ? CPU_MAP_DEPTH : GPU_MAP_DEPTH, (int)pass->depth);
    program = program_get(pass->device, &recipe, error);
    return program ? program_kernel(program, name, error) : NULL;
}

static bool warm(const struct pass *pass, const char *name, struct arguments arguments,
                 struct error *error)
{
    cl_kernel kernel = get_kernel(pass, name, error);

    return kernel && kernel_warm(pass->device, kernel, (size_t)pass->shape.items, arguments.list,
                                 ARGUMENT_COUNT, error);
}

static bool run(struct launch *launch, const struct pass *pass, const char *name, int64_t groups,
                struct arguments arguments, struct error *error)
{
    cl_kernel kernel = get_kernel(pass, name, error);
    struct grid grid = grid_folded((uint64_t)groups, (size_t)pass->shape.items);

    return kernel && launch_kernel(launch, kernel, &grid, arguments.list, ARGUMENT_COUNT, error);
}

bool vector_map_prepare(struct device *device, const struct call *call, struct error *error)
{
    struct pass pass = pass_for(device, call);

    return warm(&pass, "map_vectors", map_arguments(&pass), error);
}

bool vector_map_enqueue(struct launch *launch, struct error *error)
{
    const struct call *call = launch->call;
    const struct view *y = &call->operands[call_output(call)].view;
    struct pass pass = pass_for(launch->device, call);
    const struct packet_shape *shape = &pass.shape;

    pass.x = launch->memory[VECTOR_X];
    pass.y = launch->memory[call_output(call)];
    pass.map = (struct map){
        .x = vector_from(&call->operands[VECTOR_X].view),
        .y = vector_from(y),
        .count = y->shape[0],
        .stretch = shape->is_cpu ? CPU_STRETCH_BYTES / shape->size
                                 : GPU_MAP_DEPTH * shape->items * shape->width,
        .action = actions[call->op],
    };
    return run(launch, &pass, "map_vectors", CEIL_DIV(pass.map.count, pass.map.stretch),
               map_arguments(&pass), error);
}

bool vector_reduce_prepare(struct device *device, const struct call *call, struct error *error)
{
    struct pass pass = pass_for(device, call);

    return warm(&pass, "reduce_vectors", reduce_arguments(&pass), error) &&
           warm(&pass, "reduce_tallies", reduce_arguments(&pass), error);
}

/* Depends on the count and the device alone. */
static int64_t reduce_stretch(const struct launch *launch, const struct pass *pass, int64_t count)
{
    const struct packet_shape *shape = &pass->shape;
    int64_t room = MAX((int64_t)(launch->scratch_bytes / TALLY_BYTES), REDUCE_GROUPS);
    int64_t groups =
        MIN(tuning_value(&launch->call->tuning, KNOB_REDUCE_GROUPS, REDUCE_GROUPS), room);
    int64_t least = (shape->is_cpu ? CPU_STRETCH_BYTES : GPU_REDUCE_STRETCH_BYTES) / shape->size;
    int64_t step = pass->depth * shape->items * shape->width;

    return ROUND_UP(MAX(least, CEIL_DIV(count, groups)), step);
}

bool vector_reduce_enqueue(struct launch *launch, struct error *error)
{
    const struct call *call = launch->call;
    int output = call_output(call);
    const struct operand *x = &call->operands[VECTOR_X], *value = &call->operands[output];
    struct pass pass = pass_for(launch->device, call);
    int64_t count = x->view.shape[0], stretch = reduce_stretch(launch, &pass, count);
    int64_t groups = MAX(CEIL_DIV(count, stretch), 1);
    struct scratch *scratch;

    pass.x = launch->memory[VECTOR_X];
    pass.y = launch->memory[output - 1];
    pass.value = launch->memory[output];
    pass.reduction = (struct reduction){
        .x = vector_from(&x->view),
        .y = vector_from(&call->operands[output - 1].view),
        .count = count,
        .stretch = stretch,
        .groups = groups,
        .measure = measures[call->op],
        .conjugate = x->is_conjugated,
        .value_offset = value->view.offset * (int64_t)dtype_size(value->view.dtype),
        .carries_on = value->access == ACCESS_UPDATE,
        .origin = launch->origin[0],
        .gives_float = call->op == OP_SDSDOT,
    };
    if (groups == 1)
        return run(launch, &pass, "reduce_vectors", 1, reduce_arguments(&pass), error);

    scratch = launch_scratch(launch, MAX(groups, REDUCE_GROUPS) * TALLY_BYTES, error);
    if (!scratch)
        return false;
    pass.tallies = scratch->memory;
    return run(launch, &pass, "reduce_vectors", groups, reduce_arguments(&pass), error) &&
           run(launch, &pass, "reduce_tallies", 1, reduce_arguments(&pass), error);
}
