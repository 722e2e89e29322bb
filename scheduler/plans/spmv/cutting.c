/* How large a product's bands and panels are on a device, and the memory that they take. */
#include "scheduler/plans/spmv/matrix.h"
#include "scheduler/plans/spmv/product.h"
#include "scheduler/region.h"

#include <inttypes.h>

/* The weight that a compute unit gets through in an errand, even if it gathers from all over x. */
#define CPU_UNIT_WEIGHT (5 * (int64_t)MIB / 2)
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

/* Of the buffer that gives a device the first rows and columns of x or y. */
static uint64_t part_bytes(const struct procedure *procedure, const struct device_info *device,
                           int operand, int64_t rows, int64_t columns)
{
    if (rows == 0 || columns == 0)
        return 0;

    struct view part = dense_part(&procedure->operands[operand].view, 0, rows, 0, columns);
    struct region region = region_of_view(&part);
    return device->memory_mode == MEMORY_ZERO_COPY ? region_span(region) : region_bytes(region);
}

/* A setting that bounds the device's memory does not bound buffers over the host's. */
static uint64_t largest_placed(const struct device_info *device)
{
    bool is_set = device->max_allocation >= device->memory_bytes - device->memory_bytes / 8;

    return device->memory_mode == MEMORY_ZERO_COPY && is_set ? UINT64_MAX : device->max_allocation;
}

struct panel_bytes {
    uint64_t x, y;
};

static struct panel_bytes panel_bytes(const struct procedure *procedure,
                                      const struct device_info *device, struct cutting cutting)
{
    const struct sparse_product *product = procedure->detail;
    int64_t rows = band_rows(product, cutting.band_count);

    return (struct panel_bytes){
        part_bytes(procedure, device, product->x, product->inner, cutting.panel_columns),
        part_bytes(procedure, device, product->y, rows, cutting.panel_columns),
    };
}

static bool panel_fits(const struct procedure *procedure, const struct device_info *device,
                       struct cutting cutting)
{
    struct panel_bytes bytes = panel_bytes(procedure, device, cutting);
    uint64_t larger = MAX(bytes.x, bytes.y);

    return larger <= largest_placed(device) && (device->memory_mode == MEMORY_ZERO_COPY ||
                                                larger <= device->memory_bytes / PANEL_FRACTION);
}

struct cutting cutting_for(const struct procedure *procedure, const struct device_info *device)
{
    const struct sparse_product *product = procedure->detail;
    int64_t size = (int64_t)dtype_size(product->brief.form.dtype), width = product->brief.width;
    int64_t weight = MAX(total_weight(product), 1);
    int64_t traversal_weight = errand_weight(device) / (CEIL_DIV(width * size, 8) + (width > 1));
    int64_t band_room = (int64_t)MIN(device->memory_bytes / BAND_FRACTION, device->max_allocation);
    int64_t band_weight = MAX(MIN(traversal_weight, band_room / (2 * size + 8)), 1);
    struct cutting cutting = {.band_count = MIN(CEIL_DIV(weight, band_weight), SPMV_MOST_BANDS)};

    /* Even an empty traversal takes a launch. */
    int64_t traversals = traversal_weight / (CEIL_DIV(weight, cutting.band_count) + 16384);
    cutting.panel_columns = MIN(MAX(MIN(traversals, 256), 1) * width, product->count);
    while (cutting.panel_columns > 1 && !panel_fits(procedure, device, cutting)) {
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
    struct panel_bytes placed = panel_bytes(procedure, device, cutting);
    bool is_zero_copy = device->memory_mode == MEMORY_ZERO_COPY;

    if (dtype_is_double(product->brief.form.dtype) && !device->has_doubles)
        return error_set(error, ERROR_NO_DEVICE, "%s has no double precision", device->id);
    if (MAX(placed.x, placed.y) > largest_placed(device))
        return error_set(error, ERROR_TOO_LARGE,
                         "a column of %s takes %" PRIu64
                         " bytes, and a buffer of %s at most %" PRIu64,
                         placed.x > placed.y ? "x" : "y", MAX(placed.x, placed.y), device->id,
                         device->max_allocation);
    demand->placed_bytes = placed.x + placed.y;
    demand->wanted_bytes = cutting_bytes(product, most, most, product->rows);
    demand->least_bytes = cutting_bytes(product, cutting.band_count, 1, rows);

    /* That allows for a full row, which few matrices have, so it must not rule the device out. */
    uint64_t band_room = device->memory_bytes / BAND_FRACTION;
    uint64_t taken = band_room + (is_zero_copy ? 0 : demand->placed_bytes);
    uint64_t left = device->memory_bytes - MIN(taken, device->memory_bytes);
    demand->least_bytes = MIN(demand->least_bytes, MAX(left, band_room));
    return true;
}
