/*
 * float16 and bfloat16 GEMM on Hopper's tensor cores, with no packing: the copy engine fetches
 * boxes from the operands where they lie, and fills what is beyond them with zeros. b comes
 * transposed. boxes.h is the host's side. Follows hopper.cl.
 *
 * A work-group stays on its compute unit and takes block after block. Its last warp only orders
 * copies, and so has the next block's first stages ready while the others update c.
 *
 * Build options: BFLOAT, the BOX's side, a block's BLOCK_ROWS and BLOCK_COLUMNS, and MAP_BYTES.
 */
#define BOX_BYTES (BOX * BOX * 2)
#define A_BOXES (BLOCK_ROWS / BOX)
#define B_BOXES (BLOCK_COLUMNS / BOX)
#define STAGES 4
#define SUM_COLUMNS (BLOCK_COLUMNS / 4)

#define HALF_BAND 16

#if BFLOAT
#define HALF_TYPE "bf16"
#else
#define HALF_TYPE "f16"
#endif

/* Maps */

/* Copies an operand that the copy engine cannot read. `to` runs along its rows. */
CREW_KERNEL void pack_a(global const ushort *memory, struct matrix from, global ushort *scratch,
                        struct matrix to)
{
    uint across = (to.columns + 7) / 8;
    long row = get_global_id(0) / across, column = get_global_id(0) % across * 8;
    global const ushort *first = memory + matrix_index(from, row, column);
    ushort values[8];

    if (row >= to.rows)
        return;
#pragma unroll
    for (int i = 0; i < 8; i++)
        values[i] = column + i < to.columns ? first[i * from.column_stride] : 0;
    *(global uint4 *)(scratch + matrix_index(to, row, column)) = as_uint4(vload8(0, values));
}

#define MAP_SET(field, bits) \
    SM_90A "tensormap.replace.tile." field ".shared::cta.b1024." bits " [%0], "

/* For a whole warp: tells the copy engine of a matrix that runs along its rows. */
INLINE void map_write(global char *map, local uint *draft, global const ushort *memory,
                      struct matrix matrix)
{
    draft[LANE] = 0;
    warp_converge();

    /* Two dimensions of 16-bit elements, in lines of 128 bytes that are swizzled over the banks. */
    /* clang-format off */
    if (LANE == 0)
        __asm__ volatile(MAP_SET("global_address", "b64") "%1;\n"
                         MAP_SET("rank", "b32") "1;\n"
                         MAP_SET("box_dim", "b32") "0, %5;\n"
                         MAP_SET("box_dim", "b32") "1, %5;\n"
                         MAP_SET("global_dim", "b32") "0, %2;\n"
                         MAP_SET("global_dim", "b32") "1, %3;\n"
                         MAP_SET("global_stride", "b64") "0, %4;\n"
                         MAP_SET("element_stride", "b32") "0, 1;\n"
                         MAP_SET("element_stride", "b32") "1, 1;\n"
                         MAP_SET("elemtype", "b32") "1;\n"
                         MAP_SET("interleave_layout", "b32") "0;\n"
                         MAP_SET("swizzle_mode", "b32") "3;\n"
                         MAP_SET("fill_mode", "b32") "0;"
                         :
                         : "r"(local_address(draft)), "l"((ulong)(memory + matrix.offset)),
                           "r"((uint)matrix.columns), "r"((uint)matrix.rows),
                           "l"(matrix.row_stride * 2), "r"(BOX)
                         : "memory");
    /* clang-format on */
    warp_converge();
    __asm__ volatile(SM_90A "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic"
                            ".release.gpu.sync.aligned [%0], [%1], 128;"
                     :
                     : "l"((ulong)map), "r"(local_address(draft))
                     : "memory");
}

/* The maps of a and b begin the scratch memory. */
kernel __attribute__((reqd_work_group_size(WARP, 1, 1))) void
describe(global const ushort *a_memory, struct matrix a, global const ushort *b_memory,
         struct matrix b, global char *scratch)
{
    local uint drafts[2][WARP] __attribute__((aligned(128)));

    map_write(scratch, drafts[0], a_memory, a);
    map_write(scratch + MAP_BYTES, drafts[1], b_memory, b);
}

/* Streaming */

struct __attribute__((aligned(1024))) ring {
    char stages[STAGES][A_BOXES + B_BOXES][BOX_BYTES];
    ulong full[STAGES], empty[STAGES];
};

/* A block of c, and a part of k. */
struct chore {
    struct corner corner;
    uint part;
};

INLINE struct chore chore_of(struct matrix c, uint number)
{
    uint blocks = block_count(c, BLOCK_ROWS, BLOCK_COLUMNS);
    struct chore chore = {block_corner(c, BLOCK_ROWS, BLOCK_COLUMNS, HALF_BAND, number % blocks),
                          number / blocks};

    return chore;
}

/* A turned operand runs across k. */
INLINE void box_copy(local char *to, global const char *map, int row, int k, bool is_turned,
                     local ulong *mbarrier)
{
    __asm__ volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     "  [%0], [%1, {%2, %3}], [%4];"
                     :
                     : "r"(local_address(to)), "l"((ulong)map), "r"(is_turned ? row : k),
                       "r"(is_turned ? k : row), "r"(local_address(mbarrier))
                     : "memory");
}

/* For one work-item. `turn` counts the steps of all blocks. */
INLINE void ring_feed(local struct ring *ring, global const char *maps, struct matrix c,
                      struct cut cut, uint chores, bool a_is_turned, bool b_is_turned)
{
    uint turn = 0;

    for (int i = 0; i < 2; i++)
        __asm__ volatile(SM_90A "fence.proxy.tensormap::generic.acquire.gpu [%0], 128;"
                         :
                         : "l"((ulong)(maps + i * MAP_BYTES))
                         : "memory");

    /* Some assemblers let a copy overtake that fence, unless this stands between. */
    __asm__ volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" : : : "memory");
    for (uint number = get_group_id(0); number < chores; number += get_num_groups(0)) {
        struct chore chore = chore_of(c, number);
        int k = chore.part * cut.part_steps * BOX;

#pragma unroll 1
        for (uint left = cut_steps(cut, chore.part); left > 0; left--, turn++, k += BOX) {
            uint stage = turn % STAGES;

            if (turn >= STAGES)
                mbarrier_wait(&ring->empty[stage], turn / STAGES - 1);
            mbarrier_expect(&ring->full[stage], sizeof ring->stages[0]);
#pragma unroll
            for (int i = 0; i < A_BOXES; i++)
                box_copy(ring->stages[stage][i], maps, chore.corner.row + i * BOX, k, a_is_turned,
                         &ring->full[stage]);
#pragma unroll
            for (int i = 0; i < B_BOXES; i++)
                box_copy(ring->stages[stage][A_BOXES + i], maps + MAP_BYTES,
                         chore.corner.column + i * BOX, k, b_is_turned, &ring->full[stage]);
        }
    }
}

/* Multiplying */

/* For four warps together: starts sums = a * b + (adds ? sums : 0), on 64 rows and 16 of k. */
#define WGMMA(sums, a, b, adds, turns)                                                             \
    __asm__ volatile(SM_90A "{ .reg .pred adds; setp.ne.b32 adds, %130, 0;"                        \
                            "wgmma.mma_async.sync.aligned.m64n256k16.f32." HALF_TYPE "." HALF_TYPE \
                            "  {" FIRST_64_OPERANDS ", " SECOND_64_OPERANDS "},"                   \
                            "  %128, %129, adds, 1, 1, " turns "; }"                               \
                     : TIE_128(sums)                                                               \
                     : "l"(a), "l"(b), "r"(adds))

/* For the 16 values of k with that number, in boxes that follow each other. */
INLINE ulong slice_descriptor(local const char *box, int slice, bool is_turned)
{
    const ulong swizzled = 1UL << 62;
    uint start = wgmma_start(box) + slice * (is_turned ? BOX * 2 : 2);

    return wgmma_descriptor(start, BOX_BYTES / 16, 8 * BOX * 2 / 16) | swizzled;
}

/* The orientations must be constants. A step is under way while the next is started. */
INLINE void block_sum(local struct ring *ring, uint turn, uint steps, uint warp, bool a_is_turned,
                      bool b_is_turned, float sums[2][SUM_COLUMNS])
{
#pragma unroll 1
    for (uint step = 0; step < steps; step++, turn++) {
        uint stage = turn % STAGES;

        mbarrier_wait(&ring->full[stage], turn / STAGES);
        warp_converge();
        __asm__ volatile(SM_90A "wgmma.fence.sync.aligned;" : TIE_128(sums) : : "memory");
#pragma unroll
        for (int i = 0; i < BOX / 16; i++) {
            ulong a = slice_descriptor(ring->stages[stage][warp / 4], i, a_is_turned);
            ulong b = slice_descriptor(ring->stages[stage][A_BOXES], i, b_is_turned);
            int adds = i > 0 || step > 0;

            if (a_is_turned && b_is_turned)
                WGMMA(sums, a, b, adds, "1, 1");
            else if (a_is_turned)
                WGMMA(sums, a, b, adds, "1, 0");
            else if (b_is_turned)
                WGMMA(sums, a, b, adds, "0, 1");
            else
                WGMMA(sums, a, b, adds, "0, 0");
        }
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

/* Updating c */

/* Sums pass through local memory, 16 rows by this many at a time, to give each lane a run of 8. */
#define TRAY_COLUMNS 32
typedef float tray_row[TRAY_COLUMNS + 8];

INLINE uint narrowed(float first, float second)
{
    uint word;

    __asm__("cvt.rn." HALF_TYPE "x2.f32 %0, %2, %1;" : "=r"(word) : "f"(first), "f"(second));
    return word;
}

/* For a whole warp: the columns from `number` trays on. */
INLINE void tray_fill(local tray_row *tray, float sums[2][SUM_COLUMNS], uint number)
{
    warp_converge();
#pragma unroll
    for (int j = 0; j < SUM_COLUMNS; j += 2) {
        /* A test for equality would make the compiler index the sums with a variable. */
        if ((uint)(j * 4 - number * TRAY_COLUMNS) >= TRAY_COLUMNS)
            continue;
#pragma unroll
        for (int i = 0; i < 2; i++)
            *(local float2 *)&tray[i * 8 + LANE / 4][j * 4 % TRAY_COLUMNS + LANE % 4 * 2] =
                (float2)(sums[i][j], sums[i][j + 1]);
    }
    warp_converge();
}

INLINE float8 tray_run(local const tray_row *tray, int i)
{
    local const float4 *first = (local const float4 *)&tray[i * 8 + LANE / 4][LANE % 4 * 8];

    return (float8)(first[0], first[1]);
}

INLINE void block_update(global float *memory, struct matrix c, struct corner corner, uint warp,
                         local tray_row *tray, float sums[2][SUM_COLUMNS], float alpha, float beta)
{
    long row = corner.row + warp * 16 + LANE / 4, column = corner.column + LANE % 4 * 8;
    bool is_plain = matrix_is_narrow(c) && beta == 0 && c.column_stride == 1 &&
                    (c.offset | c.row_stride) % 8 == 0 && corner.row + BLOCK_ROWS <= c.rows &&
                    corner.column + BLOCK_COLUMNS <= c.columns;

    if (is_plain) {
        global uint4 *first =
            (global uint4 *)((global ushort *)memory + matrix_index(c, row, column));

#pragma unroll
        for (int number = 0; number < BLOCK_COLUMNS / TRAY_COLUMNS; number++) {
            tray_fill(tray, sums, number);
#pragma unroll
            for (int i = 0; i < 2; i++) {
                float8 v = alpha * tray_run(tray, i);

                first[i * c.row_stride + number * TRAY_COLUMNS / 8] =
                    (uint4)(narrowed(v.s0, v.s1), narrowed(v.s2, v.s3), narrowed(v.s4, v.s5),
                            narrowed(v.s6, v.s7));
            }
        }
        return;
    }
#pragma unroll 1
    for (int number = 0; number < BLOCK_COLUMNS / TRAY_COLUMNS; number++) {
        tray_fill(tray, sums, number);
#pragma unroll 1
        for (int i = 0; i < 2; i++) {
            struct strip strip = {row + i * 8, column + number * TRAY_COLUMNS, 8, 8, 8};
            float values[8];

            vstore8(tray_run(tray, i), 0, values);
            strip_update(memory, c, strip, values, alpha, beta);
        }
    }
}

/* Only the maps lead to a and b. As arguments, the driver keeps them where they are. */
kernel __attribute__((reqd_work_group_size(CREW + WARP, 1, 1))) void
multiply(global const void *a_memory, global const void *b_memory, global float *c_memory,
         struct matrix c, float alpha, float beta, global const char *maps, struct cut cut,
         int a_is_turned, int b_is_turned)
{
    local struct ring ring;
    local tray_row trays[CREW / WARP][16] __attribute__((aligned(16)));
    uint chores = cut.parts * block_count(c, BLOCK_ROWS, BLOCK_COLUMNS);
    uint warp = warp_index(), turn = 0;

    if (get_local_id(0) == 0) {
        for (int i = 0; i < STAGES; i++) {
            mbarrier_init(&ring.full[i], 1);
            mbarrier_init(&ring.empty[i], CREW / WARP);
        }
        local_proxy_fence();
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (warp == CREW / WARP) {
        if (LANE == 0)
            ring_feed(&ring, maps, c, cut, chores, a_is_turned, b_is_turned);
        return;
    }
    for (uint number = get_group_id(0); number < chores; number += get_num_groups(0)) {
        struct chore chore = chore_of(c, number);
        uint steps = cut_steps(cut, chore.part);
        float sums[2][SUM_COLUMNS];

        if (a_is_turned && b_is_turned)
            block_sum(&ring, turn, steps, warp, true, true, sums);
        else if (a_is_turned)
            block_sum(&ring, turn, steps, warp, true, false, sums);
        else if (b_is_turned)
            block_sum(&ring, turn, steps, warp, false, true, sums);
        else
            block_sum(&ring, turn, steps, warp, false, false, sums);
        turn += steps;
        block_update(c_memory, matrix_member(c, chore.part), chore.corner, warp, trays[warp], sums,
                     alpha, beta);
    }
}
