/*
 * The micro-kernel for single precision on Hopper's tensor cores. Follows ring.cl.
 *
 * Packing scales each piece by a power of two of its own, and splits each value into a high and a
 * low float16. With the build option SPLIT a product is high * high + high * low + low * high, and
 * without it only the first of these.
 *
 * A piece whose magnitudes lie too far apart for float16 is packed as floats. A step that meets one
 * splits its values into TF32 parts instead, or where even those fail, uses plain multiply-adds.
 * So a hard value slows down only the steps that it takes part in.
 */
#define SUM_ROWS 2
#define SUM_COLUMNS 32

/*
 * A piece has two planes of cells, each of 8 rows by 16 bytes, that follow each other along k. For
 * 8 values of a row, the planes hold the high and the low halves, or else four floats each.
 */
#define CELL_BYTES 128
#define CELLS_ALONG_K (PIECE_DEPTH / 8)
#define PLANE_BYTES (SLIVER * PIECE_DEPTH * 2)
#define PLANE_VECTORS (PLANE_BYTES / 16)
#define OWN_VECTORS (PLANE_VECTORS / CREW)

/* Follows the planes. */
struct __attribute__((aligned(8))) label {
    float scale; /* a value is (high + low / LOW_GAIN) * scale; 0 if the piece holds floats */
    float peak;  /* the largest magnitude; Inf if some value has no TF32 parts */
};

/*
 * The peak's exponent becomes TOP_EXPONENT. A value whose own is at most EXPONENT_RANGE less then
 * has a normal high part, and its two parts are off by at most its last bit.
 */
#define LOW_GAIN 0x1p11f
#define TOP_EXPONENT 14
#define EXPONENT_RANGE 27
#define FRACTION_BITS 23
#define EXPONENT_BIAS 127

#define TF32_LARGEST 0x1p127f     /* below this, a high part is finite */
#define LARGEST_PRODUCT 0x1p119f  /* below this, a step's sum is finite */
#define SMALLEST_SCALES 0x1p-115f /* from this on, the low parts' scale is normal */

INLINE float2 halves_value(uint word)
{
    float first, second;

    __asm__("{ .reg .b16 first, second; mov.b32 {first, second}, %2;"
            "  cvt.f32.f16 %0, first; cvt.f32.f16 %1, second; }"
            : "=f"(first), "=f"(second)
            : "r"(word));
    return (float2)(first, second);
}

INLINE uint4 vector_narrow(float8 v)
{
    return (uint4)(halves_from(v.s0, v.s1), halves_from(v.s2, v.s3), halves_from(v.s4, v.s5),
                   halves_from(v.s6, v.s7));
}

INLINE float8 vector_widen(uint4 v)
{
    return (float8)(halves_value(v.x), halves_value(v.y), halves_value(v.z), halves_value(v.w));
}

/*
 * For the whole work-group. The bits of magnitudes are ordered like their values, with NaN last.
 * Negated, they put the smallest last, and zero first.
 */
INLINE struct label piece_label(const float8 values[OWN_VECTORS], local uint2 *votes)
{
    uint8 largest = 0, negated = 0;

#pragma unroll
    for (int i = 0; i < OWN_VECTORS; i++) {
        largest = max(largest, as_uint8(values[i]) & INT_MAX);
        negated = max(negated, -(as_uint8(values[i]) & INT_MAX));
    }
    uint8 both = (uint8)(max(largest.lo, largest.hi), max(negated.lo, negated.hi));
    uint4 pairs = max(both.even, both.odd);
    uint2 vote = max(pairs.even, pairs.odd);

    votes[get_local_id(0) / WARP] = (uint2)(warp_max(vote.x), warp_max(vote.y));
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
    for (int i = 0; i < CREW / WARP; i++)
        vote = max(vote, votes[i]);

    uint peak = vote.x, least = -vote.y, exponent = peak >> FRACTION_BITS;
    struct label label = {0, as_float(peak)};

    if (peak == 0)
        label.scale = 1;
    else if (peak >= as_uint(TF32_LARGEST) || least < as_uint(TF32_SMALLEST))
        label.peak = INFINITY;
    else if (exponent - (least >> FRACTION_BITS) <= EXPONENT_RANGE)
        label.scale = as_float((exponent - TOP_EXPONENT) << FRACTION_BITS);
    return label;
}

/* For the whole work-group. `votes` has room for each warp. */
INLINE void piece_pack(local const piece_row *piece, local uint2 *votes, global char *target,
                       bool is_b)
{
    global uint4 *planes = (global uint4 *)target + get_local_id(0);
    float8 values[OWN_VECTORS];

#pragma unroll
    for (int i = 0; i < OWN_VECTORS; i++) {
        uint place = get_local_id(0) + i * CREW;

        values[i] =
            vload8(place / 8 % CELLS_ALONG_K, piece[place / 8 / CELLS_ALONG_K * 8 + place % 8]);
    }
    struct label label = piece_label(values, votes);
    float gain = as_float((2 * EXPONENT_BIAS << FRACTION_BITS) - as_uint(label.scale));

#pragma unroll
    for (int i = 0; i < OWN_VECTORS; i++) {
        uint4 first = as_uint4(values[i].lo), second = as_uint4(values[i].hi);

        if (label.scale != 0) {
            first = vector_narrow(values[i] * gain);
            second = vector_narrow((values[i] * gain - vector_widen(first)) * LOW_GAIN);
        }
        planes[i * CREW] = first;
        planes[PLANE_VECTORS + i * CREW] = second;
    }
    if (get_local_id(0) == 0)
        *(global struct label *)(target + 2 * PLANE_BYTES) = label;
}

/* Steps in float16 */

/* For four warps together: starts sums = a * b + (adds ? sums : 0), on 64 rows and 16 of k. */
INLINE void wgmma(float sums[SUM_ROWS][SUM_COLUMNS], uint a, uint b, int adds)
{
    const uint along_k = CELL_BYTES / 16, down = CELLS_ALONG_K * along_k;

    __asm__ volatile(SM_90A "{ .reg .pred adds; setp.ne.b32 adds, %66, 0;"
                            "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16"
                            "  {" FIRST_64_OPERANDS "}, %64, %65, adds, 1, 1, 0, 0; }"
                     : TIE_64(sums, 0)
                     : "l"(wgmma_descriptor(a, along_k, down)),
                       "l"(wgmma_descriptor(b, along_k, down)), "r"(adds));
}

INLINE void sums_add(float sums[SUM_ROWS][SUM_COLUMNS], float terms[SUM_ROWS][SUM_COLUMNS],
                     float scale)
{
#pragma unroll
    for (int i = 0; i < SUM_ROWS * SUM_COLUMNS; i++)
        sums[i % 2][i / 2] = fma(terms[i % 2][i / 2], scale, sums[i % 2][i / 2]);
}

/* Tensor cores truncate as they add, so only one step's short sums are left to them. */
INLINE void step_in_halves(local struct ring *ring, struct stream stream, uint step, uint warp,
                           float scale, float sums[SUM_ROWS][SUM_COLUMNS])
{
    const uint slice = 2 * CELL_BYTES / 16, low = PLANE_VECTORS;
    uint stage = wgmma_start(ring->stages[step % STAGES]);
    uint a = stage + warp / 4 * (PLANE_VECTORS / 2), b = stage + PIECE_BYTES / 16;
    float small[SUM_ROWS][SUM_COLUMNS], large[SUM_ROWS][SUM_COLUMNS];

    __asm__ volatile(SM_90A "wgmma.fence.sync.aligned;" : : : "memory");
#if SPLIT
#pragma unroll
    for (int i = 0; i < PIECE_DEPTH / 16; i++) {
        wgmma(small, a + low + i * slice, b + i * slice, i > 0);
        wgmma(small, a + i * slice, b + low + i * slice, true);
    }
    __asm__ volatile(SM_90A "wgmma.commit_group.sync.aligned;" : : : "memory");
#endif
#pragma unroll
    for (int i = 0; i < PIECE_DEPTH / 16; i++)
        wgmma(large, a + i * slice, b + i * slice, i > 0);
    __asm__ volatile(SM_90A "wgmma.commit_group.sync.aligned;" : : : "memory");
#if SPLIT
    __asm__ volatile(SM_90A "wgmma.wait_group.sync.aligned 1;" : TIE_64(small, 0) : : "memory");
    sums_add(sums, small, scale * (1 / LOW_GAIN));
#endif
    __asm__ volatile(SM_90A "wgmma.wait_group.sync.aligned 0;" : TIE_64(large, 0) : : "memory");
    ring_release(ring, stream, step);
    sums_add(sums, large, scale);
}

/* Steps in floats */

/* For the whole work-group: turns a piece of halves into one of floats, where it lies. */
INLINE void piece_widen(local char *piece, float scale)
{
    local uint4 *planes = (local uint4 *)piece;

#pragma unroll 1
    for (uint i = get_local_id(0); i < (scale != 0 ? PLANE_VECTORS : 0); i += CREW) {
        float8 low = vector_widen(planes[PLANE_VECTORS + i]);
        float8 value = (vector_widen(planes[i]) + low * (1 / LOW_GAIN)) * scale;

        planes[i] = as_uint4(value.lo);
        planes[PLANE_VECTORS + i] = as_uint4(value.hi);
    }
}

/* Four floats, from column 8 * cell + 4 * plane on. */
INLINE local const float *piece_floats(local const char *piece, uint row, uint cell, uint plane)
{
    return (local const float *)(piece + plane * PLANE_BYTES +
                                 (row / 8 * CELLS_ALONG_K + cell) * CELL_BYTES + row % 8 * 16);
}

/* A lane's part of 8 rows by 8 values of k, as mma_tf32 wants it. */
INLINE float2 piece_fragment(local const char *piece, uint first_row, uint cell)
{
    return (float2)(piece_floats(piece, first_row, cell, 0)[LANE],
                    piece_floats(piece, first_row, cell, 1)[LANE]);
}

INLINE void step_in_tf32(local const char *stage, uint warp, float sums[SUM_ROWS][SUM_COLUMNS])
{
    float4 small[SUM_COLUMNS / 2] = {0}, large[SUM_COLUMNS / 2] = {0};

#pragma unroll 1
    for (uint cell = 0; cell < CELLS_ALONG_K; cell++) {
        float2 upper = piece_fragment(stage, warp * 16, cell);
        float2 lower = piece_fragment(stage, warp * 16 + 8, cell);
        float4 a = {upper.x, lower.x, upper.y, lower.y};
        float4 a_high = {tf32_high(a.x), tf32_high(a.y), tf32_high(a.z), tf32_high(a.w)};

#pragma unroll
        for (int j = 0; j < SUM_COLUMNS / 2; j++) {
            float2 b = piece_fragment(stage + PIECE_BYTES, j * 8, cell);
            float2 b_high = {tf32_high(b.x), tf32_high(b.y)};

            small[j] = mma_tf32(a - a_high, b_high, small[j]);
            large[j] = mma_tf32(a_high, b_high, large[j]);
            small[j] = mma_tf32(a_high, b - b_high, small[j]);
        }
    }
#pragma unroll
    for (int j = 0; j < SUM_COLUMNS / 2; j++) {
        float4 terms = small[j] + large[j];

        sums[0][2 * j] += terms.x;
        sums[0][2 * j + 1] += terms.y;
        sums[1][2 * j] += terms.z;
        sums[1][2 * j + 1] += terms.w;
    }
}

/* Summing in fours leaves room in the error bound for the bit that a widened piece has lost. */
INLINE void step_in_plain(local const char *stage, uint warp, int lag,
                          float sums[SUM_ROWS][SUM_COLUMNS])
{
#pragma unroll 1
    for (int k = 0; k < PIECE_DEPTH; k += 4) {
        float a[SUM_ROWS][4], b[4];

#pragma unroll
        for (int i = 0; i < SUM_ROWS; i++)
            *(float4 *)a[i] = *(local const float4 *)piece_floats(
                stage, warp * 16 + i * 8 + LANE / 4, k / 8, k / 4 % 2);
#pragma unroll
        for (int j = 0; j < SUM_COLUMNS; j++) {
            int row = j / 2 * 8 + LANE % 4 * 2 + j % 2;
            float terms[SUM_ROWS] = {0};

            *(float4 *)b =
                *(local const float4 *)piece_floats(stage + PIECE_BYTES, row, k / 8, k / 4 % 2);
#pragma unroll
            for (int i = 0; i < SUM_ROWS * 4; i++)
                if (lag_admits(lag, row, k + i / 2))
                    terms[i % 2] = fma(a[i % 2][i / 2], b[i / 2], terms[i % 2]);
            sums[0][j] += terms[0];
            sums[1][j] += terms[1];
        }
    }
}

/*
 * For the whole work-group: adds one step's products to the sums, and returns what it fell back
 * to. Only plain steps can meet Inf or NaN, so the others need not heed the lag.
 */
INLINE uint step_multiply(local struct ring *ring, struct stream stream, uint step, uint warp,
                          int lag, float sums[SUM_ROWS][SUM_COLUMNS])
{
    local char *stage = ring_acquire(ring, step);
    struct label a = *(local const struct label *)(stage + 2 * PLANE_BYTES);
    struct label b = *(local const struct label *)(stage + PIECE_BYTES + 2 * PLANE_BYTES);
    bool is_tame = isless(a.peak * b.peak, LARGEST_PRODUCT);

    if (warp_take(is_tame && a.scale * b.scale >= SMALLEST_SCALES, 0)) {
        step_in_halves(ring, stream, step, warp, a.scale * b.scale, sums);
        return 0;
    }
    piece_widen(stage, a.scale);
    piece_widen(stage + PIECE_BYTES, b.scale);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (is_tame)
        step_in_tf32(stage, warp, sums);
    else
        step_in_plain(stage, warp, lag, sums);
    local_proxy_fence();
    ring_release(ring, stream, step);
    return is_tame ? FELL_TO_TF32 : FELL_TO_IEEE;
}
