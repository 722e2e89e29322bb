/* Instructions of compute capability 9.0: barriers in local memory, and wgmma. Follows warp.cl. */

/* Seconds' worth of attempts: a wait that takes longer will never end. */
#define WAIT_ATTEMPTS (1 << 22)

INLINE void mbarrier_init(local ulong *mbarrier, uint arrivals)
{
    __asm__ volatile("mbarrier.init.shared.b64 [%0], %1;"
                     :
                     : "r"(local_address(mbarrier)), "r"(arrivals)
                     : "memory");
}

INLINE void mbarrier_arrive(local ulong *mbarrier)
{
    __asm__ volatile("mbarrier.arrive.shared.b64 _, [%0];"
                     :
                     : "r"(local_address(mbarrier))
                     : "memory");
}

/* Arrives, and makes the barrier wait for copies of that many bytes too. */
INLINE void mbarrier_expect(local ulong *mbarrier, uint bytes)
{
    __asm__ volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                     :
                     : "r"(local_address(mbarrier)), "r"(bytes)
                     : "memory");
}

/* Waits for the barrier's completion number `round`. Traps rather than hang the device. */
INLINE void mbarrier_wait(local ulong *mbarrier, uint round)
{
    __asm__ volatile("{ .reg .pred done, patient; .reg .b32 attempt;\n"
                     "  mbarrier.try_wait.parity.shared.b64 done, [%0], %1;\n"
                     "  @done bra DONE;\n"
                     "  mov.b32 attempt, 0;\n"
                     "AGAIN:\n"
                     "  mbarrier.try_wait.parity.shared.b64 done, [%0], %1, 2000;\n"
                     "  @done bra DONE;\n"
                     "  add.u32 attempt, attempt, 1;\n"
                     "  setp.lt.u32 patient, attempt, %2;\n"
                     "  @patient bra AGAIN;\n"
                     "  trap;\n"
                     "DONE: }"
                     :
                     : "r"(local_address(mbarrier)), "r"(round % 2), "n"(WAIT_ATTEMPTS)
                     : "memory");
}

/* By the copy engine, which tells the barrier. */
INLINE void bulk_copy(local char *to, global const char *from, uint bytes, local ulong *mbarrier)
{
    __asm__ volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
        :
        : "r"(local_address(to)), "l"((ulong)from), "r"(bytes), "r"(local_address(mbarrier))
        : "memory");
}

/* These order ordinary accesses with those of the copy engine and the tensor cores. */
INLINE void local_proxy_fence(void)
{
    __asm__ volatile("fence.proxy.async.shared::cta;" : : : "memory");
}

INLINE void global_proxy_fence(void)
{
    __asm__ volatile("fence.proxy.async.global;" : : : "memory");
}

#pragma OPENCL EXTENSION cl_khr_fp64 : enable

/*
 * Like mma_tf32, but rounds as IEEE 754 says and takes any value. A lane's sums are two neighbours
 * in an upper row, and the two that lie 8 rows below.
 */
INLINE void mma_fp64(double *upper, double *lower, double2 a_left, double2 a_right, double2 b)
{
    __asm__("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64"
            "  {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+d"(upper[0]), "+d"(upper[1]), "+d"(lower[0]), "+d"(lower[1])
            : "d"(a_left.x), "d"(a_left.y), "d"(a_right.x), "d"(a_right.y), "d"(b.x), "d"(b.y));
}

/* The driver compiles for a target without wgmma. ptx.h retargets, and takes these marks away. */
#define SM_90A "//sm_90a "

/*
 * Tells wgmma where an operand begins in local memory, and the two distances within it, all in
 * units of 16 bytes.
 */
INLINE ulong wgmma_descriptor(uint start, uint leading, uint stride)
{
    return as_ulong((uint2)(start + (leading << 16), stride));
}

INLINE uint wgmma_start(local const void *operand)
{
    return local_address(operand) % (1 << 18) / 16;
}

/* The operands for a lane's sums, which are `d[2][...]`: a row, and the one that lies 8 below. */
#define SUM_REGISTER "+f"
#define TIE_2(d, i) SUM_REGISTER(d[i]), SUM_REGISTER(d[i + 1])
#define TIE_4(d, i) TIE_2(d[0], i), TIE_2(d[1], i)
#define TIE_16(d, i) TIE_4(d, i), TIE_4(d, i + 2), TIE_4(d, i + 4), TIE_4(d, i + 6)
#define TIE_32(d, i) TIE_16(d, i), TIE_16(d, i + 8)
#define TIE_64(d, i) TIE_32(d, i), TIE_32(d, i + 16)
#define TIE_128(d) TIE_64(d, 0), TIE_64(d, 32)

#define FIRST_32_OPERANDS                                                                        \
    "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, " \
    "%20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define FIRST_64_OPERANDS                                                      \
    FIRST_32_OPERANDS                                                          \
    ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, " \
    "%46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define SECOND_64_OPERANDS                                                                       \
    "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, " \
    "%82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98, %99, " \
    "%100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113, %114, " \
    "%115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
