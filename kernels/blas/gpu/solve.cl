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

/* The blocks of so many columns start together, and share their sliver of x in the cache. */
#define ABREAST 2

/* Zero at first. */
struct progress {
    uint blocks_taken;
    uint ready[]; /* the pieces that are packed, for each sliver of x */
};

/* A column of t's diagonal block. A spare pair staggers the banks. */
typedef real diagonal_column[SLIVER + 2];
typedef JOIN(REAL, 2) real_pair;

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
    local real *to = &columns[k][row];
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
        columns[inner][inner] = element_reciprocal(pivot);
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

INLINE real real_take(real value, uint lane)
{
#if DOUBLE
    return as_double(
        (uint2)(warp_take(as_uint2(value).x, lane), warp_take(as_uint2(value).y, lane)));
#else
    return as_float(warp_take(as_uint(value), lane));
#endif
}

/* For a whole warp: finishes sum `own` of the lanes numbered `owner`, and removes it from the rest.
 */
INLINE void unknown_eliminate(real sums[SUM_ROWS][SUM_COLUMNS],
                              local const diagonal_column *columns, int own, int owner)
{
    int k = own / 2 * 8 + owner * 2 + own % 2;
    real factors[SUM_COLUMNS];

#pragma unroll
    for (int j = 0; j < SUM_COLUMNS; j += 2) {
        real_pair pair = *(local const real_pair *)&columns[k][sum_column(j)];

        factors[j] = pair.x;
        factors[j + 1] = pair.y;
    }
#pragma unroll
    for (int i = 0; i < SUM_ROWS; i++) {
        real unknown = real_take(sums[i][own] * factors[own], LANE / 4 * 4 + owner);

#pragma unroll
        for (int j = 0; j < SUM_COLUMNS; j++)
            if (j / 2 > own / 2 || (j / 2 == own / 2 && sum_column(j) > k))
                sums[i][j] = fma(-factors[j], unknown, sums[i][j]);
        sums[i][own] = LANE % 4 == owner ? unknown : sums[i][own];
    }
}

INLINE void block_substitute(real sums[SUM_ROWS][SUM_COLUMNS], local const diagonal_column *columns)
{
#pragma unroll
    for (int own = 0; own < SUM_COLUMNS; own += 2) {
#pragma unroll 1
        for (int owner = 0; owner < 4; owner++) {
            unknown_eliminate(sums, columns, own, owner);
            unknown_eliminate(sums, columns, own + 1, owner);
        }
    }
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
    proxy_fence();
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (get_local_id(0) == 0)
        __asm__ volatile("st.release.gpu.global.u32 [%0], %1;"
                         :
                         : "l"((ulong)ready), "r"(count)
                         : "memory");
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
    struct corner place = block_corner(turned, SLIVER, SLIVER, ABREAST, warp_take(number, 0));
    struct corner corner = {place.column, place.row}, diagonal = {place.row, place.row};
    uint sliver = corner.row / SLIVER, steps = corner.column / PIECE_DEPTH, fallbacks = 0;
    struct stream stream = {panel_piece(scratch, x_panel, sliver, 0),
                            panel_piece(scratch, t_panel, corner.column / SLIVER, 0), steps,
                            &progress->ready[sliver]};
    long row = corner.row + warp * 16 + LANE / 4, column = corner.column + LANE % 4 * 2;
    real sums[SUM_ROWS][SUM_COLUMNS] = {{0}};

    ring_open(&ring, stream);
#pragma unroll 1
    for (uint step = 0; step < steps; step++) {
        /* Any earlier, and the streams would push them out of the cache again. */
        if (step + 2 * PIECES_IN_BLOCK == steps) {
            block_prefetch(x_memory, x, corner);
            block_prefetch(t_memory, t, diagonal);
        }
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
