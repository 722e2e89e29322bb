/*
 * Packing on a CPU: copying a matrix into plain rows that begin on cache lines. Follows
 * turn_cpu.cl.
 *
 * It goes by squares of LANES x LANES elements, whose rows are a cache line each. That absorbs
 * strides, conjugation, symmetry, 16-bit types and ragged edges.
 */
#define CONJUGATE_FLIP (COMPLEX ? 1UL << 63 : 0)

INLINE long ceil_div(long value, long divisor)
{
    return (value + divisor - 1) / divisor;
}

INLINE struct matrix matrix_transposed(struct matrix matrix)
{
    struct matrix transposed = matrix;

    transposed.rows = matrix.columns;
    transposed.columns = matrix.rows;
    transposed.row_stride = matrix.column_stride;
    transposed.column_stride = matrix.row_stride;
    transposed.diagonal = -matrix.diagonal;
    transposed.side = -matrix.side;
    return transposed;
}

INLINE bool runs_down(struct matrix matrix)
{
    return abs(matrix.row_stride) < abs(matrix.column_stride);
}

/* Zeros stand for what is beyond the matrix. */
INLINE void square_gather(vector square[LANES], global const element *memory, struct matrix matrix,
                          long row, long column)
{
    int rows = clamp(matrix.rows - row, 0L, (long)LANES);
    int columns = clamp(matrix.columns - column, 0L, (long)LANES);
    union {
        vector lines[LANES];
        element at[LANES][LANES];
    } values = {{(vector)0}};

#pragma unroll 1
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < columns; j++)
            values.at[i][j] = matrix.side ? matrix_read_any(memory, matrix, row + i, column + j)
                                          : matrix_read(memory, matrix, row + i, column + j);
#pragma unroll
    for (int i = 0; i < LANES; i++)
        square[i] = values.lines[i];
}

/* Also asks for the lines that follow the square's own, since the hardware sees too few of them. */
INLINE void square_read(vector square[LANES], global const element *memory, struct matrix matrix,
                        long row, long column)
{
    enum placing placing = matrix_placing(matrix, row, column, LANES, LANES);
    struct matrix stored = placing == UNSTORED ? matrix_mirrored(matrix) : matrix;
    bool turns = runs_down(stored);
    long stride = turns ? stored.column_stride : stored.row_stride;
    ulong flip = stored.conjugate ? CONJUGATE_FLIP : 0;
    global const element *corner = memory + matrix_index(stored, row, column);

    if (placing == ON_DIAGONAL || row + LANES > matrix.rows || column + LANES > matrix.columns ||
        (turns ? stored.row_stride : stored.column_stride) != 1 || matrix_is_narrow(matrix)) {
        square_gather(square, memory, matrix, row, column);
        return;
    }
    read_block(square, LANES, corner, stride);
#pragma unroll
    for (int i = 0; i < LANES; i++) {
        fetch_to_l2(corner + (LANES + i) * stride);
        square[i] = vector_flipped(square[i], flip);
    }
    if (turns)
        turn_block(square, 0);
}

/*
 * Rows that are `pitch` elements apart. They are cut into slivers `width` elements wide, which lie
 * `gap` apart.
 */
struct packing {
    long pitch, width, gap;
    bool is_for_others; /* which would have to take the lines from this core's cache */
};

/* Packs the part of that size from (row, column) on, in whole squares. */
__attribute__((noinline)) void pack(global element *to, struct packing packing,
                                    global const element *memory, struct matrix matrix, long row,
                                    long column, long rows, long columns)
{
    bool goes_down = runs_down(matrix);

    for (long outer = 0; outer < (goes_down ? columns : rows); outer += LANES) {
        for (long inner = 0; inner < (goes_down ? rows : columns); inner += LANES) {
            long i = goes_down ? inner : outer;
            uint j = goes_down ? outer : inner, width = packing.width;
            global element *corner = to + j / width * packing.gap + i * packing.pitch + j % width;
            vector square[LANES];

            square_read(square, memory, matrix, row + i, column + j);
            if (!packing.is_for_others) {
                write_block(square, corner, packing.pitch);
                continue;
            }
#pragma unroll
            for (int line = 0; line < LANES; line++)
                store_past_cache(square[line], (global vector *)(corner + line * packing.pitch));
        }
    }
}
