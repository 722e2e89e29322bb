/*
 * GEMM without packing. patches.h is the host's side. Follows patch.cl, and one of the two files
 * that multiply patches. Results that meet a value without TF32 parts are redone by plain
 * multiply-adds.
 */
#define STRIPS (RESULTS / STRIP_MAX)

INLINE struct strip strip_in_c(struct task task, uint set, int i)
{
    struct strip strip = result_strip(set, i);

    strip.row += task.corner.row;
    strip.column += task.corner.column;
    return strip;
}

/* Those beyond c repeat its last ones. */
INLINE void strip_redo(float results[STRIP_MAX], struct strip strip, struct task task,
                       global const float *a_memory, global const float *b_memory)
{
    long row = min(strip.row, task.a.rows - 1);

#pragma unroll
    for (int i = 0; i < STRIP_MAX; i++)
        results[i] = 0;
#pragma unroll 1
    for (long k = task.first_k; k < task.first_k + task.depth; k++) {
#pragma unroll
        for (int i = 0; i < STRIP_MAX; i++) {
            long column = min(strip.column + strip_column(strip, i), task.b.rows - 1);

            results[i] = fma(a_memory[matrix_index(task.a, row, k)],
                             b_memory[matrix_index(task.b, column, k)], results[i]);
        }
    }
}

/* Takes `count` matrices of a batch, or else the parts of one. */
kernel __attribute__((reqd_work_group_size(WARPS * WARP, 1, 1))) void
multiply(global const float *a_memory, struct matrix a_batch, global const float *b_memory,
         struct matrix b_batch, global float *c_memory, struct matrix c_batch, float alpha,
         float beta, global char *scratch, struct cut cut, uint count)
{
    local struct workspace workspace;
    uint group = get_group_id(0), blocks = block_count(c_batch, BLOCK_SIDE, BLOCK_SIDE);
    uint member = group / blocks, part = count > 1 ? 0 : member, set = own_set();
    long part_depth = (long)cut.part_steps * PATCH_DEPTH, first_k = part * part_depth;
    struct task task = {
        matrix_member(a_batch, member - part),
        matrix_member(b_batch, member - part),
        matrix_member(c_batch, member),
        block_corner(c_batch, BLOCK_SIDE, BLOCK_SIDE, BAND, group % blocks),
        first_k,
        min(a_batch.columns - first_k, part_depth),
    };
    float results[RESULTS];

    if (block_is_unwanted(task.c, task.corner, BLOCK_SIDE, BLOCK_SIDE))
        return;
    if (!block_multiply(&workspace, task, task_reader(task, a_memory, b_memory, set), set,
                        results)) {
#pragma unroll
        for (int i = 0; i < STRIPS; i++)
            strip_redo(results + i * STRIP_MAX, strip_in_c(task, set, i), task, a_memory, b_memory);
        fallbacks_report(scratch, LANE == 0 ? FELL_TO_IEEE : 0);
    }
    __asm__ volatile("cp.async.wait_all;" : : : "memory");
#pragma unroll
    for (int i = 0; i < STRIPS; i++)
        strip_update(c_memory, task.c, strip_in_c(task, set, i), results + i * STRIP_MAX, alpha,
                     beta);
}
