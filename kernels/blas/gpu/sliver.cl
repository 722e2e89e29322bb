/*
 * Packing, as far as it is the same for every micro-kernel. panels.h is the host's side. Follows
 * parts.cl.
 *
 * An operand, seen with k as its columns, is cut into slivers of SLIVER rows, and each sliver into
 * pieces of PIECE_DEPTH columns. One work-group packs one piece: it gathers it here, which absorbs
 * strides, conjugation, structure and ragged edges, and writes it out in its micro-kernel's order.
 *
 * Pieces hold reals. A complex element of a is the row (re, im), and one of b the two rows
 * (re, -im) and (im, re), so that their product is a complex element of c.
 *
 * Build options: SLIVER, PIECE_DEPTH, and the bytes of a packed piece, PIECE_BYTES.
 */
#define REALS (1 + COMPLEX)
#define BLOCK_WIDTH (SLIVER / REALS)     /* the rows of b in a sliver */
#define STEP_DEPTH (PIECE_DEPTH / REALS) /* the columns of an operand in a piece */

/* Where a packed panel lies in the scratch memory. */
struct panel {
    ulong first_byte;
    ulong pitch; /* the pieces from one sliver to the next */
    ulong marks; /* if not 0, only the blocks of slivers that are marked there are wanted */
};

global char *panel_piece(global char *scratch, struct panel panel, uint sliver, uint step)
{
    return scratch + panel.first_byte + (sliver * panel.pitch + step) * PIECE_BYTES;
}

/* The spare column staggers the rows' banks. */
typedef real piece_row[PIECE_DEPTH + 1];

INLINE void piece_put(local piece_row *piece, uint row, uint k, element value, bool is_b)
{
#if COMPLEX
    local real *first = &piece[is_b ? 2 * row : row][2 * k];

    first[0] = value.x;
    first[1] = is_b ? -value.y : value.y;
    if (is_b) {
        piece[2 * row + 1][2 * k] = value.y;
        piece[2 * row + 1][2 * k + 1] = value.x;
    }
#else
    piece[row][k] = value;
#endif
}

/* For a piece that the matrix stores. All reads come first, so that they wait together. */
INLINE void piece_read(local piece_row *piece, global const element *memory, struct matrix matrix,
                       long first_row, long first_k, bool is_b)
{
    const uint height = is_b ? BLOCK_WIDTH : SLIVER, count = height * STEP_DEPTH / CREW;
    bool along_k = abs(matrix.column_stride) < abs(matrix.row_stride);
    uint item = get_local_id(0);
    uint row = along_k ? item / STEP_DEPTH : item % height;
    uint k = along_k ? item % STEP_DEPTH : item / height;
    uint row_gap = along_k ? CREW / STEP_DEPTH : 0, k_gap = along_k ? 0 : CREW / height;
    uint rows = min(matrix.rows - first_row, (long)SLIVER);
    uint depth = min(matrix.columns - first_k, (long)STEP_DEPTH);
    global const element *next = memory + matrix_index(matrix, first_row + row, first_k + k);
    long gap = row_gap * matrix.row_stride + k_gap * matrix.column_stride;
    element values[SLIVER * STEP_DEPTH / CREW];

#pragma unroll
    for (uint i = 0; i < SLIVER * STEP_DEPTH / CREW; i++, next += gap)
        if (i < count)
            values[i] = row + i * row_gap < rows && k + i * k_gap < depth ? *next : (element)0;
#pragma unroll
    for (uint i = 0; i < SLIVER * STEP_DEPTH / CREW; i++)
        if (i < count)
            piece_put(piece, row + i * row_gap, k + i * k_gap,
                      element_conjugate_if(matrix.conjugate, values[i]), is_b);
}

/* An a with a side is symmetric or Hermitian, and a b with a side triangular. */
INLINE void piece_read_diagonal(local piece_row *piece, global const element *memory,
                                struct matrix matrix, long first_row, long first_k, bool is_b,
                                bool is_unit)
{
#pragma unroll 4
    for (uint i = get_local_id(0); i < (is_b ? BLOCK_WIDTH : SLIVER) * STEP_DEPTH; i += CREW) {
        long row = first_row + i / STEP_DEPTH, k = first_k + i % STEP_DEPTH;
        element value = 0;

        if (row < matrix.rows && k < matrix.columns && (!is_b || matrix_stores(matrix, row, k)))
            value = is_unit && k - row == matrix.diagonal ? (element)ELEMENT_ONE
                                                          : matrix_read_any(memory, matrix, row, k);
        piece_put(piece, i / STEP_DEPTH, i % STEP_DEPTH, value, is_b);
    }
}

/*
 * For the whole work-group: reads its piece, with zeros beyond the matrix, and returns where it
 * goes. That is nowhere if it lies outside a triangular matrix.
 */
INLINE global char *piece_gather(local piece_row *piece, global const element *memory,
                                 struct matrix matrix, global char *scratch, struct panel panel,
                                 bool is_b, bool is_unit)
{
    uint height = is_b ? BLOCK_WIDTH : SLIVER, slivers = (matrix.rows + height - 1) / height;
    uint group = get_group_id(0), steps = panel.pitch;

    /* Work-groups that run together read neighbouring memory. */
    bool along_k = abs(matrix.column_stride) < abs(matrix.row_stride);
    uint sliver = along_k ? group / steps : group % slivers;
    uint step = along_k ? group % steps : group / slivers;
    long row = (long)sliver * height, k = (long)step * STEP_DEPTH;
    enum placing placing = matrix_placing(matrix, row, k, height, STEP_DEPTH);

    if (placing == ON_DIAGONAL)
        piece_read_diagonal(piece, memory, matrix, row, k, is_b, is_unit);
    else if (placing == STORED || !is_b)
        piece_read(piece, memory, placing == STORED ? matrix : matrix_mirrored(matrix), row, k,
                   is_b);
    barrier(CLK_LOCAL_MEM_FENCE);
    return placing == UNSTORED && is_b ? 0 : panel_piece(scratch, panel, sliver, step);
}

/*
 * A triangular b has no structural zero multiplied: of a piece, real row j of its sliver takes
 * only the columns up to j + lag. This lag stands for all of them.
 */
#define NO_LAG PIECE_DEPTH

bool lag_admits(int lag, int row, int k)
{
    return k <= (row | COMPLEX) + lag;
}
