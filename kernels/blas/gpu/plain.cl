/*
 * A block of c by plain multiply-adds, in portable OpenCL C. Each element's sum runs through k in
 * order, so the result does not depend on the block's shape.
 *
 * The operands are packed on their way into local memory, DEPTH values of k at a time, which needs
 * no scratch memory. While one step is multiplied, the next is already on its way into registers.
 *
 * Build options: a work-group is GROUP_ROWS by GROUP_COLUMNS work-items, each of which sums
 * ITEM_ROWS by ITEM_COLUMNS elements. These and DEPTH are powers of two. Only with SIDES may a
 * have a side.
 */
#define GROUP (GROUP_ROWS * GROUP_COLUMNS)
#define BLOCK_ROWS (GROUP_ROWS * ITEM_ROWS)
#define BLOCK_COLUMNS (GROUP_COLUMNS * ITEM_COLUMNS)

/* A step holds a line of a, then one of b, for each k. A spare run staggers the lines' banks. */
#define LINE (BLOCK_ROWS + BLOCK_COLUMNS + RUN)
#define STEP (DEPTH * LINE)
#define PLAIN_LOCAL_RUNS (2 * STEP / RUN)

/* A work-item fetches at one k only, from rows that lie FETCH_GAP apart. */
#define FETCH_GAP (GROUP / DEPTH)
#define A_FETCHES (BLOCK_ROWS / FETCH_GAP)
#define B_FETCHES (BLOCK_COLUMNS / FETCH_GAP)
#define FETCHES (A_FETCHES > B_FETCHES ? A_FETCHES : B_FETCHES)

/* A work-item's way through an operand whose columns are k. */
struct cursor {
    long index;
    long row;
    long depth_left;
    int rows_left;
    int place;      /* in a step */
    bool conjugate; /* what was fetched last */
};

/* Neighbouring work-items take neighbouring elements, whichever way the matrix lies. */
struct cursor cursor_open(struct matrix matrix, long first_row, int first_place)
{
    int item = get_local_id(0);
    bool along_k = abs(matrix.column_stride) < abs(matrix.row_stride);
    int row = along_k ? item / DEPTH : item % FETCH_GAP;
    int k = along_k ? item % DEPTH : item / FETCH_GAP;
    struct cursor cursor = {
        matrix_index(matrix, first_row + row, k),
        first_row + row,
        matrix.columns - k,
        min(matrix.rows - first_row - row, (long)INT_MAX),
        k * LINE + first_place + row,
    };

    return cursor;
}

INLINE void column_read(global const element *memory, struct matrix matrix, long index, int rows,
                        element *values, int count)
{
    long bytes = matrix_is_narrow(matrix) ? sizeof(ushort) : sizeof(element);
    global const char *next = (global const char *)memory + index * bytes;

#pragma unroll
    for (int i = 0; i < FETCHES; i++) {
        values[i] = i < count && i * FETCH_GAP < rows ? matrix_load(next, matrix, 0) : (element)0;
        next += FETCH_GAP * matrix.row_stride * bytes;
    }
}

/* Reads the work-item's share of the next step. Beyond the matrix, that is zeros. */
INLINE void cursor_fetch(struct cursor *cursor, global const element *memory, struct matrix matrix,
                         element *values, int count, bool has_side)
{
    int rows = cursor->depth_left > 0 ? cursor->rows_left : 0;
    long k = matrix.columns - cursor->depth_left, index = cursor->index;
    enum placing placing =
        has_side ? matrix_placing(matrix, cursor->row, k, BLOCK_ROWS, 1) : STORED;

    cursor->index += DEPTH * matrix.column_stride;
    cursor->depth_left -= DEPTH;
    if (placing == UNSTORED) {
        matrix = matrix_mirrored(matrix);
        index = matrix_index(matrix, cursor->row, k);
    }
    cursor->conjugate = matrix.conjugate && placing != ON_DIAGONAL;
    if (placing != ON_DIAGONAL) {
        column_read(memory, matrix, index, rows, values, count);
        return;
    }
#pragma unroll
    for (int i = 0; i < FETCHES; i++)
        values[i] = i < count && i * FETCH_GAP < rows
                        ? matrix_read_any(memory, matrix, cursor->row + i * FETCH_GAP, k)
                        : (element)0;
}

INLINE void step_write(local element *step, struct cursor cursor, const element *values, int count)
{
#pragma unroll
    for (int i = 0; i < FETCHES; i++)
        if (i < count)
            step[cursor.place + i * FETCH_GAP] = element_conjugate_if(cursor.conjugate, values[i]);
}

/* The work-items' runs are interleaved, so that neighbours read neighbouring banks. */
INLINE void step_multiply(local const run *step, element sums[ITEM_ROWS][ITEM_COLUMNS])
{
    local const run *a_runs = step + get_local_id(0) / GROUP_COLUMNS;
    local const run *b_runs = step + BLOCK_ROWS / RUN + get_local_id(0) % GROUP_COLUMNS;

#pragma unroll
    for (int k = 0; k < DEPTH; k++) {
        element a[ITEM_ROWS], b[ITEM_COLUMNS];

#pragma unroll
        for (int i = 0; i < ITEM_ROWS / RUN; i++)
            run_read(a_runs + k * LINE / RUN + i * GROUP_ROWS, a + i * RUN);
#pragma unroll
        for (int j = 0; j < ITEM_COLUMNS / RUN; j++)
            run_read(b_runs + k * LINE / RUN + j * GROUP_COLUMNS, b + j * RUN);
#pragma unroll
        for (int i = 0; i < ITEM_ROWS; i++) {
#pragma unroll
            for (int j = 0; j < ITEM_COLUMNS; j++)
                sums[i][j] = element_mad(a[i], b[j], sums[i][j]);
        }
    }
}

/* For the whole work-group. b comes transposed, and `steps` holds PLAIN_LOCAL_RUNS. */
INLINE void plain_multiply(local run *steps, global const element *a_memory, struct matrix a,
                           global const element *b_memory, struct matrix b,
                           global element *c_memory, struct matrix c, struct corner corner,
                           element alpha, element beta)
{
    struct cursor a_cursor = cursor_open(a, corner.row, 0);
    struct cursor b_cursor = cursor_open(b, corner.column, BLOCK_ROWS);
    long first_row = corner.row + get_local_id(0) / GROUP_COLUMNS * RUN;
    long first_column = corner.column + get_local_id(0) % GROUP_COLUMNS * RUN;
    bool has_sums = first_row < c.rows && first_column < c.columns;
    element a_values[FETCHES], b_values[FETCHES];
    element sums[ITEM_ROWS][ITEM_COLUMNS] = {{(element)0}};
    int half_in_use = 0;

    cursor_fetch(&a_cursor, a_memory, a, a_values, A_FETCHES, SIDES);
    cursor_fetch(&b_cursor, b_memory, b, b_values, B_FETCHES, false);
    for (long left = a.columns; left > 0; left -= DEPTH) {
        local run *step = steps + half_in_use * (STEP / RUN);

        step_write((local element *)step, a_cursor, a_values, A_FETCHES);
        step_write((local element *)step, b_cursor, b_values, B_FETCHES);
        barrier(CLK_LOCAL_MEM_FENCE);
        cursor_fetch(&a_cursor, a_memory, a, a_values, A_FETCHES, SIDES);
        cursor_fetch(&b_cursor, b_memory, b, b_values, B_FETCHES, false);
        if (has_sums)
            step_multiply(step, sums);
        half_in_use ^= 1; /* by turns, so that one barrier a step is enough */
    }

#pragma unroll
    for (int i = 0; i < ITEM_ROWS; i++) {
        struct strip strip = {first_row + i / RUN * GROUP_ROWS * RUN + i % RUN, first_column,
                              ITEM_COLUMNS, RUN, GROUP_COLUMNS * RUN};

        strip_update(c_memory, c, strip, sums[i], alpha, beta);
    }
}
