/* The scratch memory holds the report with the marks, the estates of a and b, and the sums'
 * residues. */
#include "kernels/blas/gpu/residues.h"

#include "kernels/blas/gpu/basis.h"
#include "kernels/blas/gpu/panels.h"

#define WIDE_SLIVER (2 * SLIVER) /* the columns of a block */
#define STEP_BYTES 128
#define STRETCH 256 /* of k, that a work-group surveys */
#define BLOCK_STRIPS 16
#define WARP 32

/* A longer sum of products of bytes could pass 2^31. */
#define LONGEST_SUM 32768

/* As in residues.cl. */
struct estate {
    cl_ulong marks, scales, totals, planes;
    cl_uint rows, depth, height;
};

struct plan {
    struct estate a, b;
    cl_ulong sums_byte;
    uint64_t end;
};

void residues_append(struct recipe *recipe)
{
    text_append(recipe->options, sizeof recipe->options,
                " -DMODULI=%d -DLIMBS=%d -DSTRETCH=%d -DWIDE_SLIVER=%d -DSTEP_BYTES=%d", MODULI,
                LIMBS, STRETCH, WIDE_SLIVER, STEP_BYTES);
}

/* Returns where they begin. */
static uint64_t take_bytes(struct plan *plan, uint64_t bytes)
{
    plan->end += bytes;
    return plan->end - bytes;
}

static uint64_t stretches_of(const struct estate *estate)
{
    return CEIL_DIV(estate->depth, STRETCH);
}

static struct estate take_estate(struct plan *plan, struct matrix factor, cl_ulong marks,
                                 cl_uint height)
{
    uint64_t rows = ROUND_UP(factor.rows, height), depth = ROUND_UP(factor.columns, STEP_BYTES);
    struct estate estate = {marks, .rows = rows, .depth = depth, .height = height};

    estate.scales = take_bytes(plan, rows * sizeof(cl_double));
    estate.totals = take_bytes(plan, rows * 2 * stretches_of(&estate) * sizeof(cl_double2));
    estate.planes = take_bytes(plan, rows * depth * MODULI);
    return estate;
}

static struct plan plan_of(const struct product *product)
{
    struct plan plan = {.end = REPORT_BYTES};

    plan.a = take_estate(&plan, product->a, A_MARKS, SLIVER);
    plan.b = take_estate(&plan, product->b, B_MARKS, WIDE_SLIVER);
    plan.sums_byte = take_bytes(&plan, (uint64_t)plan.a.rows * plan.b.rows * MODULI);
    return plan;
}

bool residues_fit(const struct launch *launch, const struct micro_kernel *kernel,
                  const struct product *product)
{
    (void)kernel;
    return MAX(product->a.rows, product->b.rows) <= (int64_t)MOST_MARKS * SLIVER &&
           product->a.columns <= LONGEST_SUM && plan_of(product).end <= scratch_room(launch);
}

static bool enqueue_factor(struct launch *launch, const struct micro_kernel *kernel, cl_mem memory,
                           struct matrix factor, struct estate estate, struct error *error)
{
    struct argument arguments[] = {ARG(memory), ARG(factor), ARG(launch->device->scratch.memory),
                                   ARG(estate), ARG(*basis_get())};
    size_t count = COUNT_OF(arguments);
    int64_t slivers = estate.rows / SLIVER, pieces = estate.depth / kernel->packing.piece_depth;

    return micro_kernel_enqueue(launch, kernel->roles[ROLE_SURVEY],
                                slivers * (int64_t)stretches_of(&estate), arguments, count - 1,
                                error) &&
           micro_kernel_enqueue(launch, kernel->roles[ROLE_JUDGE], slivers, arguments, count - 1,
                                error) &&
           micro_kernel_enqueue(launch, kernel->roles[ROLE_PACK_A], slivers * pieces, arguments,
                                count, error);
}

static bool enqueue_sums(struct launch *launch, const struct micro_kernel *kernel,
                         const struct product *product, const struct plan *plan,
                         struct error *error)
{
    int64_t blocks = (int64_t)(plan->a.rows / SLIVER) * (plan->b.rows / WIDE_SLIVER);
    struct grid grid = {{MIN(MODULI * blocks, launch->device->info.compute_units)}, {CREW + WARP}};
    struct argument arguments[] = {ARG(product->c),
                                   ARG(launch->device->scratch.memory),
                                   ARG(plan->a),
                                   ARG(plan->b),
                                   ARG(plan->sums_byte),
                                   ARG(*basis_get()),
                                   ARG(product->c_memory),
                                   ELEMENT_ARG(product->alpha),
                                   ELEMENT_ARG(product->beta)};
    size_t count = COUNT_OF(arguments);

    return launch_kernel(launch, kernel->roles[ROLE_MULTIPLY], &grid, arguments, count - 3,
                         error) &&
           micro_kernel_enqueue(launch, kernel->roles[ROLE_REBUILD], blocks * BLOCK_STRIPS,
                                arguments, count, error);
}

bool residues_enqueue(struct launch *launch, const struct micro_kernel *kernel,
                      const struct product *product, struct error *error)
{
    struct plan plan = plan_of(product);
    struct scratch *scratch = launch_scratch(launch, plan.end, error);

    if (!scratch)
        return false;
    scratch_forget(scratch);
    return fallbacks_open(launch, kernel, error) &&
           enqueue_factor(launch, kernel, product->a_memory, product->a, plan.a, error) &&
           enqueue_factor(launch, kernel, product->b_memory, product->b, plan.b, error) &&
           enqueue_sums(launch, kernel, product, &plan, error);
}
