/* GEMM straight from the operands: one work-item for each element of c. b comes transposed. */

/* One argument for them all, since a driver's work for each shows in the time of a tiny job. */
struct task {
    union {
        element value;
        ulong room[2];
    } alpha, beta;
    struct matrix a, b, c;
    long count;
};

kernel void gemm_direct(global const element *a_memory, global const element *b_memory,
                        global element *c_memory, struct task task)
{
    struct matrix c = task.c;
    element alpha = task.alpha.value, beta = task.beta.value;
    long item = group_index() * get_local_size(0) + get_local_id(0);

    if (item >= task.count * c.rows * c.columns)
        return;

    /* Neighbouring work-items write neighbouring elements. */
    bool by_rows = abs(c.column_stride) <= abs(c.row_stride);
    long length = by_rows ? c.columns : c.rows, lines = by_rows ? c.rows : c.columns;
    long member = item / length / lines, line = item / length % lines;
    long row = by_rows ? line : item % length, column = by_rows ? item % length : line;
    long index = matrix_index(c, row, column) + member * c.batch_stride;
    struct matrix a = matrix_member(task.a, member), b = matrix_member(task.b, member);
    element sum = 0;

    if (!matrix_stores(c, row, column))
        return;
    if (a.side == 0) {
#pragma unroll 4
        for (long k = 0; k < a.columns; k++)
            sum = element_mad(matrix_read(a_memory, a, row, k), matrix_read(b_memory, b, column, k),
                              sum);
    } else {
        for (long k = 0; k < a.columns; k++)
            sum = element_mad(matrix_read_any(a_memory, a, row, k),
                              matrix_read(b_memory, b, column, k), sum);
    }
    sum = element_add_scaled(EMPTY_SUM, alpha, sum);
    if (!element_equals(beta, 0))
        sum = element_add_scaled(sum, beta,
                                 matrix_tidy(c, row, column, matrix_load(c_memory, c, index)));
    matrix_store(c_memory, c, index, matrix_tidy(c, row, column, sum));
}
