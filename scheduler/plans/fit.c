#include "scheduler/plans/fit.h"

#include "scheduler/nominal.h"
#include "scheduler/region.h"

#include <string.h>

/* A task may run this much over its time rather than be cut once more. */
#define OVERRUN 1.4

#define SCRATCH_PADDING 256 /* kernels pad each side of a packed panel to at most this */
#define SCRATCH_EXTRA MIB
#define SCRATCH_CPU_LIMIT (32 * MIB) /* panels larger than the caches gain nothing */

static const int64_t no_origin[LIMIT_AXES];

static bool is_summed(const struct op *op, int axis)
{
    for (int i = 0; i < op->operand_count; i++)
        if (op->operands[i].is_output && strchr(op->operands[i].axes, op->axes[axis]))
            return false;
    return true;
}

struct axes axes_of(const struct call *call)
{
    const struct op *op = op_get(call->op);
    struct axes axes = {.count = (int)strlen(op->axes)};
    int last = axes.count;

    for (int axis = 0; axis < axes.count; axis++)
        axes.order[is_summed(op, axis) ? --last : axes.free_count++] = axis;
    for (int level = 1; level < axes.free_count; level++) {
        int axis = axes.order[level];

        if (call->extents[axis] > call->extents[axes.order[0]]) {
            axes.order[level] = axes.order[0];
            axes.order[0] = axis;
        }
    }
    return axes;
}

struct call tile_call(const struct call *call, const int64_t *origin, const int64_t *size)
{
    const struct op *op = op_get(call->op);
    struct call tile = *call;

    for (int i = 0; i < op->operand_count; i++) {
        struct view *view = &tile.operands[i].view;

        for (int dimension = 0; dimension < view->rank; dimension++) {
            int axis = op_axis(op, i, dimension);
            view_narrow(view, dimension, origin[axis], size[axis]);
        }
    }
    return tile;
}

int64_t fit_granule(const struct device_info *device)
{
    return device->class == CLASS_DSP ? 8 : 128;
}

/* A CPU's kernel adds to its output this often anyway. A GPU's holds whole sums in registers. */
static int64_t shortest_sum(const struct device_info *device)
{
    return device->class == CLASS_GPU ? 8192 : 512;
}

int64_t fit_evenly(int64_t extent, int64_t largest, int64_t granule)
{
    if (extent <= largest)
        return extent;

    int64_t size = CEIL_DIV(extent, CEIL_DIV(extent, largest));
    return MIN(ROUND_UP(size, granule), largest);
}

/* The next size down that still cuts `extent` into equal pieces. */
static int64_t smaller(int64_t extent, int64_t size, int64_t granule)
{
    if (size <= granule)
        return CEIL_DIV(size, 2);
    return fit_evenly(extent, MAX(ROUND_DOWN(size - CEIL_DIV(size, 8), granule), granule), granule);
}

uint64_t fit_copy_budget(uint64_t memory_bytes)
{
    return memory_bytes - memory_bytes / 4;
}

uint64_t fit_scratch(const struct call *call, const struct offer *offer)
{
    const struct op *op = op_get(call->op);
    uint64_t limit = MIN(offer->memory_bytes - fit_copy_budget(offer->memory_bytes),
                         offer->device->max_allocation);
    uint64_t bytes = SCRATCH_EXTRA;

    if (!op->computes)
        return 0;
    for (int i = 0; i < op->operand_count; i++) {
        const struct view *view = &call->operands[i].view;
        uint64_t panel = 2 * dtype_size(view->dtype); /* a split element takes twice the room */

        for (int dimension = 0; dimension < view->rank; dimension++)
            panel *= ROUND_UP(view->shape[dimension], SCRATCH_PADDING);
        bytes += op->operands[i].is_output ? 0 : panel;
    }
    if (offer->device->class == CLASS_CPU)
        limit = MIN(limit, SCRATCH_CPU_LIMIT);
    return MIN(bytes, limit);
}

/* `input_copies` is 2 to leave room for the next task's inputs to arrive meanwhile. */
static bool fits_memory(const struct call *call, const struct offer *offer, const int64_t *size,
                        uint64_t input_copies)
{
    bool is_zero_copy = offer->device->memory_mode == MEMORY_ZERO_COPY;
    struct call tile = tile_call(call, no_origin, size);
    uint64_t total = 0;

    for (int i = 0; i < op_get(call->op)->operand_count; i++) {
        struct region region = region_of_view(&tile.operands[i].view);
        uint64_t bytes = is_zero_copy ? region_span(region) : region_bytes(region);

        if (bytes > offer->device->max_allocation)
            return false;
        total += bytes * (tile.operands[i].access == ACCESS_READ ? input_copies : 1);
    }
    return is_zero_copy || total <= fit_copy_budget(offer->memory_bytes);
}

static double nominal_of(const struct call *call, const struct offer *offer, const int64_t *size)
{
    struct call tile = tile_call(call, no_origin, size);

    return nominal_compute(offer->device, &tile);
}

/* Sums are cut short first: the wider an output's tile, the less often its inputs are sent. */
static bool shrink_for_memory(const struct call *call, int64_t granule, int64_t *size)
{
    struct axes axes = axes_of(call);
    int64_t heaviest = 0;
    int chosen = -1;

    for (int level = 0; level < axes.count; level++) {
        int axis = axes.order[level];
        int64_t weight = size[axis] * (level >= axes.free_count && size[axis] > granule ? 3 : 1);

        if (size[axis] > 1 && weight > heaviest) {
            heaviest = weight;
            chosen = axis;
        }
    }
    if (chosen >= 0)
        size[chosen] = smaller(call->extents[chosen], size[chosen], granule);
    return chosen >= 0;
}

void fit_largest(const struct call *call, const struct offer *offer, int64_t *size)
{
    struct axes axes = axes_of(call);
    int64_t shortest = shortest_sum(offer->device);

    memcpy(size, call->extents, sizeof call->extents);
    bool streams = !fits_memory(call, offer, size, 1);

    for (int level = axes.free_count; level < axes.count; level++) {
        int axis = axes.order[level];

        while (size[axis] > shortest && nominal_of(call, offer, size) > OVERRUN * SLICE_SECONDS)
            size[axis] = smaller(call->extents[axis], size[axis], shortest);
    }
    while (streams && !fits_memory(call, offer, size, 2))
        streams = shrink_for_memory(call, fit_granule(offer->device), size);
}

void fit_time(const struct call *call, const struct offer *offer, int level, int64_t *size)
{
    struct axes axes = axes_of(call);
    int64_t granule = fit_granule(offer->device);
    int64_t extents[LIMIT_AXES];

    memcpy(extents, size, sizeof extents);
    while (nominal_of(call, offer, size) > OVERRUN * offer->nominal_seconds) {
        int longest = axes.order[level];

        for (int inner = level + 1; inner < axes.free_count; inner++)
            if (size[axes.order[inner]] > size[longest])
                longest = axes.order[inner];
        if (size[longest] <= granule)
            return;
        size[longest] = smaller(extents[longest], size[longest], granule);
    }
}
