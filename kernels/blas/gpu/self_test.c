#include "kernels/blas/gpu/self_test.h"

#include <stdlib.h>
#include <string.h>

/* Ragged, more than a block each way, and deep enough to go round a ring of stages. */
#define SIDE 131
#define DEPTH 261

/* One buffer holds c, a and b, all by rows that are aligned. These count elements. */
#define SIDE_PITCH 136
#define DEPTH_PITCH 264
#define A_OFFSET (2 * SIDE * SIDE_PITCH) /* leaves room for a c of twice the inputs' width */
#define B_OFFSET (A_OFFSET + SIDE * DEPTH_PITCH)
#define ELEMENTS (B_OFFSET + DEPTH * SIDE_PITCH)

struct trial {
    struct device device; /* shares only the context and the programs with the real one */
    struct tensor_path path;
    enum dtype dtype;
    int reals; /* in an element */
    cl_mem memory;
    int a[SIDE][DEPTH][2], b[SIDE][DEPTH][2];
    union {
        uint16_t halves[ELEMENTS];
        float floats[2 * ELEMENTS];
        double doubles[2 * ELEMENTS];
    };
};

/* Integers, so small that every sum is exact in any order. The wide ones have 13 bits. */
static int input(unsigned index, bool is_wide)
{
    unsigned noise = index * index * 2654435761U >> 16;

    return is_wide ? (int)(noise % 16383) - 8191 : (int)(noise % 7) - 3;
}

static void store(struct trial *trial, int index, int value)
{
    static const uint16_t float16[] = {0, 0x3c00, 0x4000, 0x4200};
    static const uint16_t bfloat16[] = {0, 0x3f80, 0x4000, 0x4040};

    if (dtype_is_half(trial->dtype))
        trial->halves[index] =
            (trial->dtype == DTYPE_FLOAT16 ? float16 : bfloat16)[abs(value)] | (value < 0) << 15;
    else if (dtype_is_double(trial->dtype))
        trial->doubles[index] = value;
    else
        trial->floats[index] = (float)value;
}

/* The wide inputs lie at even k in a and odd k in b: two low parts never meet. */
static void fill(struct trial *trial, bool is_precise)
{
    for (int i = 0; i < SIDE * DEPTH * trial->reals; i++) {
        int part = i % trial->reals, k = i / trial->reals % DEPTH, row = i / trial->reals / DEPTH;
        int a = input(2 * i, is_precise && k % 2 == 0),
            b = input(2 * i + 1, is_precise && k % 2 == 1);

        trial->a[row][k][part] = a;
        trial->b[row][k][part] = b;
        store(trial, (A_OFFSET + row * DEPTH_PITCH + k) * trial->reals + part, a);
        store(trial, (B_OFFSET + k * SIDE_PITCH + row) * trial->reals + part, b);
    }
}

static bool check_real(const struct trial *trial, int row, int column, int part,
                       struct error *error)
{
    int index = (row * SIDE_PITCH + column) * trial->reals + part;
    double found = dtype_is_double(trial->dtype) ? trial->doubles[index] : trial->floats[index];
    int exact = 0;

    for (int k = 0; k < DEPTH; k++) {
        const int *a = trial->a[row][k], *b = trial->b[column][k];

        exact += a[0] * b[part] + a[1] * (part ? b[0] : -b[1]);
    }
    if (found == exact)
        return true;
    return error_set(error, ERROR_DEVICE_FAILED, "the self-test found %g at (%d, %d), not %d",
                     found, row, column, exact);
}

static bool check(const struct trial *trial, struct error *error)
{
    for (int i = 0; i < SIDE * SIDE * trial->reals; i++)
        if (!check_real(trial, i / SIDE % SIDE, i % SIDE, i / (SIDE * SIDE), error))
            return false;
    return true;
}

static struct matrix by_rows(enum dtype dtype, int offset, int rows, int columns, int pitch)
{
    return matrix_from(&(struct view){dtype, 2, offset, {rows, columns}, {pitch, 1}}, false);
}

static bool multiply(struct trial *trial, struct error *error)
{
    enum dtype dtype = trial->dtype, sum_dtype = dtype_is_half(dtype) ? DTYPE_FLOAT32 : dtype;
    struct call call = {.op = OP_GEMM, .dtype = dtype};
    struct launch launch = {.device = &trial->device, .call = &call, .scratch_bytes = UINT64_MAX};
    struct product product = {
        .a_memory = trial->memory,
        .b_memory = trial->memory,
        .c_memory = trial->memory,
        .a = by_rows(dtype, A_OFFSET, SIDE, DEPTH, DEPTH_PITCH),
        .b = matrix_transposed(by_rows(dtype, B_OFFSET, DEPTH, SIDE, SIDE_PITCH)),
        .c = by_rows(sum_dtype, 0, SIDE, SIDE, SIDE_PITCH),
        .alpha = element_from(dtype, (struct scalar){.re = 1}),
        .beta = element_from(dtype, (struct scalar){.re = 0}),
        .count = 1,
    };
    double seconds;
    bool is_enqueued = trial->path.feeder.enqueue(&launch, &trial->path.kernel, &product, error) &&
                       launch_read(&launch, trial->memory, 0, (size_t)A_OFFSET * dtype_size(dtype),
                                   trial->doubles, error);

    return launch_finish(&launch, &seconds, error) && is_enqueued;
}

static bool open_trial(struct trial *trial, const struct micro_kernel *kernel, struct error *error)
{
    cl_int status;

    trial->memory = clCreateBuffer(trial->device.context, CL_MEM_COPY_HOST_PTR,
                                   ELEMENTS * dtype_size(trial->dtype), trial->doubles, &status);
    if (!opencl_check(status, "allocating the self-test's memory", error))
        return false;
    for (int role = 0; role < ROLE_COUNT; role++)
        if (kernel->roles[role] &&
            !(trial->path.kernel.roles[role] = kernel_clone(kernel->roles[role], error)))
            return false;
    return (trial->device.compute = device_new_queue(&trial->device, error));
}

static void close_trial(struct trial *trial)
{
    launch_drop_scratch(&trial->device);
    for (int role = 0; role < ROLE_COUNT; role++)
        if (trial->path.kernel.roles[role])
            clReleaseKernel(trial->path.kernel.roles[role]);
    if (trial->device.compute)
        clReleaseCommandQueue(trial->device.compute);
    if (trial->memory)
        clReleaseMemObject(trial->memory);
    free(trial);
}

bool self_test(const struct device *device, const struct tensor_path *path, bool is_precise,
               struct error *error)
{
    struct trial *trial = calloc(1, sizeof *trial);

    if (!trial)
        return error_no_memory(error);
    trial->device = (struct device){
        .info = device->info,
        .nvidia_capability = device->nvidia_capability,
        .id = device->id,
        .context = device->context,
        .programs = device->programs,
    };
    trial->path = *path;
    memset(trial->path.kernel.roles, 0, sizeof trial->path.kernel.roles);
    trial->dtype = path->kernel.dtype;
    trial->reals = dtype_is_complex(trial->dtype) ? 2 : 1;
    fill(trial, is_precise);

    bool passes =
        open_trial(trial, &path->kernel, error) && multiply(trial, error) && check(trial, error);
    close_trial(trial);
    return passes;
}
