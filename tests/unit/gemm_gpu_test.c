/*
 * The parts of GPU GEMM that results alone do not show: fitting small devices, panels, the
 * self-test, and which path runs. A portable micro-kernel stands in for the tensor cores.
 */
#include "tests/unit/kernel_rig.h"

#include "kernels/blas/gemm_gpu.h"
#include "kernels/blas/gpu/panels.h"
#include "kernels/blas/gpu/parts.h"
#include "kernels/blas/gpu/ptx.h"
#include "kernels/blas/gpu/self_test.h"
#include "kernels/warm.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MARKER 99

extern const char block_cl[], parts_cl[], sliver_cl[];

/* Keeps the bits in MASK of each input, and reports a fallback where it meets MARKER. */
static const char stand_in_cl[] =
    "#define PACK(name, is_b) CREW_KERNEL void name(global const element *memory, \\\n"
    "    struct matrix matrix, global char *scratch, struct panel panel, int is_unit) \\\n"
    "{ \\\n"
    "    local piece_row piece[SLIVER]; \\\n"
    "    global uint *packed = (global uint *)piece_gather(piece, memory, matrix, scratch, \\\n"
    "                                                      panel, is_b, is_unit); \\\n"
    "    for (uint i = get_local_id(0); packed && i < SLIVER * PIECE_DEPTH; i += CREW) \\\n"
    "        packed[i] = as_uint(piece[i / PIECE_DEPTH][i % PIECE_DEPTH]) & MASK; \\\n"
    "}\n"
    "PACK(pack_a, false)\n"
    "PACK(pack_b, true)\n"
    "float packed(global char *scratch, struct panel panel, uint row, uint k)\n"
    "{\n"
    "    global char *piece = panel_piece(scratch, panel, row / SLIVER, k / PIECE_DEPTH);\n"
    "    float value = ((global float *)piece)[row % SLIVER * PIECE_DEPTH + k % PIECE_DEPTH];\n"
    "    fallbacks_report(scratch, value == MARKER);\n"
    "    return value;\n"
    "}\n"
    "CREW_KERNEL void multiply(global element *memory, struct matrix batch, element alpha,\n"
    "    element beta, global char *scratch, struct panel a, struct panel b, struct cut cut,\n"
    "    int is_triangular)\n"
    "{\n"
    "    uint blocks = block_count(batch, SLIVER, BLOCK_WIDTH), part = get_group_id(0) / blocks;\n"
    "    struct matrix c = matrix_member(batch, part);\n"
    "    struct corner at = block_corner(c, SLIVER, BLOCK_WIDTH, BAND, get_group_id(0) % blocks);\n"
    "    uint first = part * cut.part_steps * PIECE_DEPTH;\n"
    "    for (uint i = get_local_id(0); i < SLIVER * BLOCK_WIDTH; i += CREW) {\n"
    "        long row = at.row + i % SLIVER, column = at.column + i / SLIVER;\n"
    "        uint end = is_triangular ? (column + 1) * REALS\n"
    "                                 : first + cut_steps(cut, part) * PIECE_DEPTH;\n"
    "        union { float reals[REALS]; element whole; } sum = {{0}};\n"
    "        if (row >= c.rows || column >= c.columns)\n"
    "            continue;\n"
    "        for (uint k = first; k < end; k++)\n"
    "            for (int j = 0; j < REALS; j++)\n"
    "                sum.reals[j] +=\n"
    "                    packed(scratch, a, row, k) * packed(scratch, b, column * REALS + j, k);\n"
    "        element_update(memory + matrix_index(c, row, column), alpha, sum.whole, beta);\n"
    "    }\n"
    "}\n"
    "CREW_KERNEL void solve(global const float *t_memory, struct matrix t, global float "
    "*x_memory,\n"
    "    struct matrix x, float alpha, int is_unit, global char *scratch, struct panel x_panel,\n"
    "    struct panel t_panel, ulong progress_byte)\n"
    "{\n"
    "    global float *row = x_memory + matrix_index(x, get_global_id(0), 0);\n"
    "    for (long i = 0; get_global_id(0) < x.rows && i < x.columns; i++) {\n"
    "        float rest = row[i];\n"
    "        for (long k = 0; k < i; k++)\n"
    "            rest -= t_memory[matrix_index(t, i, k)] * as_float(as_uint(row[k]) & MASK);\n"
    "        row[i] = rint(rest / t_memory[matrix_index(t, i, i)]);\n"
    "    }\n"
    "}\n";

/* Small integers, so that every path gives the same bits. */
struct problem {
    struct sample a, b, c;
    struct call call;
};

static struct rig *gpu_rig(void **state)
{
    struct rig *rig = *state;

    if (device_is_cpu(rig->device))
        skip();
    return rig;
}

static struct tensor_path stand_in(struct rig *rig, enum dtype dtype, unsigned mask, bool solves)
{
    static const struct packing packing = {16, 8 * KIB};
    static const char *const names[ROLE_COUNT] = {
        [ROLE_CLEAR] = "clear",   [ROLE_ADD_PARTS] = "add_parts", [ROLE_PACK_A] = "pack_a",
        [ROLE_PACK_B] = "pack_b", [ROLE_MULTIPLY] = "multiply",
    };
    struct tensor_path path = {.feeder = {panels_fit, panels_enqueue},
                               .kernel = {dtype, packing, .falls_back = true}};
    struct recipe recipe = element_recipe(dtype, block_cl);
    struct error error;

    if (rig->scale == SCALE_SIMULATOR)
        skip();
    recipe.sources[2] = parts_cl;
    recipe.sources[3] = sliver_cl;
    recipe.sources[4] = stand_in_cl;
    packing_append(packing, &recipe);
    text_append(recipe.options, sizeof recipe.options, " -DCREW=%d -DMASK=%uu -DMARKER=%d", CREW,
                mask, MARKER);

    struct program *program = program_get(rig->device, &recipe, &error);
    if (!program)
        fail_msg("%s", error.message);
    for (int role = 0; role < ROLE_COUNT; role++)
        path.kernel.roles[role] = names[role] ? program_kernel(program, names[role], &error) : NULL;
    if (solves)
        path.kernel.roles[ROLE_SOLVE] = program_kernel(program, "solve", &error);
    return path;
}

/* Skips the test where the stand-in does not run. */
static struct micro_kernel exact_stand_in(struct rig *rig)
{
    return stand_in(rig, DTYPE_FLOAT32, UINT32_MAX, false).kernel;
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
    struct micro_kernel kernel = exact_stand_in(rig);
    struct launch launch = launch_of(problem);
    struct product product = product_of(&launch);
    struct error error;
    double seconds;

    launch.device = rig->device;
    launch.job = rig->job;
    launch.origin = (int64_t[LIMIT_AXES]){row, column};
    launch.scratch_bytes = scratch_bytes;
    assert_true(panels_fit(&launch, &kernel, &product));
    if (!panels_enqueue(&launch, &kernel, &product, &error) || !fallbacks_read(&launch, &error) ||
        !launch_finish(&launch, &seconds, &error))
        fail_msg("%s", error.message);
    return launch.fell_back ? *launch.fell_back : 0;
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

    struct micro_kernel kernel = exact_stand_in(rig);
    struct problem problem = problem_new(rig, DTYPE_FLOAT32, 4 * SLIVER + 1, 2 * SLIVER + 3, 19);
    struct launch launch = launch_of(&problem);
    struct product product = product_of(&launch);

    launch.device = rig->device;
    launch.scratch_bytes = 72 * KIB;
    rig->device->info.compute_units = 100;
    assert_false(panels_fit(&launch, &kernel, &product));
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

static void reuses_panels(void **state)
{
    struct rig *rig = gpu_rig(state);

    exact_stand_in(rig);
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

static void cuts_a_long_sum_by_the_whole_job(void **state)
{
    static const struct gait gait = {SLIVER, SLIVER, 16, 1, 3};
    struct rig *rig = gpu_rig(state);
    int compute_units = rig->device->info.compute_units;

    exact_stand_in(rig);
    struct problem problem = problem_new(rig, DTYPE_FLOAT32, SLIVER + 1, 7, 1201);
    struct launch launch = launch_of(&problem);
    struct product product = product_of(&launch);

    launch.device = rig->device;
    rig->device->info.compute_units = 16;
    struct cut cut = cut_choose(&launch, &product, gait);
    assert_int_equal(cut.parts, 8);
    product.c.rows = 1;
    assert_int_equal(cut_choose(&launch, &product, gait).part_steps, cut.part_steps);

    rig->job++;
    run_panels(rig, &problem, 0, 0, 4 * MIB);
    verify(rig, &problem);
    rig->device->info.compute_units = compute_units;
    problem_free(&problem);
}

/* x is the problem's a, and t is its b, transposed. Only what is referenced holds numbers. */
static void multiplies_a_packed_triangle_in_place(void **state)
{
    const int order = SLIVER + 21;
    struct rig *rig = gpu_rig(state);
    struct micro_kernel kernel = exact_stand_in(rig);
    struct problem problem = problem_new(rig, DTYPE_FLOAT32, 5, order, order);
    struct launch launch = launch_of(&problem);
    struct product product = product_of(&launch);
    struct triangle triangle = {product.b_memory, product.a_memory, product.b,
                                product.a,        product.alpha,    .is_unit = true};
    struct error error;
    double seconds;

    for (int i = 0; i < order * order; i++)
        if (i / order >= i % order)
            sample_set(&problem.b, i / order, i % order, NAN);
    sample_upload(rig, &problem.b);
    launch.device = rig->device;
    launch.scratch_bytes = 100 * KIB;
    assert_false(panels_fit_triangle(&launch, &kernel, &triangle));
    launch.scratch_bytes = MIB;
    if (!panels_enqueue_triangle(&launch, &kernel, &triangle, &error) ||
        !launch_finish(&launch, &seconds, &error))
        fail_msg("%s", error.message);

    for (int i = (int)product.a.rows * order - 1; i >= 0; i--) {
        float sum = get(&problem.a, i / order, i % order);

        for (int k = 0; k < i % order; k++)
            sum += get(&problem.a, i / order, k) * get(&problem.b, k, i % order);
        sample_set(&problem.a, i / order, i % order, sum);
    }
    sample_assert_held(rig, &problem.a, "x");
    problem_free(&problem);
}

static void self_test_notices_lost_bits(void **state)
{
    struct rig *rig = gpu_rig(state);
    struct error error;

    for (enum exercise exercise = EXERCISE_PRODUCT; exercise <= EXERCISE_SOLVE; exercise++) {
        bool solves = exercise == EXERCISE_SOLVE;
        enum dtype dtype = solves ? DTYPE_FLOAT32 : DTYPE_COMPLEX64;
        struct tensor_path sound = stand_in(rig, dtype, UINT32_MAX, solves);
        struct tensor_path only_tf32 = stand_in(rig, DTYPE_FLOAT32, 0xffffe000, solves);

        assert_int_equal(self_test(rig->device, &sound, exercise, true, &error), VERDICT_RIGHT);
        assert_int_equal(self_test(rig->device, &only_tf32, exercise, false, &error),
                         VERDICT_RIGHT);
        assert_int_equal(self_test(rig->device, &only_tf32, exercise, true, &error), VERDICT_WRONG);
        assert_non_null(strstr(error.message, "the self-test found"));
    }
}

static bool lack_memory(struct launch *launch, const struct micro_kernel *kernel,
                        const struct product *product, struct error *error)
{
    (void)launch;
    (void)kernel;
    (void)product;
    return error_no_memory(error);
}

static void self_test_blames_no_program_for_a_full_device(void **state)
{
    struct rig *rig = gpu_rig(state);
    struct tensor_path path = stand_in(rig, DTYPE_FLOAT32, UINT32_MAX, false);
    struct error error;

    path.feeder.enqueue = lack_memory;
    assert_int_equal(self_test(rig->device, &path, EXERCISE_PRODUCT, true, &error), VERDICT_OPEN);
}

/* A product of 200 rows, one of whose inputs is `corner` while the others lie between 1 and 9. */
static const struct route {
    int capability;
    enum dtype dtype;
    enum precision precision;
    int n, k;
    float corner;
    const char *path;
} routes[] = {
    {90, DTYPE_FLOAT32, PRECISION_AUTO, 200, 128, 0, "fp16x3"},
    {90, DTYPE_FLOAT32, PRECISION_AUTO, 200, 128, 0x1p-24F, "fp16x3"},
    {90, DTYPE_FLOAT32, PRECISION_AUTO, 200, 128, 0x1.fp-25F, "fp16x3+tf32x3"},
    {90, DTYPE_FLOAT32, PRECISION_AUTO, 200, 128, 1e20F, "fp16x3+tf32x3"},
    {90, DTYPE_FLOAT32, PRECISION_AUTO, 200, 128, 1e37F, "fp16x3+ieee"},
    {90, DTYPE_FLOAT32, PRECISION_AUTO, 200, 128, 1e-37F, "fp16x3+ieee"},
    {90, DTYPE_FLOAT32, PRECISION_AUTO, 200, 128, NAN, "fp16x3+ieee"},
    {90, DTYPE_FLOAT32, PRECISION_AUTO, 200, 64, 1, "fp16x3"},
    {90, DTYPE_FLOAT32, PRECISION_AUTO, 200, 60, 1, "ieee"},
    {90, DTYPE_FLOAT32, PRECISION_AUTO, 40, 400, 1, "tf32x3"},
    {90, DTYPE_FLOAT32, PRECISION_FAST, 200, 128, 1, "fp16"},
    {90, DTYPE_COMPLEX64, PRECISION_AUTO, 200, 128, 1, "fp16x3"},
    {90, DTYPE_FLOAT16, PRECISION_AUTO, 200, 128, 1, "fp16"},
    {90, DTYPE_BFLOAT16, PRECISION_AUTO, 200, 128, 1, "bf16"},
    {90, DTYPE_FLOAT64, PRECISION_AUTO, 200, 128, 1, "fp64-mma"},
    {90, DTYPE_COMPLEX128, PRECISION_AUTO, 200, 128, 1, "fp64-mma"},
    {90, DTYPE_FLOAT64, PRECISION_IEEE, 200, 128, 1, "ieee"},
    {80, DTYPE_FLOAT32, PRECISION_AUTO, 200, 128, 1e20F, "tf32x3"},
    {80, DTYPE_FLOAT32, PRECISION_AUTO, 200, 128, 1e-37F, "tf32x3+ieee"},
    {80, DTYPE_FLOAT32, PRECISION_AUTO, 200, 128, INFINITY, "tf32x3+ieee"},
    {80, DTYPE_FLOAT32, PRECISION_FAST, 200, 128, 1, "tf32"},
    {80, DTYPE_FLOAT16, PRECISION_AUTO, 200, 128, 1, "fp16-mma"},
    {80, DTYPE_BFLOAT16, PRECISION_AUTO, 200, 128, 1, "bf16-mma"},
};

static void assert_route(struct rig *rig, const struct route *route)
{
    struct problem problem = problem_new(rig, route->dtype, 200, route->n, route->k);
    struct launch launch = launch_of(&problem);
    char path[PATH_NAME_BYTES] = "";

    sample_set(&problem.a, 0, 0, route->corner);
    sample_upload(rig, &problem.a);
    problem.call.params.precision = (int)route->precision;
    rig_launch(rig, &launch);
    launch_name_path(&launch, path);
    if (strcmp(path, route->path) != 0)
        fail_msg("route %td is %s, not %s", route - routes, path, route->path);
    problem_free(&problem);
}

/* A rejected path still gives right results, so only its name shows that it works. */
static void uses_tensor_cores(void **state)
{
    struct rig *rig = *state;
    int tried = 0;

    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        if (routes[i].capability != rig->device->nvidia_capability)
            continue;
        assert_route(rig, &routes[i]);
        tried++;
    }
    if (tried == 0)
        skip();
}

static void solves_on_tensor_cores(void **state)
{
    static const enum dtype dtypes[] = {DTYPE_FLOAT32, DTYPE_FLOAT64};
    static const enum precision precisions[] = {PRECISION_AUTO, PRECISION_FAST};
    struct rig *rig = *state;

    if (rig->device->nvidia_capability != HOPPER)
        skip();
    for (int i = 0; i < 4; i++) {
        struct call call = {
            .op = OP_TRSM, .dtype = dtypes[i / 2], .params.precision = precisions[i % 2]};
        struct tensor_path path;

        tensor_paths_prepare(rig->device, &call);
        assert_true(tensor_path_get(rig->device, &call, FEED_PANELS, &path));
        assert_non_null(path.kernel.roles[ROLE_SOLVE]);
    }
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
        cmocka_unit_test(reuses_panels),
        cmocka_unit_test(cuts_a_long_sum_by_the_whole_job),
        cmocka_unit_test(multiplies_a_packed_triangle_in_place),
        cmocka_unit_test(self_test_notices_lost_bits),
        cmocka_unit_test(self_test_blames_no_program_for_a_full_device),
        cmocka_unit_test(uses_tensor_cores),
        cmocka_unit_test(solves_on_tensor_cores),
        cmocka_unit_test(retargets_only_marked_ptx),
    };

    return rig_run(tests, COUNT_OF(tests));
}
