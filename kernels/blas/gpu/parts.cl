/*
 * The small kernels around a multiplication on tensor cores. parts.h and tensor.h are the host's
 * side. Follows block.cl.
 */
#define CREW_KERNEL kernel __attribute__((reqd_work_group_size(CREW, 1, 1)))

/* The bits of the scratch memory's first word, which says what a multiplication fell back to. */
enum { FELL_TO_TF32 = 1, FELL_TO_IEEE = 2, FELL_TO_FP64 = 4 };

void fallbacks_report(global char *scratch, uint fallbacks)
{
    if (fallbacks)
        atomic_or((global uint *)scratch, fallbacks);
}

/* Zeroes `count` words of the scratch memory from byte `first`. */
CREW_KERNEL void clear(global char *scratch, ulong first, ulong count)
{
    if (get_global_id(0) < count)
        ((global uint *)(scratch + first))[get_global_id(0)] = 0;
}

/* How k is cut. Each part's sums go to the next matrix of a batch. */
struct cut {
    uint parts;
    uint part_steps, steps;
};

uint cut_steps(struct cut cut, uint part)
{
    return min(cut.part_steps, cut.steps - part * cut.part_steps);
}

/* c = alpha * (the sum of the parts) + beta * c. Each element has `teams` work-items. */
CREW_KERNEL void add_parts(global const element *scratch, struct matrix sums, uint parts,
                           uint teams, global element *c_memory, struct matrix c, element alpha,
                           element beta)
{
    local element shares[CREW];
    uint item = get_local_id(0), width = CREW / teams;
    uint place = (uint)get_group_id(0) * width + item % width;
    struct strip strip = {place / (uint)c.columns, place % (uint)c.columns, 1, 1, 1};
    bool is_wanted = strip.row < c.rows && matrix_stores(c, strip.row, strip.column);
    global const element *first = scratch + matrix_index(sums, strip.row, strip.column);
    element sum = 0;

#pragma unroll 8
    for (uint part = item / width; part < (is_wanted ? parts : 0); part += teams)
        sum += first[part * sums.batch_stride];
    shares[item] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item >= width || !is_wanted)
        return;
    for (uint i = item + width; i < CREW; i += width)
        sum += shares[i];
    strip_update(c_memory, c, strip, &sum, alpha, beta);
}
