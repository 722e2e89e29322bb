/*
 * Solves a triangular window on the diagonal in place, with one work-group.
 *
 * It takes ITEMS unknowns at a time, one for each work-item. They first lose the part of all those
 * before them, and are then found one by one and passed on through local memory.
 */
#define AHEAD (ITEMS < 8 ? ITEMS : 8) /* the entries that a work-item fetches at once */

/* Smith's way, which squares nothing and so does not overflow. */
INLINE element divide_by_diagonal(element a, element b)
{
#if COMPLEX
    if (fabs(b.x) < fabs(b.y)) {
        a = (element)(a.y, -a.x);
        b = (element)(b.y, -b.x);
    }
    real ratio = b.y / b.x;

    return (a + ratio * (element)(a.y, -a.x)) / (b.x + ratio * b.y);
#else
    return a / b;
#endif
}

/* The unknown that is found nth. */
INLINE long unknown_at(struct sweep sweep, long nth)
{
    return sweep.is_backward ? sweep.outputs.end - 1 - nth : sweep.outputs.first + nth;
}

/* Finds `count` unknowns, of which `done` came before. */
INLINE void substitute_block(global const element *a, global element *x, struct sweep sweep,
                             long done, int count, local element *found)
{
    bool is_mine = ITEM < count, is_unit = sweep.diagonal == DIAGONAL_UNIT;
    long i = unknown_at(sweep, done + ITEM), first = unknown_at(sweep, done);
    struct bounds terms =
        is_mine ? terms_of(sweep, sweep.is_along, bounds_of(i, i + 1)) : bounds_of(0, 0);
    struct bounds known = sweep.is_backward ? bounds_of(first + 1, sweep.terms.end)
                                            : bounds_of(sweep.terms.first, first);
    element divisor = is_mine && !is_unit ? diagonal_at(a, sweep, i) : ELEMENT_ONE;
    element value = is_mine ? x[vector_index(sweep.x, i)] : 0;

    value -=
        sum_terms(a, x, sweep, sweep.is_along, sweep.conjugate, i, bounds_within(terms, known), 1);
    for (int next = 0; next < count; next += AHEAD) {
        element entries[AHEAD];

#pragma unroll
        for (int k = 0; k < AHEAD; k++) {
            long term = unknown_at(sweep, done + next + k);

            entries[k] =
                bounds_has(terms, term, 1) ? a[entry_index(sweep.a, sweep.is_along, i, term)] : 0;
        }
        for (int k = 0; k < AHEAD; k++) {
            if (ITEM == next + k)
                found[ITEM] = value = is_unit ? value : divide_by_diagonal(value, divisor);
            group_barrier(CLK_LOCAL_MEM_FENCE);
            if (bounds_has(terms, unknown_at(sweep, done + next + k), 1))
                value = element_mad(-element_conjugate_if(sweep.conjugate, entries[k]),
                                    found[next + k], value);
        }
    }
    if (is_mine)
        x[vector_index(sweep.x, i)] = value;
    group_barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
}

KERNEL void substitute(SWEEP_ARGUMENTS)
{
    local element found[ITEMS];
    long count = sweep.outputs.end - sweep.outputs.first;

    for (long done = 0; done < count; done += ITEMS)
        substitute_block(a, x, sweep, done, min(count - done, (long)ITEMS), found);
}
