#include "kernels/blas/gpu/tensor.h"

#include "kernels/blas/gpu/boxes.h"
#include "kernels/blas/gpu/panels.h"
#include "kernels/blas/gpu/patches.h"
#include "kernels/blas/gpu/ptx.h"
#include "kernels/blas/gpu/residues.h"
#include "kernels/blas/gpu/self_test.h"

#include <stdio.h>
#include <stdlib.h>

#define AMPERE 80

/* An older assembler may get a map's stride wrong, and the self-test would then read astray. */
#define FIRST_DRIVER_FOR_MAPS 570

#define BIT(number) (1U << (number))
#define AUTO BIT(PRECISION_AUTO)
#define FAST BIT(PRECISION_FAST)
#define SINGLES (BIT(DTYPE_FLOAT32) | BIT(DTYPE_COMPLEX64))
#define DOUBLES (BIT(DTYPE_FLOAT64) | BIT(DTYPE_COMPLEX128))

/* Two planes of 16 KiB, and a label that keeps the next piece aligned. */
#define SPLIT_PACKING      \
    {                      \
        64, 32 * KIB + 128 \
    }

extern const char block_cl[], parts_cl[], warp_cl[], hopper_cl[], sliver_cl[], ring_cl[],
    panels_cl[], solve_cl[], gemm_split_cl[], gemm_fp64_cl[], gemm_half_cl[], patch_cl[],
    patches_cl[], gemm_patch_warp_cl[], gemm_patch_group_cl[], residues_cl[], gemm_int8_cl[];

static bool is_hopper(const struct device *device)
{
    return device->nvidia_capability == HOPPER;
}

static bool writes_maps(const struct device *device)
{
    return is_hopper(device) && strtol(device->info.driver, NULL, 10) >= FIRST_DRIVER_FOR_MAPS;
}

static bool has_mma(const struct device *device)
{
    return device->nvidia_capability >= AMPERE;
}

/* Only on cards for data centres is TF32 over three times as fast as plain multiply-adds. */
static const struct design {
    const char *name;
    enum feed feed;
    unsigned dtypes, precisions; /* a bit for each that it serves */
    bool (*runs_on)(const struct device *device);
    const char *source;
    bool splits; /* each input into two parts */
    struct packing packing;
} designs[] = {
    {"fp16x3", FEED_PANELS, SINGLES, AUTO, is_hopper, gemm_split_cl, true, SPLIT_PACKING},
    {"fp16", FEED_PANELS, SINGLES, FAST, is_hopper, gemm_split_cl, false, SPLIT_PACKING},
    {"fp64-mma", FEED_PANELS, DOUBLES, AUTO | FAST, is_hopper, gemm_fp64_cl, false, {32, 32 * KIB}},
    {"int8x16",
     FEED_RESIDUES,
     BIT(DTYPE_FLOAT64),
     AUTO | FAST,
     is_hopper,
     gemm_int8_cl,
     false,
     {32, 0}},
    {"fp16", FEED_BOXES, BIT(DTYPE_FLOAT16), AUTO | FAST, writes_maps, .source = gemm_half_cl},
    {"bf16", FEED_BOXES, BIT(DTYPE_BFLOAT16), AUTO | FAST, writes_maps, .source = gemm_half_cl},
    {"tf32x3", FEED_PATCHES, BIT(DTYPE_FLOAT32), AUTO, is_hopper, gemm_patch_group_cl,
     .splits = true},
    {"tf32", FEED_PATCHES, BIT(DTYPE_FLOAT32), FAST, is_hopper, .source = gemm_patch_group_cl},
    {"tf32x3", FEED_PATCHES, BIT(DTYPE_FLOAT32), AUTO, device_is_for_data_centres,
     gemm_patch_warp_cl, .splits = true},
    {"tf32", FEED_PATCHES, BIT(DTYPE_FLOAT32), FAST, device_is_for_data_centres,
     .source = gemm_patch_warp_cl},
    {"fp16-mma", FEED_PATCHES, BIT(DTYPE_FLOAT16), AUTO | FAST, has_mma,
     .source = gemm_patch_warp_cl},
    {"bf16-mma", FEED_PATCHES, BIT(DTYPE_BFLOAT16), AUTO | FAST, has_mma,
     .source = gemm_patch_warp_cl},
};

static const struct {
    struct feeder feeder;
    unsigned roles;
} feeds[FEED_COUNT] = {
    [FEED_PANELS] = {{panels_fit, panels_enqueue}, BIT(ROLE_PACK_A) | BIT(ROLE_PACK_B)},
    [FEED_BOXES] = {{boxes_fit, boxes_enqueue}, BIT(ROLE_PACK_A) | BIT(ROLE_DESCRIBE)},
    [FEED_PATCHES] = {{patches_fit, patches_enqueue}, 0},
    [FEED_RESIDUES] = {{residues_fit, residues_enqueue},
                       BIT(ROLE_SURVEY) | BIT(ROLE_JUDGE) | BIT(ROLE_PACK_A) | BIT(ROLE_REBUILD)},
};

static bool has_plain_products(const struct call *call)
{
    enum family family = call_family(call);

    return family == FAMILY_GEMM || family == FAMILY_TRMM || family == FAMILY_TRSM;
}

static const struct design *design_for(const struct device *device, const struct call *call,
                                       enum feed feed)
{
    if (feed == FEED_RESIDUES && !has_plain_products(call))
        return NULL;
    for (const struct design *design = designs; design < designs + COUNT_OF(designs); design++)
        if (design->feed == feed && design->dtypes & BIT(call->dtype) &&
            design->precisions & BIT(call->params.precision) && design->runs_on(device))
            return design;
    return NULL;
}

static void add_source(struct recipe *recipe, const char *source)
{
    size_t count = 0;

    while (recipe->sources[count])
        count++;
    recipe->sources[count] = source;
}

/* With `solves`, the program has only that kernel. */
static struct recipe recipe_of(const struct design *design, enum dtype dtype, bool solves)
{
    struct recipe recipe = element_recipe(dtype, block_cl);

    text_append(recipe.options, sizeof recipe.options,
                " -DCREW=%d -DSPLIT=%d -DBFLOAT=%d -DSOLVES=%d", CREW, design->splits,
                dtype == DTYPE_BFLOAT16, solves);
    add_source(&recipe, parts_cl);
    add_source(&recipe, warp_cl);
    if (design->source != gemm_patch_warp_cl) {
        add_source(&recipe, hopper_cl);
        recipe.rewrite = design->source == gemm_fp64_cl ? NULL : ptx_retarget;
    }
    if (design->feed == FEED_PANELS) {
        add_source(&recipe, sliver_cl);
        add_source(&recipe, ring_cl);
        add_source(&recipe, design->source);
        add_source(&recipe, solves ? solve_cl : panels_cl);
        packing_append(design->packing, &recipe);
    } else if (design->feed == FEED_RESIDUES) {
        add_source(&recipe, sliver_cl);
        add_source(&recipe, residues_cl);
        add_source(&recipe, design->source);
        packing_append(design->packing, &recipe);
        residues_append(&recipe);
    } else if (design->feed == FEED_BOXES) {
        add_source(&recipe, design->source);
        boxes_append(&recipe);
    } else {
        add_source(&recipe, patch_cl);
        add_source(&recipe, design->source);
        add_source(&recipe, patches_cl);
        patches_append(&recipe);
    }
    return recipe;
}

static bool get_kernels(struct program *program, unsigned roles, struct micro_kernel *kernel,
                        struct error *error)
{
    static const char *const names[ROLE_COUNT] = {
        [ROLE_CLEAR] = "clear",     [ROLE_ADD_PARTS] = "add_parts", [ROLE_PACK_A] = "pack_a",
        [ROLE_PACK_B] = "pack_b",   [ROLE_DESCRIBE] = "describe",   [ROLE_MULTIPLY] = "multiply",
        [ROLE_SOLVE] = "solve",     [ROLE_SURVEY] = "survey",       [ROLE_JUDGE] = "judge",
        [ROLE_REBUILD] = "rebuild",
    };

    for (int role = 0; program && role < ROLE_COUNT; role++)
        if (roles & BIT(role) &&
            !(kernel->roles[role] = program_kernel(program, names[role], error)))
            return false;
    return program;
}

static bool get_path(const struct design *design, struct program *program, enum dtype dtype,
                     struct tensor_path *path, struct error *error)
{
    unsigned roles = BIT(ROLE_CLEAR) | BIT(ROLE_ADD_PARTS) | BIT(ROLE_MULTIPLY);

    *path = (struct tensor_path){
        .name = design->name,
        .feeder = feeds[design->feed].feeder,
        .kernel = {dtype, design->packing,
                   .falls_back = BIT(dtype) & SINGLES || design->feed == FEED_RESIDUES},
    };
    return get_kernels(program, roles | feeds[design->feed].roles, &path->kernel, error);
}

static struct program *find_proven(const struct design *design, struct device *device,
                                   enum dtype dtype, bool solves)
{
    struct recipe recipe = recipe_of(design, dtype, solves);

    return program_find_proven(device, &recipe);
}

static bool has_solver(const struct design *design, const struct call *call)
{
    return design->feed == FEED_PANELS && call_family(call) == FAMILY_TRSM &&
           !dtype_is_complex(call->dtype);
}

/*
 * Builds and tests the design's product, or the solver that goes with it. A wrong result bars the
 * program; if the test could not run, the next kind of call tries again.
 */
static bool prove(const struct design *design, struct device *device, enum dtype dtype,
                  enum exercise exercise, struct error *error)
{
    bool solves = exercise == EXERCISE_SOLVE;
    bool is_precise = design->splits || design->source == gemm_fp64_cl;
    struct recipe recipe = recipe_of(design, dtype, solves);
    struct tensor_path path;

    if (program_find_proven(device, &recipe))
        return true;

    struct program *program = program_get(device, &recipe, error);
    struct program *product = solves ? find_proven(design, device, dtype, false) : program;
    if (!program || !get_path(design, product, dtype, &path, error) ||
        (solves && !get_kernels(program, BIT(ROLE_SOLVE), &path.kernel, error)))
        return false;

    enum verdict verdict = self_test(device, &path, exercise, is_precise, error);
    if (verdict == VERDICT_RIGHT)
        program_prove(program);
    else if (verdict == VERDICT_WRONG)
        program_reject(program, error);
    return verdict == VERDICT_RIGHT;
}

/* Jobs only get slower without a path, so the daemon's log has to tell of it. */
static void prepare_design(const struct design *design, struct device *device,
                           const struct call *call)
{
    struct error error;

    if (!prove(design, device, call->dtype, EXERCISE_PRODUCT, &error))
        fprintf(stderr, "%s: %s is not used: %s\n", device->info.id, design->name, error.message);
    else if (has_solver(design, call) &&
             !prove(design, device, call->dtype, EXERCISE_SOLVE, &error))
        fprintf(stderr, "%s: the solver of %s is not used: %s\n", device->info.id, design->name,
                error.message);
}

void tensor_paths_prepare(struct device *device, const struct call *call)
{
    for (enum feed feed = 0; feed < FEED_COUNT; feed++) {
        const struct design *design = design_for(device, call, feed);

        if (design)
            prepare_design(design, device, call);
    }
}

bool tensor_path_get(struct device *device, const struct call *call, enum feed feed,
                     struct tensor_path *path)
{
    const struct design *design = design_for(device, call, feed);
    struct error ignored;

    if (!design || !get_path(design, find_proven(design, device, call->dtype, false), call->dtype,
                             path, &ignored))
        return false;
    if (has_solver(design, call))
        get_kernels(find_proven(design, device, call->dtype, true), BIT(ROLE_SOLVE), &path->kernel,
                    &ignored);
    return true;
}
