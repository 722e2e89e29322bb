/*
 * Multiplying patches of floats by Hopper's wgmma. Follows hopper.cl and patch.cl.
 *
 * Each lane splits the patch that it has copied, and lays the parts out for the tensor cores, which
 * meanwhile multiply those of the step before. Local memory bounds the rate.
 */

/*
 * Rows of 64 bytes, whose four lines the tensor cores expect to be swizzled. Row i of lane 4 g +
 * t's patch is row 8 i + g of its set, so that neighbouring lanes write to different banks.
 */
typedef float4 plane[BLOCK_SIDE][PATCH_DEPTH / 4];

struct parts {
    plane high[2], low[2]; /* of a, and of b */
};

struct __attribute__((aligned(1024))) workspace {
    struct parts parts[2];
    stage stages[STAGES];
    uint is_unsound[WARPS];
};

#define SUM_COLUMNS (RESULTS / 2)

INLINE uint own_set(void)
{
    return warp_index();
}

/* Where a lane's results lie in the block, STRIP_MAX at a time. */
INLINE struct strip result_strip(uint set, int i)
{
    struct strip strip = {set / 2 * PATCH_ROWS + LANE / 4 * 4 + set % 2 * 2 + i / 2,
                          i % 2 * PATCH_ROWS + LANE % 4 * STRIP_MAX, STRIP_MAX, STRIP_MAX,
                          STRIP_MAX};

    return strip;
}

/* Which of a row's sums gives that result. */
INLINE int sum_number(int result)
{
    return result % SUM_COLUMNS / STRIP_MAX * STRIP_MAX + result % 4 * 2 + result / 4 % 2;
}

INLINE ulong slice_descriptor(local const plane *plane, int slice)
{
    const ulong swizzled = 2UL << 62;

    return wgmma_descriptor(wgmma_start(plane) + 2 * slice, 1, 8 * PATCH_DEPTH / 4) | swizzled;
}

/* Starts sums = a * b + (adds ? sums : 0), on that half of a step. */
INLINE void wgmma(float sums[2][SUM_COLUMNS], local const plane *a, local const plane *b, int slice,
                  int adds)
{
    __asm__ volatile(SM_90A "{ .reg .pred adds; setp.ne.b32 adds, %34, 0;"
                            "wgmma.mma_async.sync.aligned.m64n64k8.f32.tf32.tf32"
                            "  {" FIRST_32_OPERANDS "}, %32, %33, adds, 1, 1; }"
                     : TIE_32(sums, 0)
                     : "l"(slice_descriptor(a, slice)), "l"(slice_descriptor(b, slice)), "r"(adds));
}

INLINE void patch_split(struct reader *reader, local struct workspace *workspace, uint set,
                        uint step, uint *least)
{
    local struct parts *parts = &workspace->parts[step % 2];
    uint row = set % 2 * PATCH_ROWS + LANE / 4, place = LANE % 4 ^ LANE / 8;
    line rows[4];

    reader_wait();
    patch_rows(&workspace->stages[step % STAGES][set], reader->is_turned, rows);
#pragma unroll
    for (int i = 0; i < 4; i++) {
        float4 high = line_high(rows[i], least);

        parts->high[set / 2][row + 8 * i][place] = high;
        if (SPLIT)
            parts->low[set / 2][row + 8 * i][place] = as_float4(rows[i]) - high;
    }
    local_proxy_fence();
    reader_fetch(reader, &workspace->stages[(step + STAGES - 1) % STAGES][set]);
}

/* Tensor cores truncate as they add, so of the large terms they sum only one step's. */
INLINE void parts_multiply(local const struct parts *parts, float large[2][SUM_COLUMNS],
                           float small[2][SUM_COLUMNS])
{
    __asm__ volatile(SM_90A "wgmma.fence.sync.aligned;" : : : "memory");
#pragma unroll
    for (int slice = 0; slice < PATCH_DEPTH / 8; slice++) {
        wgmma(large, &parts->high[0], &parts->high[1], slice, slice > 0);
#if SPLIT
        wgmma(small, &parts->low[0], &parts->high[1], slice, true);
        wgmma(small, &parts->high[0], &parts->low[1], slice, true);
#endif
    }
    __asm__ volatile(SM_90A "wgmma.commit_group.sync.aligned;" : : : "memory");
}

/* For the whole work-group. Returns whether the results are sound. */
INLINE bool block_multiply(local struct workspace *workspace, struct task task,
                           struct reader reader, uint set, float results[RESULTS])
{
    float large[2][SUM_COLUMNS], small[2][SUM_COLUMNS] = {{0}};
    bool has_rows = warp_max(reader.rows) > 0;
    uint least = 0;

#pragma unroll
    for (int i = 0; i < RESULTS; i++)
        results[i] = 0;
    reader_start(&reader, workspace->stages, set);
    patch_split(&reader, workspace, set, 0, &least);
#pragma unroll 1
    for (uint step = 0; step * PATCH_DEPTH < task.depth; step++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        parts_multiply(&workspace->parts[step % 2], large, small);
        if (has_rows || step == 0) /* zeros need not be written again */
            patch_split(&reader, workspace, set, step + 1, &least);
        warp_converge();
        __asm__ volatile(SM_90A "wgmma.wait_group.sync.aligned 0;"
                         : TIE_32(large, 0), TIE_32(small, 0)
                         :
                         : "memory");
#pragma unroll
        for (int i = 0; i < RESULTS; i++)
            results[i] += large[i / SUM_COLUMNS][sum_number(i)];
    }
#pragma unroll
    for (int i = 0; i < RESULTS; i++)
        results[i] += small[i / SUM_COLUMNS][sum_number(i)];

    local uint *verdicts = workspace->is_unsound;

    verdicts[set] = warp_max(!results_are_sound(results, least));
    barrier(CLK_LOCAL_MEM_FENCE);
    return !(verdicts[0] | verdicts[1] | verdicts[2] | verdicts[3]);
}
