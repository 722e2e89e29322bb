#include "kernels/blas/cpu_program.h"

#include "kernels/warm.h"

#define LINE_BYTES 64

/* The crew has two counters, and one for each share, each on a cache line of its own. */
#define MAX_SHARES 254
#define CREW_BYTES ((MAX_SHARES + 2) * LINE_BYTES)

extern const char cpu_cl[], turn_cpu_cl[], pack_cpu_cl[], gemm_cpu_cl[], triangle_cpu_cl[];

/*
 * The micro-kernel holds rows x vectors sums in registers. Its rows may all fall in one set of the
 * L1 cache, so there are fewer of them than it has ways. Its vectors make whole cache lines.
 */
static const struct tiling {
    int vector_bytes;
    int rows, vectors;
    int block_kib;
} tilings[] = {
    {64, 6, 4, 512}, /* 32 registers */
    {32, 6, 2, 256}, /* 16 registers */
    {16, 2, 4, 128}, /* 16 registers, some of which hold products */
};

#define UNROLL 4

static const struct tiling *tiling_for(const struct device *device, const struct call *call)
{
    int64_t native = device->info.vector_floats * (int64_t)sizeof(float);
    int64_t bytes = tuning_value(&call->tuning, KNOB_GEMM_VECTOR_BYTES, native);
    size_t i = 0;

    while (i + 1 < COUNT_OF(tilings) && tilings[i].vector_bytes > bytes)
        i++;
    return &tilings[i];
}

struct cpu_sizes cpu_sizes_for(const struct device *device, const struct call *call)
{
    const struct tiling *tiling = tiling_for(device, call);
    int64_t element_bytes = (int64_t)element_size(call->dtype);
    int64_t row_bytes = (int64_t)tiling->vectors * tiling->vector_bytes;
    int64_t block_kib = tuning_value(&call->tuning, KNOB_GEMM_BLOCK_KIB, tiling->block_kib);

    return (struct cpu_sizes){
        .tile_rows = tiling->rows / (dtype_is_complex(call->dtype) ? 2 : 1),
        .tile_columns = row_bytes / element_bytes,
        .block_tiles = block_kib * (int64_t)KIB / RUN / row_bytes,
        .square = LINE_BYTES / element_bytes,
        .element_bytes = element_bytes,
        .shares = MIN(MAX(device->info.compute_units, 1), MAX_SHARES),
    };
}

static cl_kernel get_kernel(struct device *device, const struct call *call, const char *name,
                            struct error *error)
{
    const struct tiling *tiling = tiling_for(device, call);
    struct recipe recipe = element_recipe(call->dtype, cpu_cl);

    recipe.sources[2] = turn_cpu_cl;
    recipe.sources[3] = pack_cpu_cl;
    recipe.sources[4] = gemm_cpu_cl;
    recipe.sources[5] = triangle_cpu_cl;
    text_append(recipe.options, sizeof recipe.options,
                " -DELEMENT_BYTES=%zu -DWIDTH=%zu -DROWS=%d -DVECTORS=%d -DRUN=%d -DUNROLL=%d"
                " -DMAX_SHARES=%d",
                element_size(call->dtype),
                tiling->vector_bytes / element_size(dtype_real(call->dtype)), tiling->rows,
                tiling->vectors, RUN, (int)tuning_value(&call->tuning, KNOB_GEMM_UNROLL, UNROLL),
                MAX_SHARES);

    struct program *program = program_get(device, &recipe, error);
    return program ? program_kernel(program, name, error) : NULL;
}

static bool warm(struct device *device, const struct call *call, const char *name,
                 const struct argument *arguments, size_t count, struct error *error)
{
    cl_kernel kernel = get_kernel(device, call, name, error);

    return kernel && kernel_warm(device, kernel, 1, arguments, count, error);
}

bool cpu_program_prepare(struct device *device, const struct call *call, const char *name,
                         const struct argument *arguments, size_t count, struct error *error)
{
    cl_mem nothing = NULL;
    struct matrix empty = {0};
    struct argument pack[] = {ARG(nothing), ARG(empty), ARG(nothing), ARG(empty)};

    return warm(device, call, "gemm_pack", pack, COUNT_OF(pack), error) &&
           warm(device, call, name, arguments, count, error);
}

bool cpu_program_launch(struct launch *launch, const char *name, cl_int shares,
                        const struct argument *arguments, size_t count, struct error *error)
{
    cl_kernel kernel = get_kernel(launch->device, launch->call, name, error);
    struct grid grid = {.groups = {(size_t)shares * GROUPS_PER_SHARE}, .local = {1}};

    return kernel && launch_kernel(launch, kernel, &grid, arguments, count, error);
}

cl_mem cpu_crew(struct device *device, struct error *error)
{
    static char zeros[CREW_BYTES];
    cl_int status = CL_SUCCESS;

    if (!device->crew)
        device->crew = clCreateBuffer(device->context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR,
                                      sizeof zeros, zeros, &status);
    return opencl_check(status, "allocating counters", error) ? device->crew : NULL;
}

static bool has_plain_rows(struct matrix left)
{
    return (left.column_stride == 1 || left.columns == 1) && !left.conjugate && !left.side &&
           left.encoding == ENCODING_PLAIN;
}

struct matrix cpu_left_copy(const struct cpu_sizes *sizes, struct matrix left, int64_t place)
{
    /* An odd number of cache lines spreads the rows over the cache's sets. */
    return (struct matrix){
        .offset = place,
        .rows = has_plain_rows(left) ? 0 : left.rows,
        .columns = left.columns,
        .row_stride = (CEIL_DIV(left.columns, sizes->square) | 1) * sizes->square,
        .column_stride = 1,
    };
}

int64_t cpu_left_elements(const struct cpu_sizes *sizes, struct matrix left)
{
    struct matrix copy = cpu_left_copy(sizes, left, 0);

    return ROUND_UP(copy.rows, sizes->square) * copy.row_stride;
}

bool cpu_left_pack(struct launch *launch, cl_mem scratch, int64_t place, cl_mem *memory,
                   struct matrix *left, struct error *error)
{
    struct cpu_sizes sizes = cpu_sizes_for(launch->device, launch->call);
    struct matrix copy = cpu_left_copy(&sizes, *left, place);
    struct argument arguments[] = {ARG(*memory), ARG(*left), ARG(scratch), ARG(copy)};

    if (copy.rows == 0)
        return true;
    if (!cpu_program_launch(launch, "gemm_pack", sizes.shares, arguments, COUNT_OF(arguments),
                            error))
        return false;
    *memory = scratch;
    *left = copy;
    return true;
}
