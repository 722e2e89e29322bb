/*
 * The products of residues, on Hopper's tensor cores. Follows residues.cl.
 *
 * A work-group stays on its compute unit and takes chore after chore: a block of c, for one
 * modulus. Its last warp only orders copies.
 */
#define STAGES 4

struct __attribute__((aligned(128))) ring {
    struct stage {
        char a[SLIVER * STEP_BYTES], b[WIDE_SLIVER * STEP_BYTES];
    } stages[STAGES];
    ulong full[STAGES], empty[STAGES];
};

struct chore {
    struct corner corner;
    uint modulus;
    bool is_wanted;
};

INLINE struct chore chore_of(global const char *scratch, struct estate a, struct estate b,
                             struct matrix c, uint number)
{
    uint blocks = block_count(c, SLIVER, WIDE_SLIVER);
    struct corner corner = block_corner(c, SLIVER, WIDE_SLIVER, WIDE_BAND, number % blocks);
    bool is_left =
        is_marked(scratch, b, corner.column) & is_marked(scratch, b, corner.column + SLIVER);
    struct chore chore = {corner, number / blocks, !(is_left | is_marked(scratch, a, corner.row))};

    return chore;
}

/* For one work-item. `turn` counts the steps of all chores. */
INLINE void ring_feed(local struct ring *ring, global char *scratch, struct estate a,
                      struct estate b, struct matrix c, uint chores)
{
    for (uint number = get_group_id(0), turn = 0; number < chores; number += get_num_groups(0)) {
        struct chore chore = chore_of(scratch, a, b, c, number);
        global const char *a_strip = plane_at(scratch, a, chore.modulus, chore.corner.row, 0);
        global const char *b_strip = plane_at(scratch, b, chore.modulus, chore.corner.column, 0);

#pragma unroll 1
        for (uint k = 0; k < (chore.is_wanted ? a.depth : 0); k += STEP_BYTES, turn++) {
            local struct stage *stage = &ring->stages[turn % STAGES];
            local ulong *full = &ring->full[turn % STAGES];

            if (turn >= STAGES)
                mbarrier_wait(&ring->empty[turn % STAGES], turn / STAGES - 1);
            mbarrier_expect(full, sizeof *stage);
            bulk_copy(stage->a, a_strip + k * SLIVER, sizeof stage->a, full);
            bulk_copy(stage->b, b_strip + k * WIDE_SLIVER, sizeof stage->b, full);
        }
    }
}

#undef SUM_REGISTER
#define SUM_REGISTER "+r"

/* For four warps together: starts sums = a * b + (adds ? sums : 0), on 64 rows and 32 of k. */
INLINE void wgmma(uint sums[2][SUM_COLUMNS], uint a, uint b, int adds)
{
    __asm__ volatile(SM_90A "{ .reg .pred adds; setp.ne.b32 adds, %130, 0;"
                            "wgmma.mma_async.sync.aligned.m64n256k32.s32.u8.u8"
                            "  {" FIRST_64_OPERANDS ", " SECOND_64_OPERANDS "}, %128, %129, adds; }"
                     : TIE_128(sums)
                     : "l"(wgmma_descriptor(a, SLIVER, 8)),
                       "l"(wgmma_descriptor(b, WIDE_SLIVER, 8)), "r"(adds));
}

/* A step is under way while the next is started. */
INLINE void chore_sum(local struct ring *ring, uint turn, uint steps, uint warp,
                      uint sums[2][SUM_COLUMNS])
{
#pragma unroll 1
    for (uint step = 0; step < steps; step++, turn++) {
        uint stage = turn % STAGES;
        uint a = wgmma_start(ring->stages[stage].a) + warp / 4 * 64;
        uint b = wgmma_start(ring->stages[stage].b);

        mbarrier_wait(&ring->full[stage], turn / STAGES);
        warp_converge();
        __asm__ volatile(SM_90A "wgmma.fence.sync.aligned;" : TIE_128(sums) : : "memory");
#pragma unroll
        for (int i = 0; i < STEP_BYTES / 16; i += 2)
            wgmma(sums, a + i * SLIVER, b + i * WIDE_SLIVER, i > 0 || step > 0);
        __asm__ volatile(SM_90A "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;"
                         :
                         :
                         : "memory");
        if (LANE == 0 && step > 0)
            mbarrier_arrive(&ring->empty[(turn - 1) % STAGES]);
    }
    __asm__ volatile(SM_90A "wgmma.wait_group.sync.aligned 0;" : TIE_128(sums) : : "memory");
    if (LANE == 0)
        mbarrier_arrive(&ring->empty[(turn - 1) % STAGES]);
}

INLINE void sums_store(global uint2 *first, uint sums[2][SUM_COLUMNS], uint modulus,
                       uint reciprocal)
{
#pragma unroll
    for (int strip = 0; strip < BLOCK_STRIPS; strip++) {
        uint residues[STRIP_MAX];

#pragma unroll
        for (int i = 0; i < STRIP_MAX; i++) {
            uint sum = sums[strip / ROW_STRIPS][strip % ROW_STRIPS * STRIP_MAX + i];

            residues[i] = sum - (mul_hi(sum, reciprocal) >> 7) * modulus;
        }
        first[strip * CREW] = (uint2)(bytes_join(residues), bytes_join(residues + 4));
    }
}

kernel __attribute__((reqd_work_group_size(CREW + WARP, 1, 1))) void
multiply(struct matrix c, global char *scratch, struct estate a, struct estate b, ulong sums_byte,
         struct basis basis)
{
    local struct ring ring;
    local uint2 divisors[MODULI];
    uint chores = MODULI * block_count(c, SLIVER, WIDE_SLIVER), steps = a.depth / STEP_BYTES;
    uint warp = warp_index(), turn = 0;

    if (get_local_id(0) == 0) {
        for (int i = 0; i < STAGES; i++) {
            mbarrier_init(&ring.full[i], 1);
            mbarrier_init(&ring.empty[i], CREW / WARP);
        }
        local_proxy_fence();
#pragma unroll
        for (int m = 0; m < MODULI; m++)
            divisors[m] = (uint2)(basis.moduli[m].value, basis.moduli[m].reciprocal);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (warp == CREW / WARP) {
        if (LANE == 0)
            ring_feed(&ring, scratch, a, b, c, chores);
        return;
    }
    for (uint number = get_group_id(0); number < chores; number += get_num_groups(0)) {
        struct chore chore = chore_of(scratch, a, b, c, number);
        global uint2 *lines =
            (global uint2 *)(scratch + sums_byte) + (ulong)number * BLOCK_STRIPS * CREW;
        uint sums[2][SUM_COLUMNS];

        if (!warp_take(chore.is_wanted, 0))
            continue;
        chore_sum(&ring, turn, steps, warp, sums);
        sums_store(lines + get_local_id(0), sums, divisors[chore.modulus].x,
                   divisors[chore.modulus].y);
        turn += steps;
    }
}
