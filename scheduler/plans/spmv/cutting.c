/* How large a product's bands and panels are on a device, and the memory that they take. */
#include "scheduler/plans/spmv/matrix.h"
#include "scheduler/plans/spmv/product.h"
#include "scheduler/region.h"

#include <inttypes.h>

/* The weight that a compute unit gets through in an errand, even if it gathers from all over x. */
#define CPU_UNIT_WEIGHT (3 * (int64_t)MIB)
#define GPU_UNIT_WEIGHT (6 * (int64_t)MIB)
#define ACCELERATOR_WEIGHT ((int64_t)MIB)

/* More cores than this only wait for the same memory. */
#define MOST_CPU_UNITS 16

/* The parts of a device's memory for one band, and for one panel of x or of y. */
#define BAND_FRACTION 8
#define PANEL_FRACTION 6

/* Sharing a job can take some more bands than running it alone. */
#define SPARE_BANDS 8

static int64_t errand_weight(const struct device_info *device)
{
    int64_t units = MAX(device->compute_units, 1);

    if (device->class == CLASS_CPU)
        return MIN(units, MOST_CPU_UNITS) * CPU_UNIT_WEIGHT;
    if (device->class == CLASS_GPU)
        return MIN(units * GPU_UNIT_WEIGHT, LIMIT_FORM_ENTRIES / 2);
    return ACCELERATOR_WEIGHT;
}

static int64_t total_weight(const struct sparse_product *product)
{
    return product->entries + SPMV_ROW_WEIGHT * product->rows;
}

/* A band passes its share of the weight by less than a row. */
static int64_t band_rows(const struct sparse_product *product, int64_t band_count)
{
    return MIN(CEIL_DIV(total_weight(product), band_count) / SPMV_ROW_WEIGHT + 1, product->rows);
}

static int64_t band_entries(const struct sparse_product *product, int64_t band_count, int64_t bands)
{
    return MIN(bands * CEIL_DIV(total_weight(product), band_count) + product->inner,
               product->entries);
}

struct view dense_part(const struct view *view, int64_t row, int64_t rows, int64_t column,
                       int64_t columns)
{
    struct view part = *view;

    view_narrow(&part, 0, row, rows);
    if (part.rank == 2)
        view_narrow(&part, 1, column, columns);
    return part;
}

static uint64_t part_bytes(const struct procedure *procedure, int operand, int64_t rows,
                           int64_t columns)
{
    struct view part = dense_part(&procedure->operands[operand].view, 0, rows, 0, columns);

    return region_bytes(region_of_view(&part));
}

/* The larger of a panel's parts of x and y. */
static uint64_t panel_bytes(const struct procedure *procedure, struct cutting cutting)
{
    const struct sparse_product *product = procedure->detail;

    return MAX(part_bytes(procedure, product->x, product->inner, cutting.panel_columns),
               part_bytes(procedure, product->y, band_rows(product, cutting.band_count),
                          cutting.panel_columns));
}

struct cutting cutting_for(const struct procedure *procedure, const struct device_info *device)
{
    const struct sparse_product *product = procedure->detail;
    int64_t size = (int64_t)dtype_size(product->brief.form.dtype), width = product->brief.width;
    int64_t weight = MAX(total_weight(product), 1);
    int64_t traversal_weight = errand_weight(device) / (1 + width * size / 16);
    int64_t band_room = (int64_t)MIN(device->memory_bytes / BAND_FRACTION, device->max_allocation);
    int64_t band_weight = MAX(MIN(traversal_weight, band_room / (2 * size + 8)), 1);
    uint64_t panel_room = MIN(device->memory_bytes / PANEL_FRACTION, device->max_allocation);
    struct cutting cutting = {.band_count = MIN(CEIL_DIV(weight, band_weight), SPMV_MOST_BANDS)};

    /* Even an empty traversal takes a launch. */
    int64_t traversals = traversal_weight / (CEIL_DIV(weight, cutting.band_count) + 16384);
    cutting.panel_columns = MIN(MAX(MIN(traversals, 256), 1) * width, product->count);
    while (device->memory_mode != MEMORY_ZERO_COPY && cutting.panel_columns > 1 &&
           panel_bytes(procedure, cutting) > panel_room) {
        int64_t half = cutting.panel_columns / 2;

        cutting.panel_columns = half > width ? ROUND_DOWN(half, width) : half;
    }
    return cutting;
}

/* A band's bound is concave in its rows and entries, so bands of the mean size take the most. */
uint64_t cutting_bytes(const struct sparse_product *product, int64_t band_count, int64_t bands,
                       int64_t rows)
{
    return (uint64_t)bands *
           matrix_demand(&product->brief.form, CEIL_DIV(rows, bands),
                         CEIL_DIV(band_entries(product, band_count, bands), bands), NULL);
}

bool cutting_demand(const struct procedure *procedure, const struct device_info *device,
                    struct demand *demand, struct error *error)
{
    const struct sparse_product *product = procedure->detail;
    struct cutting cutting = cutting_for(procedure, device);
    int64_t rows = band_rows(product, cutting.band_count), most = cutting.band_count + SPARE_BANDS;
    uint64_t x_bytes = part_bytes(procedure, product->x, product->inner, cutting.panel_columns);
    bool is_zero_copy = device->memory_mode == MEMORY_ZERO_COPY;

    if (dtype_is_double(product->brief.form.dtype) && !device->has_doubles)
        return error_set(error, ERROR_NO_DEVICE, "%s has no double precision", device->id);
    if (!is_zero_copy && x_bytes > device->max_allocation)
        return error_set(error, ERROR_TOO_LARGE,
                         "a column of x takes %" PRIu64 " bytes, and %s allocates at most %" PRIu64,
                         x_bytes, device->id, device->max_allocation);
    demand->placed_bytes = x_bytes + part_bytes(procedure, product->y, rows, cutting.panel_columns);
    demand->wanted_bytes = cutting_bytes(product, most, most, product->rows);
    demand->least_bytes = cutting_bytes(product, cutting.band_count, 1, rows);

    /* That allows for a full row, which few matrices have, so it must not rule the device out. */
    uint64_t band_room = device->memory_bytes / BAND_FRACTION;
    uint64_t taken = band_room + (is_zero_copy ? 0 : demand->placed_bytes);
    uint64_t left = device->memory_bytes - MIN(taken, device->memory_bytes);
    demand->least_bytes = MIN(demand->least_bytes, MAX(left, band_room));
    return true;
}
