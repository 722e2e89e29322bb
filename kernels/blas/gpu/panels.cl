/*
 * GEMM as packing plus a micro-kernel, which this file follows. b comes transposed.
 *
 * A micro-kernel has piece_pack and step_multiply. Each of its lanes has SUM_ROWS by SUM_COLUMNS
 * sums: one row of every 8, and two neighbouring columns of every 8. Its warps fill the block
 * downwards first.
 */
#define WARPS_DOWN (SLIVER / 8 / SUM_ROWS)

INLINE void pack(local piece_row *piece, local uint2 *votes, global const element *memory,
                 struct matrix matrix, global char *scratch, struct panel panel, bool is_b,
                 bool is_unit)
{
    if (panel.marks && !*(global const uint *)scratch)
        return;

    global char *target = piece_gather(piece, memory, matrix, scratch, panel, is_b, is_unit);

    if (target)
        piece_pack(piece, votes, target, is_b);
}

CREW_KERNEL void pack_a(global const element *memory, struct matrix a, global char *scratch,
                        struct panel panel, int is_unit)
{
    local piece_row piece[SLIVER];
    local uint2 votes[CREW / WARP];

    pack(piece, votes, memory, a, scratch, panel, false, false);
}

CREW_KERNEL void pack_b(global const element *memory, struct matrix b, global char *scratch,
                        struct panel panel, int is_unit)
{
    local piece_row piece[SLIVER];
    local uint2 votes[CREW / WARP];

    pack(piece, votes, memory, b, scratch, panel, true, is_unit);
}

INLINE void block_update(global element *memory, struct matrix c, struct corner corner, uint warp,
                         real sums[SUM_ROWS][SUM_COLUMNS], element alpha, element beta)
{
    long row = corner.row + warp % WARPS_DOWN * 8 * SUM_ROWS + LANE / 4;
    long column = corner.column + (warp / WARPS_DOWN * 4 * SUM_COLUMNS + LANE % 4 * 2) / REALS;

#pragma unroll
    for (int i = 0; i < SUM_ROWS; i++) {
#pragma unroll
        for (int j = 0; j < SUM_COLUMNS; j += STRIP_MAX)
            pairs_update(memory, c, row + i * 8, column, sums[i], j, alpha, beta);
    }
}

/* A triangular b is a whole lower triangle, and k is not cut. */
CREW_KERNEL void multiply(global element *c_memory, struct matrix c_batch, element alpha,
                          element beta, global char *scratch, struct panel a_panel,
                          struct panel b_panel, struct cut cut, int is_triangular)
{
    local struct ring ring;
    uint group = get_group_id(0), blocks = block_count(c_batch, SLIVER, BLOCK_WIDTH);
    uint part = group / blocks, first_step = part * cut.part_steps, warp = warp_index();
    struct matrix c = matrix_member(c_batch, part);
    struct corner corner = block_corner(c, SLIVER, BLOCK_WIDTH, BAND, group % blocks);
    uint steps = cut_steps(cut, part), diagonal_step = steps + 1;

    if (block_is_unwanted(c, corner, SLIVER, BLOCK_WIDTH))
        return;
    if (a_panel.marks && !warp_take(scratch[a_panel.marks + corner.row / SLIVER] |
                                        scratch[b_panel.marks + corner.column / SLIVER],
                                    0))
        return;
    if (is_triangular) { /* the longest sums go first */
        corner.column = (c.columns - 1) / BLOCK_WIDTH * BLOCK_WIDTH - corner.column;
        diagonal_step = corner.column / STEP_DEPTH;
        steps = min(steps, diagonal_step + SLIVER / PIECE_DEPTH);
    }

    struct stream stream = {panel_piece(scratch, a_panel, corner.row / SLIVER, first_step),
                            panel_piece(scratch, b_panel, corner.column / BLOCK_WIDTH, first_step),
                            steps};
    real sums[SUM_ROWS][SUM_COLUMNS] = {{0}};
    uint fallbacks = 0;

    ring_open(&ring, stream);
    if (!element_equals(beta, 0))
        block_prefetch(c_memory, c, corner);
#pragma unroll 1
    for (uint step = 0; step < steps; step++) {
        int lag = min((int)(diagonal_step - step), 1) * PIECE_DEPTH;

        fallbacks |= step_multiply(&ring, stream, step, warp, lag, sums);
    }
    if (get_local_id(0) == 0)
        fallbacks_report(scratch, fallbacks);
    block_update(c_memory, c, corner, warp, sums, alpha, beta);
}
