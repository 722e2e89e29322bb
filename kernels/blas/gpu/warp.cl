/* What the warps of NVIDIA's GPUs can do, from compute capability 8.0 on. Follows parts.cl. */
#define WARP 32
#define LANE ((uint)get_local_id(0) % WARP)

INLINE uint local_address(local const void *pointer)
{
    return (uint)(size_t)pointer;
}

INLINE void warp_converge(void)
{
    __asm__ volatile("bar.warp.sync 0xffffffff;" : : : "memory");
}

/* The value that another lane has. */
INLINE uint warp_take(uint value, uint lane)
{
    __asm__ volatile("shfl.sync.idx.b32 %0, %0, %1, 31, 0xffffffff;" : "+r"(value) : "r"(lane));
    return value;
}

/* In its work-group. The shuffle tells the compiler that all lanes agree. */
INLINE uint warp_index(void)
{
    return warp_take((uint)get_local_id(0) / WARP, 0);
}

INLINE uint warp_max(uint value)
{
    __asm__ volatile("redux.sync.max.u32 %0, %0, 0xffffffff;" : "+r"(value));
    return value;
}

/* Two floats, rounded to float16, in one word. */
INLINE uint halves_from(float first, float second)
{
    uint word;

    __asm__("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(first), "f"(second));
    return word;
}

/* A TF32 value is a float with 11 significant bits. The tensor cores ignore the other 13. */
#define TF32_SURPLUS 0x1fffu

/* From this magnitude up, what is left of a float beside its high part is no subnormal. */
#define TF32_SMALLEST 0x1p-102f

INLINE float tf32_high(float value)
{
    return as_float((as_uint(value) + (TF32_SURPLUS + 1) / 2) & ~TF32_SURPLUS);
}

/*
 * For a whole warp: sums + a * transposed b, where a is 16 by 8 and b is 8 by 8. Lane 4 g + t has
 * a's (g, t), (g + 8, t), (g, t + 4) and (g + 8, t + 4), and b's (g, t) and (g, t + 4). Its sums
 * are columns 2 t and 2 t + 1 of row g, and then of row g + 8.
 */
INLINE float4 mma_tf32(float4 a, float2 b, float4 sums)
{
    float x = sums.x, y = sums.y, z = sums.z, w = sums.w;

    __asm__ volatile("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
                     "  {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                     : "+f"(x), "+f"(y), "+f"(z), "+f"(w)
                     : "r"(as_uint(a.x)), "r"(as_uint(a.y)), "r"(as_uint(a.z)), "r"(as_uint(a.w)),
                       "r"(as_uint(b.x)), "r"(as_uint(b.y)));
    return (float4)(x, y, z, w);
}

/*
 * Updates c with STRIP_MAX of a lane's sums in one row, from `first` on. The tensor cores leave a
 * lane two neighbouring reals of every 8, the first of which belongs to `column`.
 */
INLINE void pairs_update(global element *memory, struct matrix c, long row, long column,
                         const real *sums, int first, element alpha, element beta)
{
    const int reals = 1 + COMPLEX;
    struct strip strip = {row, column + first * 4 / reals, STRIP_MAX / reals, 2 / reals, 8 / reals};
    element values[STRIP_MAX];

#pragma unroll
    for (int i = 0; i < STRIP_MAX / reals; i++)
#if COMPLEX
        values[i] = (element)(sums[first + 2 * i], sums[first + 2 * i + 1]);
#else
        values[i] = sums[first + i];
#endif
    strip_update(memory, c, strip, values, alpha, beta);
}
