#include "kernels/blas/level2/sweep.h"

#include "kernels/warm.h"

#include <stdlib.h>

/* Bounds the partial sums of one output, so that several outputs fit in any scratch memory. */
#define MAX_SLOTS 1024

/* A team this small still takes a whole memory transaction at once. */
#define SMALL_TEAM 8

/* Along a line, a work-item takes this many packets before its team grows. */
#define MEMBER_PACKETS 8

#define ARGUMENT_COUNT 7

extern const char lines_cl[], matvec_cl[], dense_cl[], rank_update_cl[], substitute_cl[];

static const struct sweep_tuning cpu_tuning = {
    .lines = 8,
    .strip_bytes = 16384,
    .tile_bytes = 262144,
    .tiles_per_unit = 16,
    .direct_terms = 12,
    .substitutions = 128,
};

static const struct sweep_tuning gpu_tuning = {
    .lines = 4,
    .strip_bytes = 1024,
    .tile_bytes = 32768,
    .tiles_per_unit = 4, /* all at once: a second wave would be mostly empty */
    .direct_terms = 8,
    .substitutions = 256,
};

static const struct {
    const char *name;
    bool takes_tiles;
} kernels[SWEEP_KERNEL_COUNT] = {
    [SWEEP_ALONG] = {"multiply_along", true},
    [SWEEP_ACROSS] = {"multiply_across", true},
    [SWEEP_DENSE_ALONG] = {"multiply_dense_along", true},
    [SWEEP_DENSE_ACROSS] = {"multiply_dense_across", true},
    [SWEEP_MIRRORED] = {"multiply_mirrored", true},
    [SWEEP_DIRECTLY] = {"multiply_directly", false},
    [SWEEP_FINISH] = {"multiply_finish", false},
    [SWEEP_UPDATE] = {"update_lines", true},
    [SWEEP_SUBSTITUTE] = {"substitute", false},
};

struct arguments {
    struct argument list[ARGUMENT_COUNT];
};

static struct arguments arguments_of(const struct sweeper *sweeper)
{
    return (struct arguments){{ARG(sweeper->a), ARG(sweeper->x), ARG(sweeper->y),
                               ARG(sweeper->partials), ARG(sweeper->sweep),
                               ELEMENT_ARG(sweeper->alpha), ELEMENT_ARG(sweeper->beta)}};
}

static struct sweep_tuning tuning_for(const struct device *device, const struct call *call)
{
    struct sweep_tuning tuning = device_is_cpu(device) ? cpu_tuning : gpu_tuning;

    tuning.lines = tuning_value(&call->tuning, KNOB_SWEEP_LINES, tuning.lines);
    tuning.strip_bytes = tuning_value(&call->tuning, KNOB_SWEEP_STRIP_BYTES, tuning.strip_bytes);
    tuning.tiles_per_unit = tuning_value(&call->tuning, KNOB_SWEEP_TILES, tuning.tiles_per_unit);
    return tuning;
}

static struct sweeper sweeper_empty(const struct device *device, const struct call *call)
{
    enum dtype dtype = call->dtype;

    return (struct sweeper){
        .shape = packet_shape_for(device, dtype, &call->tuning),
        .tuning = tuning_for(device, call),
        .sweep = {.members = 1},
        .alpha = element_from(dtype, (struct scalar){1, 0}),
        .beta = element_from(dtype, (struct scalar){0, 0}),
    };
}

/* The packets of sums that a work-group keeps, going across. */
static int64_t sum_packets(const struct sweeper *sweeper)
{
    const struct packet_shape *shape = &sweeper->shape;

    return shape->is_cpu ? sweeper->tuning.strip_bytes / shape->size / shape->width : shape->items;
}

static cl_kernel get_kernel(struct device *device, const struct sweeper *sweeper,
                            enum sweep_kernel kernel, struct error *error)
{
    const char *dense = sweeper->shape.is_cpu ? NULL : dense_cl;
    const char *const sources[] = {lines_cl, matvec_cl, rank_update_cl, substitute_cl, dense, NULL};
    struct recipe recipe = packet_recipe(&sweeper->shape, sources);
    struct program *program;

    text_append(recipe.options, sizeof recipe.options, " -DLINES=%d -DSUM_PACKETS=%d",
                (int)sweeper->tuning.lines, (int)sum_packets(sweeper));
    program = program_get(device, &recipe, error);
    return program ? program_kernel(program, kernels[kernel].name, error) : NULL;
}

bool sweep_prepare(struct device *device, const struct call *call, unsigned wanted,
                   struct error *error)
{
    struct sweeper empty = sweeper_empty(device, call);

    if (empty.shape.is_cpu)
        wanted &= ~(1U << SWEEP_DENSE_ALONG | 1U << SWEEP_DENSE_ACROSS);
    for (enum sweep_kernel i = 0; i < SWEEP_KERNEL_COUNT; i++) {
        cl_kernel kernel;

        if (!(wanted & 1U << i))
            continue;
        kernel = get_kernel(device, &empty, i, error);
        if (!kernel || !kernel_warm(device, kernel, (size_t)empty.shape.items,
                                    arguments_of(&empty).list, ARGUMENT_COUNT, error))
            return false;
    }
    return true;
}

/* A packed matrix leaves no choice. A stride of 0 makes no line worth following. */
static bool has_rows_as_lines(const struct layout *layout)
{
    if (layout->row_bend || layout->column_bend)
        return layout->row_bend != 0;
    if (layout->row_stride == 0 || layout->column_stride == 0)
        return layout->row_stride == 0;
    return llabs(layout->column_stride) <= llabs(layout->row_stride);
}

static struct lines lines_of(const struct form *form, const struct layout *layout, bool are_rows)
{
    return (struct lines){
        .offset = layout->offset,
        .step = are_rows ? layout->column_stride : layout->row_stride,
        .stride = are_rows ? layout->row_stride : layout->column_stride,
        .bend = are_rows ? layout->row_bend : layout->column_bend,
        .before = are_rows ? form->below : form->above,
        .after = are_rows ? form->above : form->below,
    };
}

struct sweeper sweeper_for(struct launch *launch)
{
    const struct call *call = launch->call;
    const struct form *form = &call->form;
    const struct operand *a = &call->operands[call_matrix(call)];
    struct layout layout = form_layout(form, &a->view);
    struct sweeper sweeper = sweeper_empty(launch->device, call);
    struct sweep *sweep = &sweeper.sweep;

    sweeper.launch = launch;
    sweeper.a = launch->memory[call_matrix(call)];
    sweep->is_along = has_rows_as_lines(&layout);
    sweep->a = lines_of(form, &layout, sweep->is_along);
    sweep->outputs = (struct bounds){0, form->rows};
    sweep->terms = (struct bounds){0, form->columns};
    sweep->conjugate = a->is_conjugated;
    sweep->is_backward = form->is_upper;
    return sweeper;
}

void sweeper_transpose(struct sweeper *sweeper)
{
    struct sweep *sweep = &sweeper->sweep;
    struct bounds outputs = sweep->outputs;

    sweep->outputs = sweep->terms;
    sweep->terms = outputs;
    sweep->is_along = !sweep->is_along;
}

void sweeper_trim(struct sweeper *sweeper)
{
    struct sweep *sweep = &sweeper->sweep;
    int64_t below = sweep->is_along ? sweep->a.before : sweep->a.after;
    int64_t above = sweep->is_along ? sweep->a.after : sweep->a.before;

    sweep->terms.first = MAX(sweep->terms.first, sweep->outputs.first - below);
    sweep->terms.end = MIN(sweep->terms.end, sweep->outputs.end + above);
    sweep->outputs.first = MAX(sweep->outputs.first, sweep->terms.first - above);
    sweep->outputs.end = MIN(sweep->outputs.end, sweep->terms.end + below);
}

/* The most terms that so many neighbouring outputs have. */
static int64_t sweeper_reach(const struct sweeper *sweeper, int64_t outputs)
{
    const struct sweep *sweep = &sweeper->sweep;

    return MAX(MIN(bounds_count(sweep->terms), outputs + sweep->a.before + sweep->a.after), 1);
}

/* The least power of two that covers `count`, within a limit that is one too. */
static int64_t power_covering(int64_t count, int64_t limit)
{
    int64_t power = 1;

    while (power < count && power < limit)
        power *= 2;
    return power;
}

static void cut_along(struct sweeper *sweeper)
{
    const struct packet_shape *shape = &sweeper->shape;
    struct sweep *sweep = &sweeper->sweep;
    int64_t length = sweeper_reach(sweeper, 1), packets = CEIL_DIV(length, shape->width);
    int64_t lines;

    sweep->members =
        power_covering(MAX(packets / MEMBER_PACKETS, MIN(packets, SMALL_TEAM)), shape->items);
    lines = shape->items / sweep->members * sweeper->tuning.lines;
    sweep->block = ROUND_UP(CEIL_DIV(sweeper->tuning.tile_bytes, length * shape->size), lines);
}

/* Teams are as wide as a strip, or wider if there are too few lines for them all. */
static void cut_across(struct sweeper *sweeper, int64_t outputs)
{
    const struct packet_shape *shape = &sweeper->shape;
    struct sweep *sweep = &sweeper->sweep;
    int64_t strip = sweeper->tuning.strip_bytes / shape->size / shape->width;
    int64_t packets = CEIL_DIV(outputs, shape->width);
    int64_t teams = CEIL_DIV(sweeper_reach(sweeper, 1), sweeper->tuning.lines);

    sweep->members = power_covering(MIN(packets, MAX(strip, shape->items / teams)), shape->items);
    sweep->block = sweep->members * shape->width;
    if (shape->is_cpu)
        sweep->block = CEIL_DIV(packets, CEIL_DIV(packets, strip)) * shape->width;
}

void sweeper_cut(struct sweeper *sweeper, int64_t outputs, int64_t tiles)
{
    const struct packet_shape *shape = &sweeper->shape;
    struct sweep *sweep = &sweeper->sweep;
    int64_t reach, step, least, slots;

    if (sweep->is_along)
        cut_along(sweeper);
    else
        cut_across(sweeper, outputs);
    step = sweep->is_along ? sweep->members * shape->width
                           : shape->items / sweep->members * sweeper->tuning.lines;
    least = CEIL_DIV(sweeper->tuning.tile_bytes, MIN(sweep->block, outputs) * shape->size);

    /* A first slot that follows the band begins on the packet before it. */
    reach = sweep->is_mirrored ? bounds_count(sweep->terms) : sweeper_reach(sweeper, sweep->block);
    if (!sweep->is_mirrored && (reach < bounds_count(sweep->terms) || sweep->terms.first > 0))
        reach += shape->width - 1;

    slots = MIN(tiles / CEIL_DIV(outputs, sweep->block), reach / least);
    slots = MIN(slots, MAX_SLOTS);
    sweep->stretch = ROUND_UP(slots > 1 ? CEIL_DIV(reach, slots) : reach, step);
    sweep->slots = CEIL_DIV(reach, sweep->stretch);
}

bool sweeper_run(struct sweeper *sweeper, enum sweep_kernel which, struct error *error)
{
    struct sweep *sweep = &sweeper->sweep;
    cl_kernel kernel = get_kernel(sweeper->launch->device, sweeper, which, error);
    struct grid grid;

    sweep->blocks = CEIL_DIV(bounds_count(sweep->outputs), sweep->block);
    grid = grid_folded((uint64_t)(sweep->blocks * (kernels[which].takes_tiles ? sweep->slots : 1)),
                       (size_t)sweeper->shape.items);
    return kernel && launch_kernel(sweeper->launch, kernel, &grid, arguments_of(sweeper).list,
                                   ARGUMENT_COUNT, error);
}
