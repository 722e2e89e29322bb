/*
 * float64 GEMM on NVIDIA's tensor cores, whose double-precision multiply-adds round as IEEE 754
 * says and take any value. b comes transposed. Follows block.cl, sliver.cl and ring.cl.
 *
 * An instruction multiplies a fragment of a, 16 by 8, with one of b, 8 by 8. Each lane of the warp
 * holds the elements in row lane / 4 and column lane % 4 of every 8 by 4 part. Pieces are packed
 * in just that order, so a warp reads each vector from local memory as one contiguous line.
 */
#define SLICES (PIECE_DEPTH / 8)

/* The eight warps stand two by four, and each has 64 by 32 elements of the block. */
#define A_FRAGMENTS 4
#define B_FRAGMENTS 4

CREW_KERNEL void pack_a(global const double *memory, struct matrix a, global char *scratch,
                        struct panel panel)
{
    local piece_row piece[SLIVER];
    global double2 *packed = piece_target(scratch, panel, a, A_PIECE_BYTES);

    piece_gather(piece, memory, a);
    for (uint i = get_local_id(0); i < SLIVER * PIECE_DEPTH / 2; i += CREW) {
        uint row = i / WARP / (2 * SLICES) * 16 + i % WARP / 4;
        uint k = i / WARP % (2 * SLICES) * 4 + i % 4;

        packed[i] = (double2)(piece[row][k], piece[row + 8][k]);
    }
}

CREW_KERNEL void pack_b(global const double *memory, struct matrix b, global char *scratch,
                        struct panel panel)
{
    local piece_row piece[SLIVER];
    global double2 *packed = piece_target(scratch, panel, b, B_PIECE_BYTES);

    piece_gather(piece, memory, b);
    for (uint i = get_local_id(0); i < SLIVER * PIECE_DEPTH / 2; i += CREW) {
        uint row = i / WARP / SLICES * 8 + i % WARP / 4;
        uint k = i / WARP % SLICES * 8 + i % 4;

        packed[i] = (double2)(piece[row][k], piece[row][k + 4]);
    }
}

/* A lane's sums are two neighbours in an upper row, and the two that lie 8 rows below. */
INLINE void mma(double *upper, double *lower, double2 a_left, double2 a_right, double2 b)
{
    __asm__("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64"
            "  {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+d"(upper[0]), "+d"(upper[1]), "+d"(lower[0]), "+d"(lower[1])
            : "d"(a_left.x), "d"(a_left.y), "d"(a_right.x), "d"(a_right.y), "d"(b.x), "d"(b.y));
}

/* `a` and `b` point at the lane's first vectors. */
INLINE void stage_multiply(local const double2 *a, local const double2 *b,
                           double sums[2 * A_FRAGMENTS][2 * B_FRAGMENTS])
{
#pragma unroll
    for (int slice = 0; slice < SLICES; slice++) {
#pragma unroll
        for (int i = 0; i < A_FRAGMENTS; i++) {
            double2 left = a[(i * SLICES + slice) * 2 * WARP];
            double2 right = a[(i * SLICES + slice) * 2 * WARP + WARP];

#pragma unroll
            for (int j = 0; j < B_FRAGMENTS; j++)
                mma(&sums[2 * i][2 * j], &sums[2 * i + 1][2 * j], left, right,
                    b[(j * SLICES + slice) * WARP]);
        }
    }
}

CREW_KERNEL void multiply(global const double *a_memory, struct matrix a,
                          global const double *b_memory, struct matrix b, global double *c_memory,
                          struct matrix c, double alpha, double beta, global char *scratch,
                          struct panel a_panel, struct panel b_panel)
{
    local struct ring ring;
    uint lane = get_local_id(0) % WARP, warp = get_local_id(0) / WARP;
    uint a_first = warp % 2 * A_FRAGMENTS, b_first = warp / 2 * B_FRAGMENTS;
    struct corner corner = block_corner(c, SLIVER, SLIVER, get_group_id(0));

    if (block_is_unwanted(c, corner, SLIVER, SLIVER))
        return;

    struct stream stream = ring_open(&ring, scratch, a_panel, b_panel, corner, pieces_in_sliver(a));
    double sums[2 * A_FRAGMENTS][2 * B_FRAGMENTS] = {{0}};

    if (beta != 0)
        block_prefetch(c_memory, c, corner);
    for (uint step = 0; step < stream.steps; step++) {
        local const char *stage = ring_acquire(&ring, stream, step);
        local const double2 *a_piece = (local const double2 *)stage;
        local const double2 *b_piece = (local const double2 *)(stage + A_PIECE_BYTES);

        stage_multiply(a_piece + a_first * SLICES * 2 * WARP + lane,
                       b_piece + b_first * SLICES * WARP + lane, sums);
        ring_release(&ring, step);
    }

#pragma unroll
    for (int i = 0; i < 2 * A_FRAGMENTS; i++) {
        struct strip strip = {corner.row + a_first * 16 + i * 8 + lane / 4,
                              corner.column + b_first * 8 + lane % 4 * 2, 2 * B_FRAGMENTS, 2, 8};

        strip_update(c_memory, c, strip, sums[i], alpha, beta);
    }
}
