#include "scheduler/plans/fit.h"

#include "scheduler/nominal.h"
#include "scheduler/region.h"

#include <stdlib.h>
#include <string.h>

/* A task may run this much over its time rather than be cut once more. */
#define OVERRUN 1.4

#define SCRATCH_PADDING 256 /* kernels pad each side of a packed panel to at most this */
#define SCRATCH_EXTRA MIB
#define SCRATCH_PARTIAL_SUMS (16 * MIB) /* of a matrix times a vector, whatever its size */
#define SCRATCH_CPU_LIMIT (32 * MIB)    /* panels larger than the caches gain nothing */

static const int64_t no_origin[LIMIT_AXES];

/* Axes and tiles */

enum role { ROLE_FIXED, ROLE_FREE, ROLE_SUMMED };

static enum role role_of(const struct call *call, int axis)
{
    const struct op *op = op_get(call->op);
    int output = call_output(call);
    int matrix = call_matrix(call);

    /* Only the blocks planner cuts a square. What remains is a second dimension of level 3. */
    if (matrix >= 0 && call->form.structure != STRUCTURE_GENERAL) {
        if (axis == 0 || !call_is_level3(call))
            return ROLE_FIXED;
        return matrix == output ? ROLE_SUMMED : ROLE_FREE;
    }
    if (matrix == output || strchr(op->operands[output].axes, op->axes[axis]))
        return ROLE_FREE;

    /* A 16-bit output would round the sum at each cut. */
    return dtype_is_half(call->operands[output].view.dtype) ? ROLE_FIXED : ROLE_SUMMED;
}

/*
 * A region has gaps along only one dimension. So bands along the innermost of three would share
 * their regions, and devices would overwrite each other's results.
 */
static bool has_separate_bands(const struct call *call, int axis)
{
    const struct view *view = &call->operands[call_output(call)].view;
    int innermost = 0;

    if (view->rank < 3)
        return true;
    for (int i = 0; i < view->rank; i++) {
        if (view->shape[i] == 1)
            return true;
        if (llabs(view->strides[i]) < llabs(view->strides[innermost]))
            innermost = i;
    }
    return axis != op_axis(op_get(call->op), call_output(call), innermost);
}

static int64_t split_length(const struct call *call, int axis)
{
    return has_separate_bands(call, axis) ? call->extents[axis] : 0;
}

struct axes axes_of(const struct call *call)
{
    const char *letters = op_get(call->op)->axes;
    struct axes axes = {0};

    for (enum role role = ROLE_FREE; role <= ROLE_SUMMED; role++) {
        axes.free_count = axes.count;
        for (int axis = 0; letters[axis]; axis++)
            if (role_of(call, axis) == role)
                axes.order[axes.count++] = axis;
    }
    for (int level = 1; level < axes.free_count; level++) {
        int axis = axes.order[level];

        if (split_length(call, axis) > split_length(call, axes.order[0])) {
            axes.order[level] = axes.order[0];
            axes.order[0] = axis;
        }
    }
    return axes;
}

struct call tile_call(const struct call *call, const int64_t *origin, const int64_t *size)
{
    const struct op *op = op_get(call->op);
    int matrix = call_matrix(call);
    struct call tile = *call;

    for (int i = 0; i < op->operand_count; i++) {
        for (int dimension = 0; op->operands[i].axes[dimension]; dimension++) {
            int axis = op_axis(op, i, dimension);
            view_narrow(&tile.operands[i].view, dimension, origin[axis], size[axis]);
        }
    }
    if (matrix >= 0 && call->form.structure == STRUCTURE_GENERAL)
        form_narrow(&tile.form, &tile.operands[matrix].view, (struct range){origin[0], size[0]},
                    (struct range){origin[1], size[1]});
    return tile;
}

/* Sizes */

int64_t fit_granule(const struct device_info *device)
{
    return device->class == CLASS_DSP ? 8 : 128;
}

static bool is_batch(const struct call *call, int axis)
{
    return call_family(call) == FAMILY_BATCH && axis == GEMM_BATCH;
}

static int64_t granule_of(const struct call *call, int axis, const struct device_info *device)
{
    return is_batch(call, axis) ? 1 : fit_granule(device);
}

/* The heaviest axis is cut first. A batch is, since cutting it costs nothing. */
static int64_t weight_of(const struct call *call, int axis, const int64_t *size)
{
    return is_batch(call, axis) && size[axis] > 1 ? INT64_MAX : size[axis];
}

int64_t fit_shortest_sum(const struct call *call, const struct device_info *device)
{
    if (call_family(call) == FAMILY_GEMV) {
        struct layout layout = form_layout(&call->form, &call->operands[GEMV_A].view);

        /* Memory is read fastest in long runs. */
        if (llabs(layout.column_stride) < llabs(layout.row_stride))
            return 65536;
    }

    /* A CPU's kernel adds to its output this often anyway. A GPU's holds sums in registers. */
    return device->class == CLASS_GPU ? 8192 : 512;
}

int64_t fit_evenly(int64_t extent, int64_t largest, int64_t granule)
{
    if (extent <= largest)
        return extent;

    int64_t size = CEIL_DIV(extent, CEIL_DIV(extent, largest));
    return MIN(ROUND_UP(size, granule), largest);
}

int64_t fit_smaller(int64_t extent, int64_t size, int64_t granule)
{
    if (size <= granule)
        return CEIL_DIV(size, 2);
    return fit_evenly(extent, MAX(ROUND_DOWN(size - CEIL_DIV(size, 8), granule), granule), granule);
}

/* Memory */

uint64_t fit_copy_budget(uint64_t memory_bytes)
{
    return memory_bytes - memory_bytes / 4;
}

/* The last two dimensions, padded. A split element takes twice the room. */
static double packed_bytes(const struct view *view)
{
    int64_t rows = ROUND_UP(view->shape[view->rank - 2], SCRATCH_PADDING);
    int64_t columns = ROUND_UP(view->shape[view->rank - 1], SCRATCH_PADDING);

    return 2 * (double)dtype_size(view->dtype) * (double)rows * (double)columns;
}

static bool may_use_residues(const struct call *call, const struct device_info *device)
{
    const int64_t *extents = call->extents;

    return call_family(call) == FAMILY_GEMM && call->dtype == DTYPE_FLOAT64 &&
           device->class == CLASS_GPU &&
           MIN(MIN(extents[GEMM_M], extents[GEMM_N]), extents[GEMM_K]) >= RESIDUES_SIDE;
}

static double wanted_scratch(const struct call *call, const struct device_info *device)
{
    if (!call_is_level3(call))
        return call_matrix(call) == GEMV_A ? SCRATCH_PARTIAL_SUMS : SCRATCH_EXTRA;

    /* Both factors are packed, even if they are the same. Each core of a CPU packs a pair. */
    int second = call_family(call) == FAMILY_SYRK ? GEMM_A : GEMM_B;
    bool is_by_core = call_family(call) == FAMILY_BATCH && device->class == CLASS_CPU;
    double pair =
        packed_bytes(&call->operands[GEMM_A].view) + packed_bytes(&call->operands[second].view);

    /* The residues of c, and a margin for what describes them. */
    if (may_use_residues(call, device))
        return 1.01 * (pair + packed_bytes(&call->operands[GEMM_C].view)) + SCRATCH_EXTRA;
    return SCRATCH_EXTRA + pair * (is_by_core ? 2.0 * device->compute_units : 1);
}

uint64_t fit_scratch(const struct call *call, const struct offer *offer)
{
    uint64_t limit = MIN(offer->memory_bytes - fit_copy_budget(offer->memory_bytes),
                         offer->device->max_allocation);

    if (!op_get(call->op)->computes)
        return 0;
    if (offer->device->class == CLASS_CPU)
        limit = MIN(limit, SCRATCH_CPU_LIMIT);
    return (uint64_t)MIN(wanted_scratch(call, offer->device), (double)limit);
}

/* The tile of that size whose views are largest. In a band or a packed matrix, they vary. */
static struct call largest_tile(const struct call *call, const int64_t *size)
{
    struct call tile = tile_call(call, no_origin, size);
    int matrix = call_matrix(call);

    if (matrix >= 0 && call->form.structure == STRUCTURE_GENERAL)
        tile.operands[matrix].view =
            form_largest_view(&call->form, &call->operands[matrix].view, size[0], size[1]);
    return tile;
}

/* `input_copies` is 2 to leave room for the next task's inputs to arrive meanwhile. */
static bool fits_memory(const struct call *call, const struct offer *offer, const int64_t *size,
                        uint64_t input_copies)
{
    bool is_zero_copy = offer->device->memory_mode == MEMORY_ZERO_COPY;
    struct call tile = largest_tile(call, size);
    uint64_t total = 0;

    for (int i = 0; i <= call_output(call); i++) {
        struct region region = region_of_view(&tile.operands[i].view);
        uint64_t bytes = is_zero_copy ? region_span(region) : region_bytes(region);

        if (bytes > offer->device->max_allocation)
            return false;
        total += bytes * (tile.operands[i].access == ACCESS_READ ? input_copies : 1);
    }
    return is_zero_copy || total <= fit_copy_budget(offer->memory_bytes);
}

/* Sums are cut short first: the wider an output's tile, the less often its inputs are sent. */
static bool shrink_for_memory(const struct call *call, const struct device_info *device,
                              int64_t *size)
{
    struct axes axes = axes_of(call);
    int64_t heaviest = 1;
    int chosen = -1;

    for (int level = 0; level < axes.count; level++) {
        int axis = axes.order[level];
        bool is_long_sum = level >= axes.free_count && size[axis] > fit_granule(device);
        int64_t weight = weight_of(call, axis, size) * (is_long_sum ? 3 : 1);

        if (weight > heaviest) {
            heaviest = weight;
            chosen = axis;
        }
    }
    if (chosen >= 0)
        size[chosen] =
            fit_smaller(call->extents[chosen], size[chosen], granule_of(call, chosen, device));
    return chosen >= 0;
}

/* Time */

static bool fits_time(const struct call *call, const struct offer *offer, const int64_t *size,
                      double seconds)
{
    struct call tile = tile_call(call, no_origin, size);

    return nominal_compute(offer->device, &tile) <= OVERRUN * seconds;
}

bool fit_is_enough(const struct call *call, const struct offer *offer, const int64_t *size)
{
    return fits_time(call, offer, size, SLICE_SECONDS) && fits_memory(call, offer, size, 2);
}

static void shorten_sum(const struct call *call, const struct offer *offer, int axis, int64_t *size)
{
    int64_t shortest = fit_shortest_sum(call, offer->device);
    int64_t one[LIMIT_AXES];

    for (int i = 0; i < LIMIT_AXES; i++)
        one[i] = is_batch(call, i) ? 1 : size[i];
    while (one[axis] > shortest && !fits_time(call, offer, one, SLICE_SECONDS))
        one[axis] = fit_smaller(call->extents[axis], one[axis], shortest);
    size[axis] = one[axis];
}

void fit_largest(const struct call *call, const struct offer *offer, int64_t *size)
{
    struct axes axes = axes_of(call);

    memcpy(size, call->extents, sizeof call->extents);
    bool streams = !fits_memory(call, offer, size, 1);

    for (int level = axes.free_count; level < axes.count; level++)
        shorten_sum(call, offer, axes.order[level], size);
    while (streams && !fits_memory(call, offer, size, 2))
        streams = shrink_for_memory(call, offer->device, size);
}

void fit_time(const struct call *call, const struct offer *offer, int level, int64_t *size)
{
    struct axes axes = axes_of(call);
    int64_t extents[LIMIT_AXES];

    memcpy(extents, size, sizeof extents);
    while (!fits_time(call, offer, size, offer->nominal_seconds)) {
        int longest = axes.order[level];

        for (int inner = level + 1; inner < axes.free_count; inner++)
            if (weight_of(call, axes.order[inner], size) > weight_of(call, longest, size))
                longest = axes.order[inner];

        int64_t granule = granule_of(call, longest, offer->device);
        if (size[longest] <= granule)
            return;
        size[longest] = fit_smaller(extents[longest], size[longest], granule);
    }
}
