/*
 * Fills the other triangle of c. The work-items go through c in squares of PATCH elements a side,
 * so that both their reads and their writes are close together.
 */
kernel void mirror(global element *memory, struct matrix c)
{
    long item = group_index() * get_local_size(0) + get_local_id(0);
    long across = max((c.columns + PATCH - 1) / PATCH, 1L), patch = item / (PATCH * PATCH);
    long row = patch / across * PATCH + item / PATCH % PATCH;
    long column = patch % across * PATCH + item % PATCH;

    if (row < c.rows && column < c.columns && !matrix_stores(c, row, column))
        memory[matrix_index(c, row, column)] = matrix_read(memory, matrix_mirrored(c), row, column);
}
