/*
 * The product with a form that has hubs, in three launches. Follows spmv.cl and its traversal.
 *
 * The second cache bounds the rate at which x can be gathered, so each compute unit runs a single
 * work-group, which keeps the hubs in local memory. Its teams take units as they come free.
 *
 * Build options: MOST_HUBS, and the GROUP_ITEMS of all three kernels.
 */
#define HUB_KERNEL kernel __attribute__((reqd_work_group_size(GROUP_ITEMS, 1, 1)))
#define LANE ((uint)get_local_id(0) % WALK_HEIGHT)
#define HUB_VALUES ((global element *)matrix_partials + matrix_header.hub_values)

/* For a whole team: what its lane `LANE ^ mask` has. */
WALK_INLINE uint team_swap(uint word, uint mask)
{
    __asm__ volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, 0xffffffff;" : "+r"(word) : "r"(mask));
    return word;
}

/* For a whole team: the first lane's word. */
WALK_INLINE uint team_first(uint word)
{
    __asm__ volatile("shfl.sync.idx.b32 %0, %0, 0, 31, 0xffffffff;" : "+r"(word));
    return word;
}

WALK_INLINE element team_sum(element sum)
{
#pragma unroll
    for (uint mask = WALK_HEIGHT / 2; mask > 0; mask /= 2) {
        union {
            element whole;
            uint words[sizeof(element) / 4];
        } other = {sum};

#pragma unroll
        for (uint i = 0; i < sizeof(element) / 4; i++)
            other.words[i] = team_swap(other.words[i], mask);
        sum += other.whole;
    }
    return sum;
}

HUB_KERNEL void gather_hubs(MATRIX_PARAMETERS, PRODUCT_PARAMETERS)
{
    global const element *vector = (global const element *)x + x_view.offset;
    size_t hub = get_global_id(0);

    if (hub < matrix_header.hub_count)
        HUB_VALUES[hub] = vector[MATRIX.tables[matrix_header.hubs + hub]];
}

/* Units come longest first, so work-groups that take them in turns end together. */
HUB_KERNEL void multiply_units(MATRIX_PARAMETERS, PRODUCT_PARAMETERS)
{
    local element hubs[MOST_HUBS];
    local uint turns;
    struct product product = PRODUCT;
    uint count = matrix_header.tables;

    for (uint i = get_local_id(0); i < matrix_header.hub_count; i += GROUP_ITEMS)
        hubs[i] = HUB_VALUES[i];
    turns = GROUP_ITEMS / WALK_HEIGHT;
    barrier(CLK_LOCAL_MEM_FENCE);
    product.hubs = hubs;
    product.first_hub = matrix_header.first_hub;

    uint number = get_local_id(0) / WALK_HEIGHT * get_num_groups(0) + get_group_id(0);
    uint4 next = number < count ? matrix_plan[number] : (uint4)0;

    while (number < count) {
        struct walk_unit unit = walk_unpack(next);
        uint piece = number;

        number =
            team_first(LANE == 0 ? atomic_inc(&turns) : 0) * get_num_groups(0) + get_group_id(0);
        if (number < count)
            next = matrix_plan[number];
        if (unit.kind == UNIT_RUN) {
            struct sums sums = multiply_rows_entries(MATRIX, unit.row, unit.entry + LANE, unit.rest,
                                                     WALK_HEIGHT, &product);
            element sum = team_sum(sums.of[0]);

            if (LANE == 0)
                ((global element *)matrix_partials)[piece] = sum;
        } else if (unit.kind != UNIT_TOTALS) {
            multiply_rows_lane(MATRIX, unit, LANE, &product);
        }
    }
}

/* A team for each long row. Their words come first in the tables. */
HUB_KERNEL void finish_long_rows(MATRIX_PARAMETERS, PRODUCT_PARAMETERS)
{
    struct product product = PRODUCT;
    size_t number = get_global_id(0) / WALK_HEIGHT;
    global const uint *words = MATRIX.tables + 3 * number;
    struct sums sums = no_sums();

    if (number >= matrix_header.long_rows)
        return;
    for (uint piece = words[1] + LANE; piece < words[2]; piece += WALK_HEIGHT)
        sums.of[0] += ((global const element *)matrix_partials)[piece];
    sums.of[0] = team_sum(sums.of[0]);
    if (LANE == 0)
        store_row(&product, words[0], sums);
}
