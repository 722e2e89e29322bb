/*
 * The parts of GPU GEMM that results alone do not show: fitting small devices, panels, the
 * self-test, and which path runs. A portable micro-kernel stands in for the tensor cores.
 */
#include "tests/unit/kernel_rig.h"

#include "kernels/blas/gemm_gpu.h"
#include "kernels/blas/gpu/panels.h"
#include "kernels/blas/gpu/ptx.h"
#include "kernels/blas/gpu/self_test.h"
#include "kernels/warm.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MARKER 99

extern const char block_cl[], sliver_cl[];

/* Keeps the bits in MASK of each input, and reports a fallback for a sliver that holds MARKER. */
static const char stand_in_cl[] =
    "CREW_KERNEL void pack(global const float *memory, struct matrix matrix,\n"
    "                      global char *scratch, struct panel panel)\n"
    "{\n"
    "    local piece_row piece[SLIVER];\n"
    "    global uint *packed = piece_target(scratch, panel, matrix, A_PIECE_BYTES);\n"
    "    piece_gather(piece, memory, matrix);\n"
    "    for (uint i = get_local_id(0); i < SLIVER * PIECE_DEPTH; i += CREW) {\n"
    "        float value = piece[i % SLIVER][i / SLIVER];\n"
    "        packed[i] = as_uint(value) & MASK;\n"
    "        if (value == MARKER)\n"
    "            atomic_or((global uint *)(scratch + panel.peaks) + piece_sliver(matrix), 1);\n"
    "    }\n"
    "}\n"
    "float packed(global char *scratch, struct panel panel, long row, long k)\n"
    "{\n"
    "    long line = row / SLIVER * panel.pitch * PIECE_DEPTH + k;\n"
    "    return ((global float *)(scratch + panel.pieces))[line * SLIVER + row % SLIVER];\n"
    "}\n"
    "CREW_KERNEL void multiply(global float *a_memory, struct matrix a, global float *b_memory,\n"
    "    struct matrix b, global float *c_memory, struct matrix c, float alpha, float beta,\n"
    "    global char *scratch, struct panel a_panel, struct panel b_panel)\n"
    "{\n"
    "    struct corner corner = block_corner(c, SLIVER, SLIVER, get_group_id(0));\n"
    "    atomic_or(fallback_report(scratch),\n"
    "              ((global uint *)(scratch + a_panel.peaks))[corner.row / SLIVER] |\n"
    "              ((global uint *)(scratch + b_panel.peaks))[corner.column / SLIVER]);\n"
    "    for (uint i = get_local_id(0); i < SLIVER * SLIVER; i += CREW) {\n"
    "        long row = corner.row + i / SLIVER, column = corner.column + i % SLIVER;\n"
    "        float sum = 0;\n"
    "        if (row >= c.rows || column >= c.columns)\n"
    "            continue;\n"
    "        for (long k = 0; k < a.columns; k++)\n"
    "            sum += packed(scratch, a_panel, row, k) * packed(scratch, b_panel, column, k);\n"
    "        element_update(c_memory + matrix_index(c, row, column), alpha, sum, beta);\n"
    "    }\n"
    "}\n";

static const struct packing stand_in_packing = {16, {8 * KIB, 8 * KIB}, true};

/* Small integers, so that every path gives the same bits. */
struct problem {
    struct sample a, b, c;
    struct call call;
    int64_t a_reach;
};

static struct rig *gpu_rig(void **state)
{
    struct rig *rig = *state;

    if (device_is_cpu(rig->device))
        skip();
    return rig;
}

static struct micro_kernel stand_in(struct rig *rig, unsigned mask)
{
    struct recipe recipe = element_recipe(DTYPE_FLOAT32, block_cl);
    struct error error;

    if (rig->scale == SCALE_SIMULATOR)
        skip();
    recipe.sources[2] = sliver_cl;
    recipe.sources[3] = stand_in_cl;
    packing_append(&stand_in_packing, &recipe);
    text_append(recipe.options, sizeof recipe.options, " -DMASK=%uu -DMARKER=%d", mask, MARKER);

    struct program *program = program_get(rig->device, &recipe, &error);
    if (!program)
        fail_msg("%s", error.message);
    return (struct micro_kernel){
        .packing = &stand_in_packing,
        .clear = program_kernel(program, "clear", &error),
        .pack = {program_kernel(program, "pack", &error), program_kernel(program, "pack", &error)},
        .multiply = program_kernel(program, "multiply", &error),
    };
}

static float get(const struct sample *sample, int64_t row, int64_t column)
{
    return (float)creal(sample_get(sample, sample->bytes, row, column));
}

static void fill(struct rig *rig, struct sample *sample)
{
    for (int64_t row = 0; row < sample->view.shape[0]; row++)
        for (int64_t column = 0; column < sample->view.shape[1]; column++)
            sample_set(sample, row, column, (float)(1 + rig_random(rig, 9)));
    sample_upload(rig, sample);
}

static struct problem problem_new(struct rig *rig, enum dtype dtype, int64_t m, int64_t n,
                                  int64_t k)
{
    struct problem problem = {
        .a = sample_new(rig, dtype, m, k, PADDED_ROWS),
        .b = sample_new(rig, dtype, k, n, PADDED_ROWS),
        .c = sample_new(rig, dtype, m, n, STRIDED),
        .call = {.op = OP_GEMM, .dtype = dtype, .extents = {m, n, k}, .params.alpha.re = 1},
    };

    problem.call.operands[GEMM_A].view = problem.a.view;
    problem.call.operands[GEMM_B].view = problem.b.view;
    problem.call.operands[GEMM_C].view = problem.c.view;
    fill(rig, &problem.a);
    fill(rig, &problem.b);
    fill(rig, &problem.c);
    return problem;
}

static void problem_free(struct problem *problem)
{
    sample_free(&problem->a);
    sample_free(&problem->b);
    sample_free(&problem->c);
}

/* Checks the device's c against the host's a and b, then spoils it for the next run. */
static void verify(struct rig *rig, struct problem *problem)
{
    const int64_t *extents = problem->call.extents;

    for (int64_t row = 0; row < extents[GEMM_M]; row++) {
        for (int64_t column = 0; column < extents[GEMM_N]; column++) {
            float sum = 0;

            for (int64_t k = 0; k < extents[GEMM_K]; k++)
                sum += get(&problem->a, row, k) * get(&problem->b, k, column);
            sample_set(&problem->c, row, column, sum);
        }
    }
    sample_assert_held(rig, &problem->c, "c");
    fill(rig, &problem->c);
}

static struct launch launch_of(const struct problem *problem)
{
    return (struct launch){
        .call = &problem->call,
        .memory = {problem->a.memory, problem->b.memory, problem->c.memory},
    };
}

/* As a task of the rig's latest job, at that origin. Returns whether it fell back. */
static bool run_panels(struct rig *rig, const struct problem *problem, int64_t row, int64_t column,
                       uint64_t scratch_bytes)
{
    struct micro_kernel kernel = stand_in(rig, UINT32_MAX);
    struct launch launch = launch_of(problem);
    struct product product = product_of(&launch);
    struct error error;
    double seconds;

    launch.device = rig->device;
    product.a_reach = problem->a_reach;
    product.is_tile = problem->a_reach == 0;
    launch.job = rig->job;
    launch.origin = (int64_t[LIMIT_AXES]){row, column};
    launch.scratch_bytes = scratch_bytes;
    assert_true(panels_fit(&launch, kernel.packing, &product));
    if (!panels_enqueue(&launch, &kernel, &product, &error) || !panels_report(&launch, &error) ||
        !launch_finish(&launch, &seconds, &error))
        fail_msg("%s", error.message);
    return launch.fell_back;
}

static void fits_small_devices(void **state)
{
    static const uint64_t limits[][2] = {
        {64, 32 * KIB}, {256, 2 * KIB}, {8, 1 * KIB}, {1, 1 * KIB}};
    struct rig *rig = gpu_rig(state);
    struct device_info *info = &rig->device->info, real = *info;
    struct problem problem = problem_new(rig, DTYPE_FLOAT32, 35, 18, 11);
    struct error error;
    double seconds;

    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct launch launch = launch_of(&problem);
        struct product product = product_of(&launch);

        launch.device = rig->device;
        info->max_work_group = MIN(limits[i][0], real.max_work_group);
        info->local_memory_bytes = MIN(limits[i][1], real.local_memory_bytes);
        if (!gemm_gpu_prepare(rig->device, &problem.call, &error) ||
            !gemm_gpu_enqueue(&launch, &product, &error) ||
            !launch_finish(&launch, &seconds, &error))
            fail_msg("%s", error.message);
        verify(rig, &problem);
    }
    info->local_memory_bytes = 64;
    assert_false(gemm_gpu_prepare(rig->device, &problem.call, &error));
    assert_string_equal(error.message, "64 B of local memory is too little for float32 gemm");
    *info = real;
    problem_free(&problem);
}

static void works_in_small_panels(void **state)
{
    struct rig *rig = gpu_rig(state);
    int compute_units = rig->device->info.compute_units;

    stand_in(rig, UINT32_MAX);
    struct problem problem = problem_new(rig, DTYPE_FLOAT32, 4 * SLIVER + 1, 2 * SLIVER + 3, 19);
    struct launch launch = launch_of(&problem);
    struct product product = product_of(&launch);

    launch.device = rig->device;
    launch.scratch_bytes = 72 * KIB;
    rig->device->info.compute_units = 100;
    assert_false(panels_fit(&launch, &stand_in_packing, &product));
    rig->device->info.compute_units = 1;
    launch_drop_scratch(rig->device);

    rig->job++;
    assert_false(run_panels(rig, &problem, 0, 0, launch.scratch_bytes));
    verify(rig, &problem);

    /* Later panels must not erase the report from the first. */
    sample_set(&problem.b, 0, 0, MARKER);
    sample_upload(rig, &problem.b);
    rig->job++;
    assert_true(run_panels(rig, &problem, 0, 0, launch.scratch_bytes));
    verify(rig, &problem);
    rig->device->info.compute_units = compute_units;
    problem_free(&problem);
}

/* Changes the device's copy alone, so that a result shows whether the operand was packed again. */
static void spoil(struct rig *rig, const struct sample *sample)
{
    struct sample copy = *sample;

    copy.bytes = calloc(copy.size, 1);
    assert_non_null(copy.bytes);
    sample_upload(rig, &copy);
    free(copy.bytes);
}

static void reuses_panels_with_their_peaks(void **state)
{
    struct rig *rig = gpu_rig(state);

    stand_in(rig, UINT32_MAX);
    struct problem problem = problem_new(rig, DTYPE_FLOAT32, SLIVER + 1, SLIVER + 2, 19);

    sample_set(&problem.a, SLIVER, 3, MARKER);
    sample_upload(rig, &problem.a);
    rig->job++;
    assert_true(run_panels(rig, &problem, 0, 0, MIB));
    verify(rig, &problem);

    spoil(rig, &problem.a);
    fill(rig, &problem.b);
    assert_true(run_panels(rig, &problem, 0, 2 * SLIVER, MIB));
    verify(rig, &problem);

    fill(rig, &problem.a);
    spoil(rig, &problem.b);
    assert_false(run_panels(rig, &problem, 2 * SLIVER, 2 * SLIVER, MIB));
    verify(rig, &problem);

    fill(rig, &problem.b);
    rig->job++;
    assert_false(run_panels(rig, &problem, 2 * SLIVER, 2 * SLIVER, MIB));
    verify(rig, &problem);
    problem_free(&problem);
}

static void set_depth(struct problem *problem, int64_t depth)
{
    problem->call.extents[GEMM_K] = depth;
    problem->call.operands[GEMM_A].view.shape[1] = depth;
    problem->call.operands[GEMM_B].view.shape[0] = depth;
}

static void packs_a_growing_factor_once(void **state)
{
    struct rig *rig = gpu_rig(state);

    stand_in(rig, UINT32_MAX);
    struct problem problem = problem_new(rig, DTYPE_FLOAT32, SLIVER + 1, 5, 80);

    problem.a_reach = 80;
    sample_set(&problem.a, SLIVER, 40, MARKER);
    sample_upload(rig, &problem.a);
    rig->job++;
    for (int64_t depth = 16; depth <= 80; depth += depth < 40 ? 7 : 18) {
        set_depth(&problem, depth);
        assert_int_equal(run_panels(rig, &problem, 0, 0, MIB), depth > 40);
        verify(rig, &problem);
    }
    spoil(rig, &problem.a);
    for (int64_t depth = 48; depth > 0; depth -= 16) {
        set_depth(&problem, depth);
        run_panels(rig, &problem, 0, 0, MIB);
        verify(rig, &problem);
    }
    problem_free(&problem);
}

static void self_test_notices_lost_bits(void **state)
{
    struct rig *rig = gpu_rig(state);
    struct micro_kernel sound = stand_in(rig, UINT32_MAX);
    struct micro_kernel only_tf32 = stand_in(rig, 0xffffe000);
    struct error error;

    assert_true(self_test(rig->device, &sound, DTYPE_FLOAT32, true, &error));
    assert_true(self_test(rig->device, &only_tf32, DTYPE_FLOAT32, false, &error));
    assert_false(self_test(rig->device, &only_tf32, DTYPE_FLOAT32, true, &error));
    assert_non_null(strstr(error.message, "the self-test found"));
}

static void assert_path(struct rig *rig, enum dtype dtype, enum precision precision, int64_t k,
                        float corner, const char *path, bool falls_back)
{
    struct problem problem = problem_new(rig, dtype, 200, 200, k);
    struct launch launch = launch_of(&problem);

    sample_set(&problem.a, 0, 0, corner);
    sample_upload(rig, &problem.a);
    problem.call.params.precision = (int)precision;
    rig_launch(rig, &launch);
    assert_string_equal(launch.path, path);
    assert_int_equal(launch.fell_back, falls_back);
    problem_free(&problem);
}

/* A rejected path still gives right results, so only its name shows that it works. */
static void uses_tensor_cores_on_hopper(void **state)
{
    struct rig *rig = *state;

    if (rig->device->nvidia_capability != 90)
        skip();
    assert_path(rig, DTYPE_FLOAT32, PRECISION_AUTO, 128, 0, "tf32x3", false);
    assert_path(rig, DTYPE_FLOAT32, PRECISION_AUTO, 128, 1e20F, "tf32x3", false);
    assert_path(rig, DTYPE_FLOAT32, PRECISION_AUTO, 128, 1e37F, "tf32x3", true);
    assert_path(rig, DTYPE_FLOAT32, PRECISION_AUTO, 128, 1e-37F, "tf32x3", true);
    assert_path(rig, DTYPE_FLOAT32, PRECISION_AUTO, 128, NAN, "tf32x3", true);
    assert_path(rig, DTYPE_FLOAT32, PRECISION_AUTO, 127, 1, "ieee", false);
    assert_path(rig, DTYPE_FLOAT32, PRECISION_FAST, 128, 1, "tf32", false);
    assert_path(rig, DTYPE_BFLOAT16, PRECISION_AUTO, 128, 1, "tf32", false);
    assert_path(rig, DTYPE_FLOAT64, PRECISION_AUTO, 128, 1, "fp64-mma", false);
    assert_path(rig, DTYPE_FLOAT64, PRECISION_IEEE, 128, 1, "ieee", false);
}

static void retargets_only_marked_ptx(void **state)
{
    static const char marked[] = ".target sm_90, texmode_independent\n//sm_90a a;\n//sm_90a b;\n";
    static const char *const others[] = {".target sm_90\na;\n", ".target sm_80\n//sm_90a a;\n", ""};
    size_t size = 0;
    char *text = ptx_retarget(marked, strlen(marked), &size);

    (void)state;
    assert_string_equal(text, ".target sm_90a, texmode_independent\n         a;\n         b;\n");
    assert_int_equal(size, sizeof marked + 1);
    free(text);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_null(ptx_retarget(others[i], strlen(others[i]), &size));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fits_small_devices),
        cmocka_unit_test(works_in_small_panels),
        cmocka_unit_test(reuses_panels_with_their_peaks),
        cmocka_unit_test(packs_a_growing_factor_once),
        cmocka_unit_test(self_test_notices_lost_bits),
        cmocka_unit_test(uses_tensor_cores_on_hopper),
        cmocka_unit_test(retargets_only_marked_ptx),
    };

    return rig_run(tests, COUNT_OF(tests));
}
