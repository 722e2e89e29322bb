/*
 * A template for traversing a sparse matrix in any format. It follows walk_solo.cl or walk_team.cl,
 * and a program that includes "walk.cl" gets both. Define these first; it undefines them.
 *
 *   WALK                               the name of the function to make
 *   CONTEXT                            a type for whatever the macros need
 *   VALUE                              the type of the stored values
 *   SUM, IDENTITY                      what a row accumulates, in at most 64 bytes, and from what
 *   TERM(context, row, column, value)  a stored entry's SUM
 *   COMBINE(a, b)                      two SUMs as one; associative and commutative
 *   FINISH(context, row, sum)          a statement, run once for each row, empty or not
 *
 * TERM may be evaluated more than once for an entry, and FINISH must not write what it reads. The
 * order of a sum, and the work-item that finishes a row, depend only on the matrix's form. Every
 * item of a work-group must call the function, with one local SUM for each.
 */
WALK_INLINE void WALK(struct walk_matrix matrix, CONTEXT *context, local SUM *sums)
{
    JOIN(WALK, _share)(matrix, walk_share(matrix), context, sums);
}

#undef WALK
#undef CONTEXT
#undef VALUE
#undef SUM
#undef IDENTITY
#undef TERM
#undef COMBINE
#undef FINISH
