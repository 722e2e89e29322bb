/*
 * GEMM for any device with local memory. b comes transposed. Follows block.cl and plain.cl.
 *
 * What a plain GEMM does not need would slow it down, and takes a build option. With SIDES, a or c
 * may have a side. With BATCH, the work-groups take the blocks of one matrix after another.
 */
kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
multiply(global const element *a_memory, struct matrix a, global const element *b_memory,
         struct matrix b, global element *c_memory, struct matrix c_batch, element alpha,
         element beta)
{
    local run steps[PLAIN_LOCAL_RUNS];
    uint group = get_group_id(0), blocks = block_count(c_batch, BLOCK_ROWS, BLOCK_COLUMNS);
    uint member = BATCH ? group / blocks : 0;
    struct matrix c = matrix_member(c_batch, member);
    struct corner corner =
        block_corner(c, BLOCK_ROWS, BLOCK_COLUMNS, BAND, group - member * blocks);

    if (!SIDES)
        c.side = c.is_hermitian = 0;
    if (!block_is_unwanted(c, corner, BLOCK_ROWS, BLOCK_COLUMNS))
        plain_multiply(steps, a_memory, matrix_member(a, member), b_memory,
                       matrix_member(b, member), c_memory, c, corner, alpha, beta);
}
