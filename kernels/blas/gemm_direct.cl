/* GEMM straight from the operands: one work-item for each element of c. */

kernel void gemm_direct(global const element *a_memory, struct matrix a,
                        global const element *b_memory, struct matrix b, global element *c_memory,
                        struct matrix c, element alpha, element beta)
{
    long index = group_index() * get_local_size(0) + get_local_id(0);

    if (index >= c.rows * c.columns)
        return;

    /* Neighbouring work-items write neighbouring elements. */
    bool by_rows = abs(c.column_stride) <= abs(c.row_stride);
    long row = by_rows ? index / c.columns : index % c.rows;
    long column = by_rows ? index % c.columns : index / c.rows;
    element sum = 0;

    for (long k = 0; k < a.columns; k++)
        sum =
            element_mad(matrix_read(a_memory, a, row, k), matrix_read(b_memory, b, k, column), sum);
    element_update(c_memory + matrix_index(c, row, column), alpha, sum, beta);
}
