/*
 * The micro-kernel for double precision on Hopper's tensor cores, whose multiply-adds round as
 * IEEE 754 says and take any value. Follows ring.cl.
 *
 * An instruction multiplies a fragment of a, 16 by 8, with one of b, 8 by 8. Each lane of the warp
 * holds the elements in row lane / 4 and column lane % 4 of every 8 by 4 part. Pieces are packed
 * in just that order, so a warp reads each vector from local memory as one contiguous line.
 */
#define SLICES (PIECE_DEPTH / 8)

/* A warp with 64 by 32 sums reads the least. To solve, it needs whole rows of the block. */
#define SUM_ROWS (SOLVES ? 2 : 8)
#define SUM_COLUMNS (SOLVES ? 32 : 8)

/* For the whole work-group. */
INLINE void piece_pack(local const piece_row *piece, local uint2 *votes, global char *target,
                       bool is_b)
{
    global double2 *packed = (global double2 *)target;

#pragma unroll
    for (uint n = 0; n < SLIVER * PIECE_DEPTH / 2 / CREW; n++) {
        uint i = n * CREW + get_local_id(0), line = i / WARP;
        uint row = (is_b ? line / SLICES * 8 : line / (2 * SLICES) * 16) + LANE / 4;
        uint k = (is_b ? line % SLICES * 8 : line % (2 * SLICES) * 4) + LANE % 4;

        packed[i] = (double2)(piece[row][k], is_b ? piece[row][k + 4] : piece[row + 8][k]);
    }
}

/* `a` and `b` point at the warp's first vectors. */
INLINE void step_in_fragments(local const double2 *a, local const double2 *b,
                              double sums[SUM_ROWS][SUM_COLUMNS])
{
#pragma unroll
    for (int slice = 0; slice < SLICES; slice++) {
#pragma unroll
        for (int i = 0; i < SUM_ROWS / 2; i++) {
            double2 left = a[(i * SLICES + slice) * 2 * WARP + LANE];
            double2 right = a[(i * SLICES + slice) * 2 * WARP + WARP + LANE];

#pragma unroll
            for (int j = 0; j < SUM_COLUMNS / 2; j++)
                mma_fp64(&sums[2 * i][2 * j], &sums[2 * i + 1][2 * j], left, right,
                         b[(j * SLICES + slice) * WARP + LANE]);
        }
    }
}

/* Likewise. The lag is counted from the warp's first row of b. */
INLINE void step_in_plain(local const double *a, local const double *b, int lag,
                          double sums[SUM_ROWS][SUM_COLUMNS])
{
#pragma unroll 1
    for (int k = 0; k < min(PIECE_DEPTH, lag + 4 * SUM_COLUMNS); k++) {
        local const double *a_at = a + (k / 4 * WARP + LANE / 4 * 4 + k % 4) * 2;
        local const double *b_at = b + (k / 8 * WARP + LANE % 4 * 8 + k % 4) * 2 + k / 4 % 2;

#pragma unroll
        for (int j = 0; j < SUM_COLUMNS; j++) {
            double factor = b_at[(j / 2 * SLICES * WARP + j % 2 * 4) * 2];

#pragma unroll
            for (int i = 0; i < SUM_ROWS; i++) {
                double sum = fma(a_at[i / 2 * SLICES * 4 * WARP + i % 2], factor, sums[i][j]);

                sums[i][j] =
                    lag_admits(lag, j / 2 * 8 + LANE % 4 * 2 + j % 2, k) ? sum : sums[i][j];
            }
        }
    }
}

/* For the whole work-group: adds one step's products to the sums. Nothing falls back. */
INLINE uint step_multiply(local struct ring *ring, struct stream stream, uint step, uint warp,
                          int lag, double sums[SUM_ROWS][SUM_COLUMNS])
{
    const uint warps_down = SLIVER / 8 / SUM_ROWS;
    uint row = warp % warps_down * 8 * SUM_ROWS, column = warp / warps_down * 4 * SUM_COLUMNS;
    local const char *stage = ring_acquire(ring, step);
    local const double *a = (local const double *)stage + row * PIECE_DEPTH;
    local const double *b = (local const double *)(stage + PIECE_BYTES) + column * PIECE_DEPTH;

    if (SOLVES || lag + (int)column >= NO_LAG)
        step_in_fragments((local const double2 *)a, (local const double2 *)b, sums);
    else
        step_in_plain(a, b, lag + column, sums);
    ring_release(ring, stream, step);
    return 0;
}
