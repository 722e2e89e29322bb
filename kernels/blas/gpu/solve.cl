/*
 * A whole real trsm in one launch. Follows a micro-kernel, built with SOLVES, whose warps each have
 * 16 whole rows of a block.
 *
 * A work-group finishes one block of x. It multiplies the blocks to its left with t, which is
 * packed beforehand, and solves for the block on the diagonal by substitution. Then it packs its
 * result for the blocks to its right. Blocks are handed out as work-groups start, from left to
 * right, so a work-group only ever waits for one that is running.
 */
#define PIECES_IN_BLOCK (SLIVER / PIECE_DEPTH)

/* Zero at first. */
struct progress {
    uint blocks_taken;
    uint ready[]; /* the pieces that are packed, for each sliver of x */
};

/* A column of t's diagonal block. A spare pair staggers the banks. */
typedef double diagonal_column[SLIVER + 2];

/* Where that many of a lane's sums lie in a row of the block. */
INLINE int sum_column(int j)
{
    return j / 2 * 8 + LANE % 4 * 2 + j % 2;
}

/* For the whole work-group. The diagonal itself becomes its reciprocals. */
INLINE void diagonal_fetch(local diagonal_column *columns, global const real *memory,
                           struct matrix t, long first, bool is_unit)
{
    const int gap = CREW / SLIVER, together = 128 / sizeof(real);
    bool along_k = abs(t.column_stride) < abs(t.row_stride);
    int order = min(t.rows - first, (long)SLIVER);
    int inner = get_local_id(0) % SLIVER, outer = get_local_id(0) / SLIVER;
    int row = along_k ? outer : inner, k = along_k ? inner : outer;
    global const real *corner = memory + matrix_index(t, first, first);
    global const real *from = corner + row * t.row_stride + k * t.column_stride;
    local double *to = &columns[k][row];
    real pivot = is_unit || inner >= order ? 1 : corner[inner * (t.row_stride + t.column_stride)];

    /* The range of `outer` that lies below the diagonal. */
    int begin = along_k ? inner + 1 : 0;
    uint count = inner >= order ? 0 : along_k ? order - begin : inner;

#pragma unroll 1
    for (int turn = outer; turn < SLIVER; turn += together * gap) {
        real values[128 / sizeof(real)];

#pragma unroll
        for (int i = 0; i < together; i++, from += gap * (along_k ? t.row_stride : t.column_stride))
            values[i] = (uint)(turn + i * gap - begin) < count ? *from : 0;
#pragma unroll
        for (int i = 0; i < together; i++, to += along_k ? gap : gap * (SLIVER + 2))
            *to = values[i];
    }
    if (inner % gap == outer)
        columns[inner][inner] = 1.0 / pivot;
}

/* sums = alpha * x - sums. Beyond the matrix, x is zero. */
INLINE void sides_fetch(real sums[SUM_ROWS][SUM_COLUMNS], global const real *memory,
                        struct matrix x, long row, long column, real alpha)
{
#pragma unroll
    for (int i = 0; i < SUM_ROWS; i++) {
        global const real *first = memory + matrix_index(x, row + 8 * i, column);
        int width = matrix_span(x, row + 8 * i, column).end;

#pragma unroll
        for (int j = 0; j < SUM_COLUMNS; j++) {
            int place = j / 2 * 8 + j % 2;

            sums[i][j] = alpha * (place < width ? first[place * x.column_stride] : 0) - sums[i][j];
        }
    }
}

INLINE double double_take(double value, uint lane)
{
    uint2 words = as_uint2(value);

    return as_double((uint2)(warp_take(words.x, lane), warp_take(words.y, lane)));
}

/* For a lane's two sums of a row, from which all earlier unknowns are gone. */
INLINE double2 pair_solve(const double *sums, double2 first_column, double second_reciprocal)
{
    double first = sums[0] * first_column.x;

    return (double2)(first, fma(-first_column.y, first, sums[1]) * second_reciprocal);
}

/* For a whole warp: solves for 8 unknowns, which are the sums `own` and `own + 1` of four lanes. */
INLINE void tile_solve(double sums[SUM_ROWS][SUM_COLUMNS], local const diagonal_column *columns,
                       int own)
{
    int row = sum_column(own);
    double2 first_column = *(local const double2 *)&columns[row][row];
    double second_reciprocal = columns[row + 1][row + 1];

#pragma unroll
    for (int owner = 0; owner < 3; owner++) {
        double2 left = *(local const double2 *)&columns[own * 4 + owner * 2][row];
        double2 right = *(local const double2 *)&columns[own * 4 + owner * 2 + 1][row];

#pragma unroll
        for (int i = 0; i < SUM_ROWS; i++) {
            double2 pair = pair_solve(&sums[i][own], first_column, second_reciprocal);
            double first = double_take(pair.x, LANE / 4 * 4 + owner);
            double second = double_take(pair.y, LANE / 4 * 4 + owner);
            double2 rest =
                fma(-right, second, fma(-left, first, (double2)(sums[i][own], sums[i][own + 1])));

            sums[i][own] = LANE % 4 > owner ? rest.x : sums[i][own];
            sums[i][own + 1] = LANE % 4 > owner ? rest.y : sums[i][own + 1];
        }
    }
#pragma unroll
    for (int i = 0; i < SUM_ROWS; i++) {
        double2 pair = pair_solve(&sums[i][own], first_column, second_reciprocal);

        sums[i][own] = pair.x;
        sums[i][own + 1] = pair.y;
    }
}

/* For a whole warp. Floats too are solved as doubles, which tensor cores can remove from the rest.
 */
INLINE void block_substitute(real sums[SUM_ROWS][SUM_COLUMNS], local const diagonal_column *columns)
{
    double wide[SUM_ROWS][SUM_COLUMNS];

#pragma unroll
    for (int i = 0; i < SUM_ROWS * SUM_COLUMNS; i++)
        wide[i % 2][i / 2] = sums[i % 2][i / 2];
#pragma unroll
    for (int own = 0; own < SUM_COLUMNS; own += 2) {
        local const diagonal_column *pair = columns + sum_column(own);

        tile_solve(wide, columns, own);

        double2 left = {-wide[0][own], -wide[1][own]},
                right = {-wide[0][own + 1], -wide[1][own + 1]};
#pragma unroll
        for (int j = 0; j < SUM_COLUMNS; j += 2)
            if (j > own)
                mma_fp64(&wide[0][j], &wide[1][j], left, right,
                         (double2)(pair[0][j * 4 + LANE / 4], pair[1][j * 4 + LANE / 4]));
    }
#pragma unroll
    for (int i = 0; i < SUM_ROWS * SUM_COLUMNS; i++)
        sums[i % 2][i / 2] = wide[i % 2][i / 2];
}

/* For the whole work-group: packs the block, and then sets `ready` to `count`. */
INLINE void block_publish(real sums[SUM_ROWS][SUM_COLUMNS], uint warp, local piece_row *pieces,
                          local uint2 *votes, global char *target, global uint *ready, uint count)
{
#pragma unroll
    for (int i = 0; i < SUM_ROWS * SUM_COLUMNS; i++) {
        int j = i / 2, piece = j * 4 / PIECE_DEPTH;

        pieces[piece * SLIVER + warp * 16 + i % 2 * 8 + LANE / 4]
              [sum_column(j) - piece * PIECE_DEPTH] = sums[i % 2][j];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 1
    for (int i = 0; i < PIECES_IN_BLOCK; i++)
        piece_pack(pieces + i * SLIVER, votes + i * (CREW / WARP), target + i * PIECE_BYTES, false);
    global_proxy_fence();
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (get_local_id(0) == 0)
        __asm__ volatile("st.release.gpu.global.u32 [%0], %1;"
                         :
                         : "l"((ulong)ready), "r"(count)
                         : "memory");
}

/*
 * For a whole warp: waits until that many pieces are packed, and returns how many are. It traps
 * rather than hang the device. If a single lane waited, the compiler would no longer trust the warp
 * to stay together, and every step would take a quarter longer.
 */
INLINE uint pieces_await(global const uint *ready, uint count)
{
    uint seen = 0;

#pragma unroll 1
    for (int attempt = 0; seen < count; attempt++) {
        if (attempt == 8 * WAIT_ATTEMPTS)
            __asm__ volatile("trap;");
        __asm__ volatile("ld.acquire.gpu.global.u32 %0, [%1];"
                         : "=r"(seen)
                         : "l"((ulong)ready)
                         : "memory");
        seen = warp_take(seen, 0);
    }
    global_proxy_fence();
    return seen;
}

/* Each row of x becomes alpha * inverse(t) * row, for a lower triangle t. */
CREW_KERNEL void solve(global const real *t_memory, struct matrix t, global real *x_memory,
                       struct matrix x, real alpha, int is_unit, global char *scratch,
                       struct panel x_panel, struct panel t_panel, ulong progress_byte)
{
    local struct ring ring;
    local uint2 votes[PIECES_IN_BLOCK * CREW / WARP];
    local uint number;
    global struct progress *progress = (global struct progress *)(scratch + progress_byte);

    if (get_local_id(0) == 0)
        number = atomic_inc(&progress->blocks_taken);
    barrier(CLK_LOCAL_MEM_FENCE);

    struct matrix turned = {.rows = x.columns, .columns = x.rows};
    uint warp = warp_index();
    struct corner place = block_corner(turned, SLIVER, SLIVER, 1, warp_take(number, 0));
    struct corner corner = {place.column, place.row}, diagonal = {place.row, place.row};
    uint sliver = corner.row / SLIVER, steps = corner.column / PIECE_DEPTH, fallbacks = 0;
    struct stream stream = {panel_piece(scratch, x_panel, sliver, 0),
                            panel_piece(scratch, t_panel, corner.column / SLIVER, 0), steps};
    long row = corner.row + warp * 16 + LANE / 4, column = corner.column + LANE % 4 * 2;
    real sums[SUM_ROWS][SUM_COLUMNS] = {{0}};

    uint ready = pieces_await(&progress->ready[sliver], min(steps, (uint)STAGES));

    ring_open(&ring, stream);
#pragma unroll 1
    for (uint step = 0; step < steps; step++) {
        /* Any earlier, and the streams would push them out of the cache again. */
        if (step + 2 * PIECES_IN_BLOCK == steps) {
            block_prefetch(x_memory, x, corner);
            block_prefetch(t_memory, t, diagonal);
        }
        if (ready < min(steps, step + STAGES + 1)) /* this step orders that piece */
            ready = pieces_await(&progress->ready[sliver], min(steps, step + STAGES + 1));
        fallbacks |= step_multiply(&ring, stream, step, warp, NO_LAG, sums);
    }
    sides_fetch(sums, x_memory, x, row, column, alpha);

    /* The ring is idle from here on, and lends its memory. */
    barrier(CLK_LOCAL_MEM_FENCE);
    diagonal_fetch((local diagonal_column *)ring.stages, t_memory, t, corner.column, is_unit);
    barrier(CLK_LOCAL_MEM_FENCE);
    block_substitute(sums, (local const diagonal_column *)ring.stages);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (corner.column + SLIVER < x.columns)
        block_publish(sums, warp, (local piece_row *)ring.stages, votes,
                      panel_piece(scratch, x_panel, sliver, steps), &progress->ready[sliver],
                      steps + PIECES_IN_BLOCK);
    if (get_local_id(0) == 0)
        fallbacks_report(scratch, fallbacks);
#pragma unroll
    for (int i = 0; i < SUM_ROWS; i++) {
#pragma unroll
        for (int j = 0; j < SUM_COLUMNS; j += STRIP_MAX)
            pairs_update(x_memory, x, row + i * 8, column, sums[i], j, 1, 0);
    }
}
