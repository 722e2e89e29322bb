/*
 * A ring of stages in local memory, through which NVIDIA's copy engine streams a sliver of a and
 * one of b. Needs compute capability 9.0. Follows sliver.cl.
 *
 * A stage holds a piece of a, then one of b. Its barrier `full` completes when they have arrived,
 * and `empty` when every warp is done with them. Work-item 0 orders the copies, LEAD steps ahead.
 */
#define WARP 32
#define STAGE_BYTES (A_PIECE_BYTES + B_PIECE_BYTES)
#define STAGES (192 * 1024 / STAGE_BYTES)

/* One stage of slack lets a warp lag a step behind without holding up work-item 0. */
#define LEAD (STAGES - 2)

/* Seconds' worth of attempts: a barrier that takes longer will never complete. */
#define WAIT_ATTEMPTS (1 << 22)

struct __attribute__((aligned(128))) ring {
    char stages[STAGES][STAGE_BYTES];
    ulong full[STAGES], empty[STAGES];
};

/* The two slivers in global memory. */
struct stream {
    global const char *a, *b;
    uint steps;
};

static uint local_address(local const void *pointer)
{
    return (uint)(size_t)pointer;
}

static void mbarrier_init(local ulong *mbarrier, uint arrivals)
{
    __asm__ volatile("mbarrier.init.shared.b64 [%0], %1;"
                     :
                     : "r"(local_address(mbarrier)), "r"(arrivals)
                     : "memory");
}

/* Waits for the barrier's completion number `round`. Traps rather than hang the device. */
static void mbarrier_wait(local ulong *mbarrier, uint round)
{
#pragma unroll 1
    for (int attempt = 0; attempt < WAIT_ATTEMPTS; attempt++) {
        uint is_complete;

        __asm__ volatile("{ .reg .pred done;"
                         "  mbarrier.try_wait.parity.shared.b64 done, [%1], %2, 2000;"
                         "  selp.u32 %0, 1, 0, done; }"
                         : "=r"(is_complete)
                         : "r"(local_address(mbarrier)), "r"(round % 2)
                         : "memory");
        if (is_complete)
            return;
    }
    __asm__ volatile("trap;");
}

static void bulk_copy(local char *to, global const char *from, uint bytes, local ulong *mbarrier)
{
    __asm__ volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
        :
        : "r"(local_address(to)), "l"((ulong)from), "r"(bytes), "r"(local_address(mbarrier))
        : "memory");
}

INLINE void ring_fill(local struct ring *ring, struct stream stream, uint step)
{
    local char *stage = ring->stages[step % STAGES];
    local ulong *full = &ring->full[step % STAGES];

    if (step >= stream.steps)
        return;
    if (step >= STAGES)
        mbarrier_wait(&ring->empty[step % STAGES], step / STAGES - 1);
    __asm__ volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                     :
                     : "r"(local_address(full)), "r"(STAGE_BYTES)
                     : "memory");
    bulk_copy(stage, stream.a + (ulong)step * A_PIECE_BYTES, A_PIECE_BYTES, full);
    bulk_copy(stage + A_PIECE_BYTES, stream.b + (ulong)step * B_PIECE_BYTES, B_PIECE_BYTES, full);
}

/* For the whole work-group: starts to stream the slivers that meet in its block. */
INLINE struct stream ring_open(local struct ring *ring, global const char *scratch, struct panel a,
                               struct panel b, struct corner corner, uint steps)
{
    struct stream stream = {
        scratch + a.pieces + corner.row / SLIVER * a.pitch * A_PIECE_BYTES,
        scratch + b.pieces + corner.column / SLIVER * b.pitch * B_PIECE_BYTES,
        steps,
    };

    if (get_local_id(0) == 0) {
        for (int i = 0; i < STAGES; i++) {
            mbarrier_init(&ring->full[i], 1);
            mbarrier_init(&ring->empty[i], CREW / WARP);
        }
        __asm__ volatile("fence.proxy.async;" : : : "memory");
        for (uint step = 0; step < LEAD; step++)
            ring_fill(ring, stream, step);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return stream;
}

/* For the whole work-group: calls its block of c to the L2 cache, where the update will want it. */
INLINE void block_prefetch(global const element *memory, struct matrix c, struct corner corner)
{
    const uint line = 128 / sizeof(element);
    bool by_rows = abs(c.column_stride) < abs(c.row_stride);

    for (uint i = get_local_id(0) * line; i < SLIVER * SLIVER; i += CREW * line) {
        long row = corner.row + (by_rows ? i / SLIVER : i % SLIVER);
        long column = corner.column + (by_rows ? i % SLIVER : i / SLIVER);

        if (row < c.rows && column < c.columns && !matrix_is_narrow(c))
            __asm__ volatile("prefetch.global.L2 [%0];"
                             :
                             : "l"((ulong)(memory + matrix_index(c, row, column))));
    }
}

static void warp_converge(void)
{
    __asm__ volatile("bar.warp.sync 0xffffffff;" : : : "memory");
}

/* For a whole warp: the stage of that step, once it has arrived. */
INLINE local const char *ring_acquire(local struct ring *ring, struct stream stream, uint step)
{
    if (get_local_id(0) == 0)
        ring_fill(ring, stream, step + LEAD);
    mbarrier_wait(&ring->full[step % STAGES], step / STAGES);
    warp_converge();
    return ring->stages[step % STAGES];
}

/* For a whole warp, which has finished reading the stage. */
INLINE void ring_release(local struct ring *ring, uint step)
{
    warp_converge();
    if (get_local_id(0) % WARP == 0)
        __asm__ volatile("mbarrier.arrive.shared.b64 _, [%0];"
                         :
                         : "r"(local_address(&ring->empty[step % STAGES]))
                         : "memory");
}
