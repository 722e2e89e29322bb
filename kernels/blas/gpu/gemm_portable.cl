/* GEMM for any device with local memory. b comes transposed. Follows block.cl and plain.cl. */
kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
multiply(global const element *a_memory, struct matrix a, global const element *b_memory,
         struct matrix b, global element *c_memory, struct matrix c, element alpha, element beta)
{
    local run steps[PLAIN_LOCAL_RUNS];

    plain_multiply(steps, a_memory, a, b_memory, b, c_memory, c, alpha, beta);
}
