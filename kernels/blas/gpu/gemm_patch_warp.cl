/*
 * Multiplying patches by mma.sync, which NVIDIA's tensor cores have from compute capability 8.0 on.
 * Follows patch.cl.
 *
 * Each warp computes a quarter of the block, from one set of a and one of b. The instructions
 * number rows and columns otherwise than a patch does, but a sum does not care.
 */
struct workspace {
    stage stages[STAGES];
};

/* Of a narrow c only some warps multiply, which should not all share their tensor cores. */
INLINE uint own_set(void)
{
    return (warp_index() + ((uint)get_group_id(0) * 0x9e3779b9 >> 30)) % WARPS;
}

/* Where a lane's results lie in the block, STRIP_MAX at a time. */
INLINE struct strip result_strip(uint set, int i)
{
    struct strip strip = {set / 2 * PATCH_ROWS + LANE / 4 * 4 + i,
                          set % 2 * PATCH_ROWS + LANE % 4 * 8, STRIP_MAX, STRIP_MAX, STRIP_MAX};

    return strip;
}

/* A lane's sums for rows 2 i and 2 i + 1 of a's patch, and row j of b's, are at [i][j]. */
struct sums {
    float4 large[2][4], small[2][4];
    uint least;
};

#if NARROW

#if BFLOAT
#define HALF_TYPES "bf16.bf16"
#else
#define HALF_TYPES "f16.f16"
#endif

INLINE void patches_multiply(const line a[4], const line b[4], struct sums *sums)
{
#pragma unroll
    for (int n = 0; n < 8; n++) {
        line upper = a[n / 4 * 2], lower = a[n / 4 * 2 + 1];
        float x = 0, y = 0, z = 0, w = 0;

        __asm__ volatile("mma.sync.aligned.m16n8k16.row.col.f32." HALF_TYPES ".f32"
                         "  {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                         : "+f"(x), "+f"(y), "+f"(z), "+f"(w)
                         : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(b[n % 4].x),
                           "r"(b[n % 4].y));
        sums->large[n / 4][n % 4] += (float4)(x, y, z, w);
    }
}

#else

INLINE float4 mma_lines(const float4 *a, float4 b, float4 sums)
{
    sums = mma_tf32((float4)(a[0].x, a[1].x, a[0].y, a[1].y), b.lo, sums);
    return mma_tf32((float4)(a[0].z, a[1].z, a[0].w, a[1].w), b.hi, sums);
}

/* Tensor cores truncate as they add, so of the large terms they sum only one step's. */
INLINE void patches_multiply(const line a[4], const line b[4], struct sums *sums)
{
    float4 a_high[4], a_low[4];

#pragma unroll
    for (int i = 0; i < 4; i++) {
        a_high[i] = line_high(a[i], &sums->least);
        a_low[i] = as_float4(a[i]) - a_high[i];
    }
#pragma unroll
    for (int j = 0; j < 4; j++) {
        float4 b_high = line_high(b[j], &sums->least), b_low = as_float4(b[j]) - b_high;

#pragma unroll
        for (int i = 0; i < 2; i++) {
            if (SPLIT)
                sums->small[i][j] = mma_lines(a_low + 2 * i, b_high, sums->small[i][j]);
            sums->large[i][j] += mma_lines(a_high + 2 * i, b_high, 0);
            if (SPLIT)
                sums->small[i][j] = mma_lines(a_high + 2 * i, b_low, sums->small[i][j]);
        }
    }
}

#endif

/* For the whole work-group. Returns whether the warp's results are sound. */
INLINE bool block_multiply(local struct workspace *workspace, struct task task,
                           struct reader reader, uint set, float results[RESULTS])
{
    bool is_within = task.corner.row + set / 2 * PATCH_ROWS < task.c.rows &&
                     task.corner.column + set % 2 * PATCH_ROWS < task.c.columns;
    struct sums sums = {0};

    reader_start(&reader, workspace->stages, set);
#pragma unroll 1
    for (uint step = 0; step * PATCH_DEPTH < task.depth; step++) {
        local const patches *sets = workspace->stages[step % STAGES];
        line a[4], b[4];

        reader_wait();
        barrier(CLK_LOCAL_MEM_FENCE);
        reader_fetch(&reader, &workspace->stages[(step + STAGES - 1) % STAGES][set]);
        warp_converge();
        if (!is_within)
            continue;
        patch_rows(&sets[set / 2], matrix_is_turned(task.a), a);
        patch_rows(&sets[2 + set % 2], matrix_is_turned(task.b), b);
        patches_multiply(a, b, &sums);
    }
#pragma unroll
    for (int n = 0; n < 8; n++) {
        float4 sum = sums.large[n / 4][n % 4] + sums.small[n / 4][n % 4];
        float *first = results + n / 4 * 2 * STRIP_MAX + n % 4;

        first[0] = sum.x;
        first[4] = sum.y;
        first[STRIP_MAX] = sum.z;
        first[STRIP_MAX + 4] = sum.w;
    }
    return NARROW || !warp_max(!results_are_sound(results, sums.least));
}
