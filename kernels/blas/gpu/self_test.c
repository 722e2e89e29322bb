#include "kernels/blas/gpu/self_test.h"

#include <stdlib.h>

/* Ragged, more than a block each way, and deep enough to go round the ring of stages. */
#define SIDE 131
#define DEPTH 261

/* One buffer holds a, the transposed b, and c. */
#define B_OFFSET (SIDE * DEPTH)
#define C_OFFSET (2 * SIDE * DEPTH)
#define ELEMENTS (C_OFFSET + SIDE * SIDE)

struct trial {
    struct device device; /* shares only the context and the programs with the real one */
    struct micro_kernel kernel;
    enum dtype dtype;
    bool is_precise;
    cl_mem memory;
    int inputs[C_OFFSET];
    union {
        float floats[ELEMENTS];
        double doubles[ELEMENTS];
    };
};

/*
 * Integers, so small that every sum is exact in any order. The wide ones have 13 bits, and lie at
 * even k in a and odd k in b: two low parts never meet.
 */
static int input(const struct trial *trial, int index)
{
    unsigned noise = (unsigned)index * (unsigned)index * 2654435761U >> 16;
    bool is_wide = trial->is_precise && index % DEPTH % 2 == index / B_OFFSET;

    return is_wide ? (int)(noise % 16383) - 8191 : (int)(noise % 7) - 3;
}

static void fill(struct trial *trial)
{
    for (int i = 0; i < C_OFFSET; i++) {
        trial->inputs[i] = input(trial, i);
        if (trial->dtype == DTYPE_FLOAT64)
            trial->doubles[i] = trial->inputs[i];
        else
            trial->floats[i] = (float)trial->inputs[i];
    }
}

static bool check_element(const struct trial *trial, int row, int column, struct error *error)
{
    int index = C_OFFSET + row * SIDE + column;
    double found = trial->dtype == DTYPE_FLOAT64 ? trial->doubles[index] : trial->floats[index];
    int exact = 0;

    for (int k = 0; k < DEPTH; k++)
        exact += trial->inputs[row * DEPTH + k] * trial->inputs[B_OFFSET + column * DEPTH + k];
    if (found == exact)
        return true;
    return error_set(error, ERROR_DEVICE_FAILED, "the self-test found %g at (%d, %d), not %d",
                     found, row, column, exact);
}

static bool check(const struct trial *trial, struct error *error)
{
    for (int i = 0; i < SIDE * SIDE; i++)
        if (!check_element(trial, i / SIDE, i % SIDE, error))
            return false;
    return true;
}

static struct matrix dense(int offset, int columns)
{
    return (struct matrix){.offset = offset,
                           .rows = SIDE,
                           .columns = columns,
                           .row_stride = columns,
                           .column_stride = 1};
}

static bool multiply(struct trial *trial, struct error *error)
{
    struct launch launch = {.device = &trial->device, .scratch_bytes = UINT64_MAX};
    struct product product = {
        .a_memory = trial->memory,
        .b_memory = trial->memory,
        .c_memory = trial->memory,
        .a = dense(0, DEPTH),
        .b = dense(B_OFFSET, DEPTH),
        .c = dense(C_OFFSET, SIDE),
        .alpha = element_from(trial->dtype, (struct scalar){.re = 1}),
        .beta = element_from(trial->dtype, (struct scalar){.re = 0}),
    };
    double seconds;
    bool is_enqueued = panels_enqueue(&launch, &trial->kernel, &product, error) &&
                       launch_read(&launch, trial->memory, 0, ELEMENTS * element_size(trial->dtype),
                                   trial->doubles, error);

    return launch_finish(&launch, &seconds, error) && is_enqueued;
}

static bool open_trial(struct trial *trial, const struct micro_kernel *kernel, struct error *error)
{
    cl_int status;

    trial->memory = clCreateBuffer(trial->device.context, CL_MEM_COPY_HOST_PTR,
                                   ELEMENTS * element_size(trial->dtype), trial->doubles, &status);
    return opencl_check(status, "allocating the self-test's memory", error) &&
           (trial->device.compute = device_new_queue(&trial->device, error)) &&
           (trial->kernel.clear = kernel_clone(kernel->clear, error)) &&
           (trial->kernel.pack[HAND_A] = kernel_clone(kernel->pack[HAND_A], error)) &&
           (trial->kernel.pack[HAND_B] = kernel_clone(kernel->pack[HAND_B], error)) &&
           (trial->kernel.multiply = kernel_clone(kernel->multiply, error));
}

static void close_trial(struct trial *trial)
{
    cl_kernel clones[] = {trial->kernel.clear, trial->kernel.pack[HAND_A],
                          trial->kernel.pack[HAND_B], trial->kernel.multiply};

    launch_drop_scratch(&trial->device);
    for (size_t i = 0; i < COUNT_OF(clones); i++)
        if (clones[i])
            clReleaseKernel(clones[i]);
    if (trial->device.compute)
        clReleaseCommandQueue(trial->device.compute);
    if (trial->memory)
        clReleaseMemObject(trial->memory);
    free(trial);
}

bool self_test(const struct device *device, const struct micro_kernel *kernel, enum dtype dtype,
               bool is_precise, struct error *error)
{
    struct trial *trial = calloc(1, sizeof *trial);

    if (!trial)
        return error_no_memory(error);
    trial->device = (struct device){
        .info = device->info,
        .id = device->id,
        .context = device->context,
        .programs = device->programs,
    };
    trial->kernel.packing = kernel->packing;
    trial->dtype = dtype;
    trial->is_precise = is_precise;
    fill(trial);

    bool passes = open_trial(trial, kernel, error) && multiply(trial, error) && check(trial, error);
    close_trial(trial);
    return passes;
}
