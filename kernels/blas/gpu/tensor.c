#include "kernels/blas/gpu/tensor.h"

#include "kernels/blas/gpu/portable.h"
#include "kernels/blas/gpu/ptx.h"
#include "kernels/blas/gpu/self_test.h"

#define AUTO (1U << PRECISION_AUTO)
#define FAST (1U << PRECISION_FAST)

extern const char block_cl[], sliver_cl[], ring_cl[], plain_cl[], gemm_tf32_cl[], gemm_fp64_cl[];

/* Every recipe begins with element.cl, block.cl, sliver.cl and ring.cl. */
#define SHARED_SOURCES 4

static void complete_tf32(const struct tensor_path *path, struct recipe *recipe)
{
    /* The fallback takes over a micro-kernel's block: CREW work-items on SLIVER by SLIVER. */
    static const struct plain_shape fallback = {16, 16, 8, 8, 8};

    recipe->sources[SHARED_SOURCES] = plain_cl;
    recipe->sources[SHARED_SOURCES + 1] = gemm_tf32_cl;
    recipe->rewrite = ptx_retarget;
    plain_shape_append(&fallback, !dtype_is_half(path->dtype), recipe);
    text_append(recipe->options, sizeof recipe->options, " -DSPLIT=%d", path->splits);
}

static void complete_fp64(const struct tensor_path *path, struct recipe *recipe)
{
    (void)path;
    recipe->sources[SHARED_SOURCES] = gemm_fp64_cl;
}

static const struct tensor_path paths[] = {
    {
        .name = "tf32x3",
        .dtype = DTYPE_FLOAT32,
        .splits = true,
        .precisions = AUTO,
        .nvidia_capability = HOPPER,
        .packing = {.piece_depth = 32, .piece_bytes = {16 * KIB, 32 * KIB}, .has_peaks = true},
        .complete_recipe = complete_tf32,
    },
    {
        .name = "tf32",
        .dtype = DTYPE_FLOAT32,
        .precisions = FAST,
        .nvidia_capability = HOPPER,
        .packing = {.piece_depth = 32, .piece_bytes = {16 * KIB, 16 * KIB}, .has_peaks = true},
        .complete_recipe = complete_tf32,
    },
    {
        .name = "tf32", /* which holds these types exactly */
        .dtype = DTYPE_FLOAT16,
        .precisions = AUTO | FAST,
        .nvidia_capability = HOPPER,
        .packing = {.piece_depth = 32, .piece_bytes = {16 * KIB, 16 * KIB}, .has_peaks = true},
        .complete_recipe = complete_tf32,
    },
    {
        .name = "fp64-mma",
        .dtype = DTYPE_FLOAT64,
        .precisions = AUTO | FAST,
        .nvidia_capability = HOPPER,
        .packing = {.piece_depth = 32, .piece_bytes = {32 * KIB, 32 * KIB}},
        .complete_recipe = complete_fp64,
    },
};

const struct tensor_path *tensor_path_find(const struct device *device, const struct call *call)
{
    enum dtype dtype = dtype_is_half(call->dtype) ? DTYPE_FLOAT16 : call->dtype;

    for (const struct tensor_path *path = paths; path < paths + COUNT_OF(paths); path++)
        if (path->nvidia_capability == device->nvidia_capability && path->dtype == dtype &&
            path->precisions & 1U << call->params.precision)
            return path;
    return NULL;
}

static struct program *get_program(const struct tensor_path *path, struct device *device,
                                   struct error *error)
{
    struct recipe recipe = element_recipe(path->dtype, block_cl);

    recipe.sources[2] = sliver_cl;
    recipe.sources[3] = ring_cl;
    packing_append(&path->packing, &recipe);
    path->complete_recipe(path, &recipe);
    return program_get(device, &recipe, error);
}

static bool get_kernels(const struct tensor_path *path, struct program *program,
                        struct micro_kernel *kernel, struct error *error)
{
    *kernel = (struct micro_kernel){
        .packing = &path->packing,
        .clear = program_kernel(program, "clear", error),
        .pack = {program_kernel(program, "pack_a", error),
                 program_kernel(program, "pack_b", error)},
        .multiply = program_kernel(program, "multiply", error),
    };
    return kernel->clear && kernel->pack[HAND_A] && kernel->pack[HAND_B] && kernel->multiply;
}

void tensor_path_prepare(const struct tensor_path *path, struct device *device)
{
    struct micro_kernel kernel;
    struct error error;
    struct program *program = get_program(path, device, &error);
    bool is_precise = path->splits || dtype_is_double(path->dtype);

    if (program && !(get_kernels(path, program, &kernel, &error) &&
                     self_test(device, &kernel, path->dtype, is_precise, &error)))
        program_reject(program, &error);
}

bool tensor_path_get(const struct tensor_path *path, struct device *device,
                     struct micro_kernel *kernel, struct error *error)
{
    struct program *program = get_program(path, device, error);

    return program && get_kernels(path, program, kernel, error);
}
