/*
 * GEMM for any device with local memory. b comes transposed. The work-groups take the blocks of one
 * matrix of the batch after another. Follows block.cl and plain.cl.
 */
kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
multiply(global const element *a_memory, struct matrix a, global const element *b_memory,
         struct matrix b, global element *c_memory, struct matrix c, element alpha, element beta)
{
    local run steps[PLAIN_LOCAL_RUNS];
    uint blocks = block_count(c, BLOCK_ROWS, BLOCK_COLUMNS);
    uint member = (uint)get_group_id(0) / blocks;
    struct corner corner =
        block_corner(c, BLOCK_ROWS, BLOCK_COLUMNS, (uint)get_group_id(0) % blocks);

    if (block_is_unwanted(c, corner, BLOCK_ROWS, BLOCK_COLUMNS))
        return;
    plain_multiply(steps, a_memory, matrix_member(a, member), b_memory, matrix_member(b, member),
                   c_memory, matrix_member(c, member), corner, alpha, beta);
}
