/*
 * float32 GEMM on Hopper's tensor cores, which multiply TF32: floats with 11 significant bits.
 * b comes transposed. Follows block.cl, plain.cl, sliver.cl and ring.cl.
 *
 * With the build option SPLIT, each value is the sum of a high and a low TF32 part, and a product
 * is high * high + high * low + low * high. Without it, only the high parts are multiplied.
 *
 * b is split when it is packed, since the tensor cores read it from local memory. a reaches them
 * through registers and is split there, which saves a quarter of the traffic.
 *
 * Packing notes each sliver's peak. A block whose slivers the split cannot take is computed from
 * the original operands by plain multiply-adds.
 */
#define SLICES (PIECE_DEPTH / 8) /* an instruction sums over 8 values of k */
#define PART_VECTORS (SLIVER * PIECE_DEPTH / 4)
#define SUMS (SLIVER * SLIVER / CREW)

/* Between these a value splits cleanly: its low part stays normal, and its high part finite. */
#define SMALLEST 0x1p-102f
#define LARGEST 0x1p127f

/* No sum of products below this overflows, so the order of summing cannot decide where Inf is. */
#define LARGEST_SUM 0x1p126f

/* The bits of a float that TF32 lacks. */
#define SURPLUS 0x1fffu

static float4 high_part(float4 value)
{
    return as_float4((as_uint4(value) + (SURPLUS + 1) / 2) & ~SURPLUS);
}

/*
 * The nearest value that the parts hold exactly. Two parts lack one bit at most. That tie goes away
 * from zero, since the tensor cores truncate: so a product is off by no more than 2^-21.
 */
static float4 rounded(float4 value)
{
    float4 high = high_part(value);
    uint4 lacks_bit = min(as_uint4(value - high) & SURPLUS, 1u);

    return SPLIT ? as_float4(as_uint4(value) + lacks_bit) : high;
}

/* The largest magnitude, or Inf if a value does not split cleanly. */
static float vector_peak(float4 value)
{
    float4 size = fabs(value);

    size = select((float4)INFINITY, size, size == 0 || (size >= SMALLEST && size < LARGEST));
    return fmax(fmax(size.x, size.y), fmax(size.z, size.w));
}

/* For a whole warp. The bits of floats that are not negative are ordered like their values. */
static void peak_raise(global char *scratch, struct panel panel, uint sliver, float peak)
{
    global uint *word = (global uint *)(scratch + panel.peaks) + sliver;
    uint bits;

    __asm__ volatile("redux.sync.max.u32 %0, %1, 0xffffffff;" : "=r"(bits) : "r"(as_uint(peak)));
    if (get_local_id(0) % WARP == 0)
        atomic_max(word, bits);
}

static float peak_read(global const char *scratch, struct panel panel, long row)
{
    return ((global const float *)(scratch + panel.peaks))[row / SLIVER];
}

/* Each warp has 16 rows, and finds a vector for each lane and slice: the instruction's operand. */
CREW_KERNEL void pack_a(global const float *memory, struct matrix a, global char *scratch,
                        struct panel panel)
{
    local piece_row piece[SLIVER];
    global float4 *packed = piece_target(scratch, panel, a, A_PIECE_BYTES);
    float peak = 0;

    piece_gather(piece, memory, a);
    for (uint i = get_local_id(0); i < PART_VECTORS; i += CREW) {
        uint row = i / WARP / SLICES * 16 + i % WARP / 4;
        uint k = i / WARP % SLICES * 8 + i % 4;
        float4 value = {piece[row][k], piece[row + 8][k], piece[row][k + 4], piece[row + 8][k + 4]};

        packed[i] = rounded(value);
        peak = fmax(peak, vector_peak(value));
    }
    peak_raise(scratch, panel, piece_sliver(a), peak);
}

/* The high parts, then the low parts, each in cells of 8 rows by 4 values that follow along k. */
#define CELL_BYTES 128
#define CELLS_ALONG_K (PIECE_DEPTH / 4)

CREW_KERNEL void pack_b(global const float *memory, struct matrix b, global char *scratch,
                        struct panel panel)
{
    local piece_row piece[SLIVER];
    global float4 *packed = piece_target(scratch, panel, b, B_PIECE_BYTES);
    float peak = 0;

    piece_gather(piece, memory, b);
    for (uint i = get_local_id(0); i < PART_VECTORS; i += CREW) {
        float4 value = vload4(i / 8 % CELLS_ALONG_K, piece[i / 8 / CELLS_ALONG_K * 8 + i % 8]);
        float4 high = high_part(rounded(value));

        packed[i] = high;
        if (SPLIT)
            packed[PART_VECTORS + i] = rounded(value) - high;
        peak = fmax(peak, vector_peak(value));
    }
    peak_raise(scratch, panel, piece_sliver(b), peak);
}

/* Tells the tensor cores where a slice of b begins, and how far apart its cells lie. */
static ulong slice_descriptor(local const char *part, int slice)
{
    ulong along_k = CELL_BYTES / 16, along_rows = CELLS_ALONG_K * CELL_BYTES / 16;
    uint start = local_address(part) % (1 << 18) / 16 + slice * 2 * along_k;

    return start | along_k << 16 | along_rows << 32;
}

/* The driver compiles for a target without wgmma. ptx.h retargets, and takes these marks away. */
#define SM_90A "//sm_90a "

#define TIE_4(d, i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define TIE_16(d, i) TIE_4(d, i), TIE_4(d, i + 4), TIE_4(d, i + 8), TIE_4(d, i + 12)
#define TIE_SUMS(d) TIE_16(d, 0), TIE_16(d, 16), TIE_16(d, 32), TIE_16(d, 48)

/* For four warps together: starts sums = a * b + (adds ? sums : 0), on 64 rows and one slice. */
INLINE void wgmma(float *sums, float4 a, ulong b, int adds)
{
    __asm__ volatile(SM_90A
                     "{ .reg .pred adds; setp.ne.b32 adds, %69, 0;"
                     "wgmma.mma_async.sync.aligned.m64n128k8.f32.tf32.tf32 {"
                     "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15,"
                     "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29,"
                     "%30, %31, %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43,"
                     "%44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57,"
                     "%58, %59, %60, %61, %62, %63}, {%64, %65, %66, %67}, %68, adds, 1, 1; }"
                     : TIE_SUMS(sums)
                     : "r"(as_uint(a.x)), "r"(as_uint(a.y)), "r"(as_uint(a.z)), "r"(as_uint(a.w)),
                       "l"(b), "r"(adds));
}

/* Makes the compiler finish a vector here, since nothing may be computed between two wgmma. */
INLINE float4 settled(float4 value)
{
    float x = value.x, y = value.y, z = value.z, w = value.w;

    __asm__ volatile("" : "+f"(x), "+f"(y), "+f"(z), "+f"(w));
    return (float4)(x, y, z, w);
}

/* sums = the product of the stage's pieces. The small terms go first, so that less is cut off. */
INLINE void stage_multiply(local const char *stage, float *sums)
{
    uint lane = get_local_id(0) % WARP, warp = get_local_id(0) / WARP;
    local const float4 *a = (local const float4 *)stage + warp * SLICES * WARP + lane;
    local const char *b_high = stage + A_PIECE_BYTES;
    local const char *b_low = b_high + PART_VECTORS * sizeof(float4);
    float4 a_high[SLICES], a_low[SLICES];

#pragma unroll
    for (int i = 0; i < SLICES; i++) {
        float4 value = a[i * WARP];

        a_high[i] = settled(SPLIT ? high_part(value) : value);
        if (SPLIT)
            a_low[i] = settled(value - a_high[i]);
    }
    __asm__ volatile(SM_90A "wgmma.fence.sync.aligned;" : TIE_SUMS(sums) : : "memory");
#pragma unroll
    for (int i = 0; SPLIT && i < SLICES; i++) {
        wgmma(sums, a_low[i], slice_descriptor(b_high, i), i > 0);
        wgmma(sums, a_high[i], slice_descriptor(b_low, i), true);
    }
#pragma unroll
    for (int i = 0; i < SLICES; i++)
        wgmma(sums, a_high[i], slice_descriptor(b_high, i), SPLIT || i > 0);
    __asm__ volatile(SM_90A "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
                     : TIE_SUMS(sums)
                     :
                     : "memory");
}

/* Of each 8 columns, a lane has two neighbours in one row and the two that lie 8 rows below. */
INLINE void block_update(global float *memory, struct matrix c, struct corner corner,
                         const float *sums, float alpha, float beta)
{
    uint lane = get_local_id(0) % WARP, warp = get_local_id(0) / WARP;

#pragma unroll
    for (int i = 0; i < SUMS / STRIP_MAX; i++) {
        struct strip strip = {corner.row + warp * 16 + i % 2 * 8 + lane / 4,
                              corner.column + i / 2 * 32 + lane % 4 * 2, STRIP_MAX, 2, 8};
        const float *s = sums + i / 2 * 16 + i % 2 * 2;
        float row[STRIP_MAX] = {s[0], s[1], s[4], s[5], s[8], s[9], s[12], s[13]};

        strip_update(memory, c, strip, row, alpha, beta);
    }
}

CREW_KERNEL void multiply(global const float *a_memory, struct matrix a,
                          global const float *b_memory, struct matrix b, global float *c_memory,
                          struct matrix c, float alpha, float beta, global char *scratch,
                          struct panel a_panel, struct panel b_panel)
{
    local struct ring ring;
    struct corner corner = block_corner(c, SLIVER, SLIVER, get_group_id(0));
    float largest_product =
        peak_read(scratch, a_panel, corner.row) * peak_read(scratch, b_panel, corner.column);

    if (block_is_unwanted(c, corner, SLIVER, SLIVER))
        return;
    if (!isless(largest_product * a.columns, LARGEST_SUM)) {
        if (get_local_id(0) == 0)
            atomic_or(fallback_report(scratch), 1);
        plain_multiply((local run *)ring.stages, a_memory, a, b_memory, b, c_memory, c, corner,
                       alpha, beta);
        return;
    }

    struct stream stream = ring_open(&ring, scratch, a_panel, b_panel, corner, pieces_in_sliver(a));
    float sums[SUMS] = {0}, stage_sums[SUMS] = {0};

    if (beta != 0)
        block_prefetch(c_memory, c, corner);

    /* Tensor cores truncate as they add, so only a stage's short sums are left to them. */
    for (uint step = 0; step < stream.steps; step++) {
        stage_multiply(ring_acquire(&ring, stream, step), stage_sums);
        ring_release(&ring, step);
#pragma unroll
        for (int i = 0; i < SUMS; i++)
            sums[i] += stage_sums[i];
    }
    block_update(c_memory, c, corner, sums, alpha, beta);
}
