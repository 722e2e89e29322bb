/*
 * Packing, as far as it is the same for every micro-kernel. panels.h is the host's side.
 *
 * An operand, seen with k as its columns, is cut into slivers of SLIVER rows, and each sliver into
 * pieces of PIECE_DEPTH columns. One work-group packs one piece: it gathers it here, which absorbs
 * strides, conjugation, symmetry, 16-bit types and ragged edges, and writes it out in its
 * micro-kernel's order.
 *
 * Build options: SLIVER, PIECE_DEPTH, the work-group's size CREW, and the bytes of a packed piece,
 * A_PIECE_BYTES and B_PIECE_BYTES.
 */
#define CREW_KERNEL kernel __attribute__((reqd_work_group_size(CREW, 1, 1)))

/* Where a packed panel lies in the scratch memory, in bytes. */
struct panel {
    ulong pieces; /* sliver after sliver */
    ulong peaks;  /* a word for each sliver, for micro-kernels that cannot take every value */
    ulong pitch;  /* the pieces from one sliver to the next */
};

/* The word to set when a block is left to plain multiply-adds. */
global uint *fallback_report(global char *scratch)
{
    return (global uint *)scratch;
}

/* The spare column staggers the rows' banks. */
typedef element piece_row[PIECE_DEPTH + 1];

uint pieces_in_sliver(struct matrix matrix)
{
    return (matrix.columns + PIECE_DEPTH - 1) / PIECE_DEPTH;
}

/* The sliver that this work-group's piece belongs to. */
uint piece_sliver(struct matrix matrix)
{
    return (uint)get_group_id(0) / pieces_in_sliver(matrix);
}

/* Its place in that sliver. */
uint piece_step(struct matrix matrix)
{
    return (uint)get_group_id(0) % pieces_in_sliver(matrix);
}

/* Where this work-group's piece goes. */
global void *piece_target(global char *scratch, struct panel panel, struct matrix matrix,
                          uint piece_bytes)
{
    return scratch + panel.pieces +
           (piece_sliver(matrix) * panel.pitch + piece_step(matrix)) * piece_bytes;
}

/* Off the diagonal, `matrix` must be a view in which the piece is stored. */
INLINE void piece_read(local piece_row *piece, global const element *memory, struct matrix matrix,
                       long first_row, long first_k, bool is_on_diagonal)
{
    bool along_k = abs(matrix.column_stride) < abs(matrix.row_stride);
    uint item = get_local_id(0);
    uint row = along_k ? item / PIECE_DEPTH : item % SLIVER;
    uint k = along_k ? item % PIECE_DEPTH : item / SLIVER;
    uint row_gap = along_k ? CREW / PIECE_DEPTH : 0;
    uint k_gap = along_k ? 0 : CREW / SLIVER;

#pragma unroll
    for (int i = 0; i < SLIVER * PIECE_DEPTH / CREW; i++, row += row_gap, k += k_gap) {
        bool is_inside = first_row + row < matrix.rows && first_k + k < matrix.columns;
        element value = 0;

        if (is_inside)
            value = is_on_diagonal ? matrix_read_any(memory, matrix, first_row + row, first_k + k)
                                   : matrix_read(memory, matrix, first_row + row, first_k + k);
        piece[row][k] = value;
    }
}

/* For the whole work-group: reads its piece, with zeros beyond the matrix. */
INLINE void piece_gather(local piece_row *piece, global const element *memory, struct matrix matrix)
{
    long row = (long)piece_sliver(matrix) * SLIVER;
    long k = (long)piece_step(matrix) * PIECE_DEPTH;
    enum placing placing = matrix_placing(matrix, row, k, SLIVER, PIECE_DEPTH);

    if (placing == UNSTORED)
        matrix = matrix_mirrored(matrix);
    if (placing == ON_DIAGONAL)
        piece_read(piece, memory, matrix, row, k, true);
    else
        piece_read(piece, memory, matrix, row, k, false);
    barrier(CLK_LOCAL_MEM_FENCE);
}

/* Zeroes `count` words of the scratch memory from byte `first`, and perhaps the report too. */
CREW_KERNEL void clear(global char *scratch, ulong first, ulong count, int clears_report)
{
    if (get_global_id(0) < count)
        ((global uint *)(scratch + first))[get_global_id(0)] = 0;
    if (get_global_id(0) == 0 && clears_report)
        *fallback_report(scratch) = 0;
}
