/*
 * The scratch memory holds, in this order: the report, the panel of a, that of b, and then the
 * parts' sums or a solve's progress.
 */
#include "kernels/blas/gpu/panels.h"

#include "kernels/blas/gpu/parts.h"

#include <string.h>

/* What beginning and ending a block costs, in steps. */
#define BLOCK_STEPS 3

/* The two factors of a product. */
enum hand { HAND_A, HAND_B, HAND_COUNT };

/* As in sliver.cl. */
struct panel {
    cl_ulong first_byte, pitch, marks;
};

/* One operand of the task, and its place in the scratch memory. */
struct factor {
    cl_mem memory;
    struct matrix matrix;
    cl_int is_unit;
    int64_t height; /* of a sliver */
    int64_t slivers, panel_slivers;
    struct panel panel;
    bool is_packed; /* its panel holds all of it already */
};

struct plan {
    const struct micro_kernel *kernel;
    struct factor factors[HAND_COUNT];
    struct cut cut;
    uint64_t end; /* of the panels */
};

/* The scratch memory's note has one for each hand: the tile that was left packed there. */
struct record {
    int64_t first_row, rows;
    int64_t first_k, depth;
    struct panel panel;
};
_Static_assert(HAND_COUNT * sizeof(struct record) <= SCRATCH_NOTE_BYTES, "the note must fit");

void packing_append(struct packing packing, struct recipe *recipe)
{
    text_append(recipe->options, sizeof recipe->options,
                " -DSLIVER=%d -DPIECE_DEPTH=%d -DPIECE_BYTES=%d", SLIVER, packing.piece_depth,
                packing.piece_bytes);
}

static struct gait gait_of(const struct micro_kernel *kernel)
{
    int reals = dtype_is_complex(kernel->dtype) ? 2 : 1;

    return (struct gait){SLIVER, SLIVER / reals, kernel->packing.piece_depth / reals, 1,
                         BLOCK_STEPS};
}

static bool is_whole(const struct factor *factor)
{
    return factor->panel_slivers == factor->slivers;
}

static void lay_out(struct plan *plan)
{
    plan->end = REPORT_BYTES;
    for (int hand = 0; hand < HAND_COUNT; hand++) {
        struct factor *factor = &plan->factors[hand];

        factor->panel = (struct panel){plan->end, plan->cut.steps, 0};
        plan->end +=
            factor->panel_slivers * factor->panel.pitch * plan->kernel->packing.piece_bytes;
    }
}

/* With whole panels, and k in one part. */
static struct plan plan_of(const struct micro_kernel *kernel, const struct product *product)
{
    struct gait gait = gait_of(kernel);
    struct plan plan = {
        .kernel = kernel,
        .factors = {{product->a_memory, product->a, .height = gait.block_rows},
                    {product->b_memory, product->b, .height = gait.block_columns}},
        .cut = cut_none(product, gait),
    };

    for (int hand = 0; hand < HAND_COUNT; hand++) {
        struct factor *factor = &plan.factors[hand];

        factor->slivers = factor->panel_slivers = CEIL_DIV(factor->matrix.rows, factor->height);
    }
    lay_out(&plan);
    return plan;
}

/* Cuts k if there is room for that. Otherwise, halves the larger panel until both fit. */
static bool plan_fit(struct plan *plan, const struct launch *launch, const struct product *product)
{
    struct factor *a = &plan->factors[HAND_A], *b = &plan->factors[HAND_B];
    struct cut cut = cut_choose(launch, product, gait_of(plan->kernel));

    if (plan->end + cut_bytes(cut, product) <= scratch_room(launch))
        plan->cut = cut;
    for (; plan->end > scratch_room(launch); lay_out(plan)) {
        struct factor *larger = a->panel_slivers > b->panel_slivers ? a : b;

        larger->panel_slivers = CEIL_DIV(larger->panel_slivers, 2);
        if (a->panel_slivers * b->panel_slivers < MAX(launch->device->info.compute_units / 3, 2))
            return false;
    }
    return true;
}

bool panels_fit(const struct launch *launch, const struct micro_kernel *kernel,
                const struct product *product)
{
    struct plan plan = plan_of(kernel, product);

    return plan_fit(&plan, launch, product);
}

/* All zeros, like a blank note, unless the panel holds all of a factor that may come again. */
static struct record record_of(const struct launch *launch, const struct product *product,
                               const struct plan *plan, enum hand hand)
{
    const struct factor *factor = &plan->factors[hand];

    if (!is_whole(factor) || !product->is_tile)
        return (struct record){0};
    return (struct record){launch->origin[hand == HAND_A ? GEMM_M : GEMM_N], factor->matrix.rows,
                           launch->origin[GEMM_K], factor->matrix.columns, factor->panel};
}

/* The part of the factor that fills its panel, from that sliver on. */
static struct factor factor_part(struct factor factor, int64_t sliver)
{
    int64_t first = sliver * factor.height;
    int64_t rows = MIN(factor.panel_slivers * factor.height, factor.matrix.rows - first);

    factor.matrix = matrix_part(factor.matrix, first, 0, rows, factor.matrix.columns);
    factor.slivers = CEIL_DIV(rows, factor.height);
    return factor;
}

static bool enqueue_pack(struct launch *launch, struct plan *plan, enum hand hand, int64_t sliver,
                         struct error *error)
{
    struct factor *factor = &plan->factors[hand];
    struct factor part = factor_part(*factor, sliver);
    struct argument arguments[] = {ARG(part.memory), ARG(part.matrix),
                                   ARG(launch->device->scratch.memory), ARG(part.panel),
                                   ARG(part.is_unit)};

    factor->is_packed = is_whole(factor);
    return part.is_packed || micro_kernel_enqueue(launch, plan->kernel->roles[ROLE_PACK_A + hand],
                                                  part.slivers * plan->cut.steps, arguments,
                                                  COUNT_OF(arguments), error);
}

static bool enqueue_multiply(struct launch *launch, const struct plan *plan,
                             const struct product *product, int64_t a_sliver, int64_t b_sliver,
                             struct error *error)
{
    struct factor a = factor_part(plan->factors[HAND_A], a_sliver);
    struct factor b = factor_part(plan->factors[HAND_B], b_sliver);
    struct matrix c = matrix_part(product->c, a_sliver * a.height, b_sliver * b.height,
                                  a.matrix.rows, b.matrix.rows);
    cl_int is_triangular = product->b.side != 0;
    struct argument arguments[] = {ARG(product->c_memory),
                                   ARG(c),
                                   ELEMENT_ARG(product->alpha),
                                   ELEMENT_ARG(product->beta),
                                   ARG(launch->device->scratch.memory),
                                   ARG(a.panel),
                                   ARG(b.panel),
                                   ARG(plan->cut),
                                   ARG(is_triangular)};

    return micro_kernel_enqueue(launch, plan->kernel->roles[ROLE_MULTIPLY],
                                a.slivers * b.slivers * plan->cut.parts, arguments,
                                COUNT_OF(arguments), error);
}

static bool enqueue_panels(struct launch *launch, struct plan *plan, const struct product *product,
                           struct error *error)
{
    const struct factor *a = &plan->factors[HAND_A], *b = &plan->factors[HAND_B];

    for (int64_t j = 0; j < b->slivers; j += b->panel_slivers) {
        if (!enqueue_pack(launch, plan, HAND_B, j, error))
            return false;
        for (int64_t i = 0; i < a->slivers; i += a->panel_slivers)
            if (!enqueue_pack(launch, plan, HAND_A, i, error) ||
                !enqueue_multiply(launch, plan, product, i, j, error))
                return false;
    }
    return true;
}

bool panels_enqueue(struct launch *launch, const struct micro_kernel *kernel,
                    const struct product *product, struct error *error)
{
    struct record before[HAND_COUNT], after[HAND_COUNT];
    struct plan plan = plan_of(kernel, product);

    plan_fit(&plan, launch, product);
    struct scratch *scratch =
        launch_scratch(launch, plan.end + cut_bytes(plan.cut, product), error);
    if (!scratch)
        return false;

    memcpy(before, scratch->note, sizeof before);
    for (int hand = 0; hand < HAND_COUNT; hand++) {
        after[hand] = record_of(launch, product, &plan, hand);
        plan.factors[hand].is_packed =
            after[hand].rows > 0 && memcmp(&before[hand], &after[hand], sizeof *after) == 0;
    }
    scratch_forget(scratch); /* nothing is known if this fails halfway */

    struct product sums = cut_product(launch, plan.cut, product, plan.end);
    if (!fallbacks_open(launch, kernel, error) || !enqueue_panels(launch, &plan, &sums, error) ||
        !cut_enqueue_sum(launch, kernel, plan.cut, &sums, product, error))
        return false;
    memcpy(scratch->note, after, sizeof after);
    return true;
}

bool panels_enqueue_marked(struct launch *launch, const struct micro_kernel *kernel,
                           const struct product *product, struct error *error)
{
    struct plan plan = plan_of(kernel, product);

    plan.factors[HAND_A].panel.marks = A_MARKS;
    plan.factors[HAND_B].panel.marks = B_MARKS;
    return enqueue_panels(launch, &plan, product, error);
}

/* Triangles */

/* x is packed before any of it is written, so it can be both a and c. */
static struct product product_in_place(const struct micro_kernel *kernel,
                                       const struct triangle *triangle)
{
    struct product product = {
        .a_memory = triangle->x_memory,
        .b_memory = triangle->t_memory,
        .c_memory = triangle->x_memory,
        .a = triangle->x,
        .b = triangle->t,
        .c = triangle->x,
        .alpha = triangle->alpha,
        .beta = element_from(kernel->dtype, (struct scalar){.re = 0}),
    };

    product.b.side = -1;
    product.b.diagonal = 0;
    return product;
}

/* As in solve.cl. */
static uint64_t progress_words(const struct plan *plan)
{
    return 1 + plan->factors[HAND_A].slivers;
}

static uint64_t triangle_bytes(const struct plan *plan)
{
    return plan->end + progress_words(plan) * sizeof(cl_uint);
}

bool panels_fit_triangle(const struct launch *launch, const struct micro_kernel *kernel,
                         const struct triangle *triangle)
{
    struct product product = product_in_place(kernel, triangle);
    struct plan plan = plan_of(kernel, &product);

    return triangle_bytes(&plan) <= scratch_room(launch);
}

static bool enqueue_solve(struct launch *launch, struct plan *plan, const struct triangle *triangle,
                          struct error *error)
{
    const struct factor *x = &plan->factors[HAND_A], *t = &plan->factors[HAND_B];
    struct argument arguments[] = {ARG(triangle->t_memory),
                                   ARG(triangle->t),
                                   ARG(triangle->x_memory),
                                   ARG(triangle->x),
                                   ELEMENT_ARG(triangle->alpha),
                                   ARG(triangle->is_unit),
                                   ARG(launch->device->scratch.memory),
                                   ARG(x->panel),
                                   ARG(t->panel),
                                   ARG(plan->end)};

    return micro_kernel_clear(launch, plan->kernel, plan->end, progress_words(plan), error) &&
           enqueue_pack(launch, plan, HAND_B, 0, error) &&
           micro_kernel_enqueue(launch, plan->kernel->roles[ROLE_SOLVE], x->slivers * t->slivers,
                                arguments, COUNT_OF(arguments), error);
}

bool panels_enqueue_triangle(struct launch *launch, const struct micro_kernel *kernel,
                             const struct triangle *triangle, struct error *error)
{
    struct product product = product_in_place(kernel, triangle);
    struct plan plan = plan_of(kernel, &product);
    struct scratch *scratch = launch_scratch(launch, triangle_bytes(&plan), error);

    if (!scratch || !fallbacks_open(launch, kernel, error))
        return false;
    scratch_forget(scratch);
    plan.factors[HAND_B].is_unit = triangle->is_unit;
    if (triangle->solves)
        return enqueue_solve(launch, &plan, triangle, error);
    return enqueue_panels(launch, &plan, &product, error);
}
