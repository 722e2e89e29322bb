#include "kernels/blas/gpu/parts.h"

/* With more waves of blocks than this, the last one's gaps matter little. */
#define MOST_WAVES 4

/* What the launch that adds the parts costs, in blocks' beginnings and ends. */
#define SUM_COST 2

/* Elements of c that keep a device busy adding parts. With fewer, work-items share each one. */
#define AMPLE_ELEMENTS (INT64_C(1) << 17)
#define MOST_TEAMS 32U

int64_t gait_blocks(struct gait gait, int64_t rows, int64_t columns)
{
    return CEIL_DIV(rows, gait.block_rows) * CEIL_DIV(columns, gait.block_columns);
}

struct cut cut_none(const struct product *product, struct gait gait)
{
    cl_uint steps = (cl_uint)CEIL_DIV(product->a.columns, gait.step_depth);

    return (struct cut){1, steps, steps};
}

struct cut cut_choose(const struct launch *launch, const struct product *product, struct gait gait)
{
    struct outline job = product_outline(launch, product);
    int64_t places = (int64_t)MAX(launch->device->info.compute_units, 1) * gait.blocks_at_once;
    int64_t blocks = CEIL_DIV(gait_blocks(gait, job.rows, job.columns), product->c.side ? 2 : 1);
    struct cut best = cut_none(product, gait);
    int64_t least = CEIL_DIV(blocks, places) * (best.steps + gait.block_steps);

    /* So the sums take no more room than the smaller factor, or a quarter of the larger. */
    int64_t side = MIN(MAX(job.rows, job.columns), 4 * MIN(job.rows, job.columns));
    int64_t most_parts = job.count > 1 ? 1 : product->a.columns / side;

    for (int64_t waves = 1; waves <= MOST_WAVES; waves++) {
        int64_t parts = MAX(MIN(waves * places / blocks, most_parts), 1);
        int64_t part_steps = CEIL_DIV(best.steps, parts);
        int64_t cost = waves * part_steps + (waves + SUM_COST) * gait.block_steps;

        if (parts > 1 && cost < least) {
            least = cost;
            best.part_steps = (cl_uint)part_steps;
            best.parts = CEIL_DIV(best.steps, best.part_steps);
        }
    }
    return best;
}

uint64_t cut_bytes(struct cut cut, const struct product *product)
{
    if (cut.parts == 1)
        return 0;
    return product->alpha.size * cut.parts * (uint64_t)(product->c.rows * product->c.columns);
}

struct product cut_product(const struct launch *launch, struct cut cut,
                           const struct product *product, uint64_t first_byte)
{
    struct product sums = *product;

    if (cut.parts == 1)
        return sums;
    sums.c_memory = launch->device->scratch.memory;
    sums.c.offset = (cl_long)(first_byte / product->alpha.size);
    sums.c.row_stride = sums.c.columns;
    sums.c.column_stride = 1;
    sums.c.batch_stride = sums.c.rows * sums.c.columns;
    sums.c.is_hermitian = false;
    sums.c.encoding = ENCODING_PLAIN;
    sums.alpha = element_from(launch->call->dtype, (struct scalar){.re = 1});
    sums.beta = element_from(launch->call->dtype, (struct scalar){.re = 0});
    return sums;
}

bool cut_enqueue_sum(struct launch *launch, const struct micro_kernel *kernel, struct cut cut,
                     const struct product *sums, const struct product *product, struct error *error)
{
    struct outline job = product_outline(launch, product);
    cl_uint teams = 1;
    struct argument arguments[] = {ARG(sums->c_memory),
                                   ARG(sums->c),
                                   ARG(cut.parts),
                                   ARG(teams),
                                   ARG(product->c_memory),
                                   ARG(product->c),
                                   ELEMENT_ARG(product->alpha),
                                   ELEMENT_ARG(product->beta)};

    if (cut.parts == 1)
        return true;
    while (teams < MIN(cut.parts / 2, MOST_TEAMS) &&
           teams * job.rows * job.columns < AMPLE_ELEMENTS)
        teams *= 2;
    return micro_kernel_enqueue(launch, kernel->roles[ROLE_ADD_PARTS],
                                CEIL_DIV(product->c.rows * product->c.columns, CREW / teams),
                                arguments, COUNT_OF(arguments), error);
}
