/*
 * A ring of stages in local memory, through which NVIDIA's copy engine streams a sliver of a and
 * one of b. Follows hopper.cl and sliver.cl.
 *
 * A stage holds a piece of a, then one of b. Its barrier `full` completes when they have arrived.
 * The last warp to leave a stage orders its next pieces, so no warp ever waits for another.
 */
#define STAGE_BYTES (2 * PIECE_BYTES)
#define STAGES 3

struct __attribute__((aligned(128))) ring {
    char stages[STAGES][STAGE_BYTES];
    ulong full[STAGES];
    uint departures[STAGES];
};

/* The two slivers in global memory. */
struct stream {
    global const char *a, *b;
    uint steps;
};

INLINE void ring_fill(local struct ring *ring, struct stream stream, uint step)
{
    local char *stage = ring->stages[step % STAGES];
    local ulong *full = &ring->full[step % STAGES];

    mbarrier_expect(full, STAGE_BYTES);
    bulk_copy(stage, stream.a + (ulong)step * PIECE_BYTES, PIECE_BYTES, full);
    bulk_copy(stage + PIECE_BYTES, stream.b + (ulong)step * PIECE_BYTES, PIECE_BYTES, full);
}

/* For the whole work-group. */
INLINE void ring_open(local struct ring *ring, struct stream stream)
{
    if (get_local_id(0) == 0) {
        for (int i = 0; i < STAGES; i++) {
            mbarrier_init(&ring->full[i], 1);
            ring->departures[i] = 0;
        }
        local_proxy_fence();
#pragma unroll 1
        for (uint step = 0; step < min(stream.steps, (uint)STAGES); step++)
            ring_fill(ring, stream, step);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

/* For a whole warp: the stage of that step, once it has arrived. */
INLINE local char *ring_acquire(local struct ring *ring, uint step)
{
    mbarrier_wait(&ring->full[step % STAGES], step / STAGES);
    warp_converge();
    return ring->stages[step % STAGES];
}

/* For a whole warp, which has finished reading the stage. */
INLINE void ring_release(local struct ring *ring, struct stream stream, uint step)
{
    warp_converge();
    if (LANE == 0 && step + STAGES < stream.steps) {
        uint earlier;

        __asm__ volatile("atom.shared.inc.u32 %0, [%1], %2;"
                         : "=r"(earlier)
                         : "r"(local_address(&ring->departures[step % STAGES])),
                           "n"(CREW / WARP - 1)
                         : "memory");
        if (earlier == CREW / WARP - 1)
            ring_fill(ring, stream, step + STAGES);
    }
    warp_converge();
}

/* For the whole work-group: calls a block to the L2 cache, where it will be wanted. */
INLINE void block_prefetch(global const element *memory, struct matrix c, struct corner corner)
{
    const uint line = 128 / sizeof(element);
    bool by_rows = abs(c.column_stride) < abs(c.row_stride);

    for (uint i = get_local_id(0) * line; i < SLIVER * BLOCK_WIDTH; i += CREW * line) {
        long row = corner.row + (by_rows ? i / BLOCK_WIDTH : i % SLIVER);
        long column = corner.column + (by_rows ? i % BLOCK_WIDTH : i / SLIVER);

        if (row < c.rows && column < c.columns)
            __asm__ volatile("prefetch.global.L2 [%0];"
                             :
                             : "l"((ulong)(memory + matrix_index(c, row, column))));
    }
}
