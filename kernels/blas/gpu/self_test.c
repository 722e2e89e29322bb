#include "kernels/blas/gpu/self_test.h"

#include "kernels/blas/gpu/panels.h"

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

/* A solve has x where c is, and its triangle after that. */
#define X_ELEMENTS (SIDE * DEPTH_PITCH)
#define TRIANGLE_END (A_OFFSET + DEPTH * DEPTH_PITCH)
_Static_assert(X_ELEMENTS <= A_OFFSET && TRIANGLE_END <= ELEMENTS, "a solve must fit the buffer");

struct trial {
    struct device device; /* shares only the context and the programs with the real one */
    struct tensor_path path;
    enum dtype dtype;
    int reals; /* in an element */
    bool is_precise;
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

static bool expect(const struct trial *trial, int index, int exact, struct error *error)
{
    double found = dtype_is_double(trial->dtype) ? trial->doubles[index] : trial->floats[index];

    return found == exact || error_set(error, ERROR_DEVICE_FAILED,
                                       "the self-test found %g at %d, not %d", found, index, exact);
}

static struct matrix by_rows(enum dtype dtype, int offset, int rows, int columns, int pitch)
{
    return matrix_from(&(struct view){dtype, 2, offset, {rows, columns}, {pitch, 1}}, false);
}

/* A product */

/* The wide inputs lie at even k in a and odd k in b: two low parts never meet. */
static void fill_product(struct trial *trial)
{
    for (int i = 0; i < SIDE * DEPTH * trial->reals; i++) {
        int part = i % trial->reals, k = i / trial->reals % DEPTH, row = i / trial->reals / DEPTH;
        int a = input(2 * i, trial->is_precise && k % 2 == 0);
        int b = input(2 * i + 1, trial->is_precise && k % 2 == 1);

        trial->a[row][k][part] = a;
        trial->b[row][k][part] = b;
        store(trial, (A_OFFSET + row * DEPTH_PITCH + k) * trial->reals + part, a);
        store(trial, (B_OFFSET + k * SIDE_PITCH + row) * trial->reals + part, b);
    }
}

static bool enqueue_product(struct trial *trial, struct launch *launch, struct error *error)
{
    enum dtype dtype = trial->dtype, sum_dtype = dtype_is_half(dtype) ? DTYPE_FLOAT32 : dtype;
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

    return trial->path.feeder.enqueue(launch, &trial->path.kernel, &product, error);
}

static bool check_product(const struct trial *trial, struct error *error)
{
    for (int i = 0; i < SIDE * SIDE * trial->reals; i++) {
        int row = i / SIDE % SIDE, column = i % SIDE, part = i / (SIDE * SIDE), exact = 0;

        for (int k = 0; k < DEPTH; k++) {
            const int *a = trial->a[row][k], *b = trial->b[column][k];

            exact += a[0] * b[part] + a[1] * (part ? b[0] : -b[1]);
        }
        if (!expect(trial, (row * SIDE_PITCH + column) * trial->reals + part, exact, error))
            return false;
    }
    return true;
}

/* A solve, in which every step of substitution gives integers */

static int triangle_entry(int row, int k)
{
    if (k == row)
        return row % 2 ? 2 : -1;
    return input(2 * (row * DEPTH + k) + 1, false);
}

static int unknown(const struct trial *trial, int row, int k)
{
    return input(2 * (row * DEPTH + k), trial->is_precise);
}

static void fill_solve(struct trial *trial)
{
    for (int i = 0; i < DEPTH * DEPTH; i++)
        store(trial, A_OFFSET + i / DEPTH * DEPTH_PITCH + i % DEPTH,
              triangle_entry(i / DEPTH, i % DEPTH));
    for (int i = 0; i < SIDE * DEPTH; i++) {
        int row = i / DEPTH, column = i % DEPTH, sum = 0;

        for (int k = 0; k <= column; k++)
            sum += triangle_entry(column, k) * unknown(trial, row, k);
        store(trial, row * DEPTH_PITCH + column, sum);
    }
}

static bool enqueue_solve(struct trial *trial, struct launch *launch, struct error *error)
{
    struct triangle triangle = {
        .t_memory = trial->memory,
        .x_memory = trial->memory,
        .t = by_rows(trial->dtype, A_OFFSET, DEPTH, DEPTH, DEPTH_PITCH),
        .x = by_rows(trial->dtype, 0, SIDE, DEPTH, DEPTH_PITCH),
        .alpha = element_from(trial->dtype, (struct scalar){.re = 1}),
        .solves = true,
    };

    return panels_enqueue_triangle(launch, &trial->path.kernel, &triangle, error);
}

static bool check_solve(const struct trial *trial, struct error *error)
{
    for (int i = 0; i < SIDE * DEPTH; i++)
        if (!expect(trial, i / DEPTH * DEPTH_PITCH + i % DEPTH,
                    unknown(trial, i / DEPTH, i % DEPTH), error))
            return false;
    return true;
}

/* Running one */

static const struct {
    void (*fill)(struct trial *trial);
    bool (*enqueue)(struct trial *trial, struct launch *launch, struct error *error);
    bool (*check)(const struct trial *trial, struct error *error);
} exercises[] = {
    [EXERCISE_PRODUCT] = {fill_product, enqueue_product, check_product},
    [EXERCISE_SOLVE] = {fill_solve, enqueue_solve, check_solve},
};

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

static bool run(struct trial *trial, enum exercise exercise, struct error *error)
{
    struct call call = {.op = OP_GEMM, .dtype = trial->dtype};
    struct launch launch = {.device = &trial->device, .call = &call, .scratch_bytes = UINT64_MAX};
    size_t result_bytes = (size_t)A_OFFSET * dtype_size(trial->dtype);
    double seconds;
    bool is_enqueued = exercises[exercise].enqueue(trial, &launch, error) &&
                       launch_read(&launch, trial->memory, 0, result_bytes, trial->doubles, error);

    return launch_finish(&launch, &seconds, error) && is_enqueued;
}

enum verdict self_test(const struct device *device, const struct tensor_path *path,
                       enum exercise exercise, bool is_precise, struct error *error)
{
    struct trial *trial = calloc(1, sizeof *trial);
    enum verdict verdict = VERDICT_OPEN;

    if (!trial) {
        (void)error_no_memory(error);
        return verdict;
    }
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
    trial->is_precise = is_precise;
    exercises[exercise].fill(trial);

    if (open_trial(trial, &path->kernel, error) && run(trial, exercise, error))
        verdict = exercises[exercise].check(trial, error) ? VERDICT_RIGHT : VERDICT_WRONG;
    close_trial(trial);
    return verdict;
}
