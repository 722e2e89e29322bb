/*
 * A leaf of trmm or trsm, for any device with local memory. Follows block.cl.
 *
 * A work-group takes LINES rows of x through t, STEP columns at a time. Its work-items stand PARTS
 * by LANES, and each keeps in registers the sums for ITEM_ROWS rows of t and ITEM_LINES rows of x.
 * Its rows of t lie in runs, SPAN apart, so that all have as much to do as the triangle narrows.
 *
 * In a step, one work-item for each row of x finishes the block on the diagonal by substitution.
 * Meanwhile all add the columns of the step before to the rows below that block, hand over the sums
 * of the next block, and fetch what the next step needs. So a step has only one barrier.
 *
 * Build options: PARTS, LANES, ITEM_ROWS, ITEM_LINES and STEP, all powers of two.
 */
#define GROUP (PARTS * LANES)
#define ORDER (PARTS * ITEM_ROWS)
#define LINES (LANES * ITEM_LINES)
#define RUNS (ITEM_ROWS / RUN)
#define SPAN (PARTS * RUN)

/* A work-item moves elements of one column of a step only, from rows that lie GAP apart. */
#define GAP (GROUP / STEP)
#define MOVES(rows) (((rows) + GAP - 1) / GAP)
#define MOST_ROWS (ORDER > LINES ? ORDER : LINES)

/* What a step reads, while it writes the same for the next. A spare run staggers the banks. */
struct __attribute__((aligned(16))) stage {
    element t[STEP][ORDER + RUN]; /* the columns of the step before */
    element factors[STEP][LINES]; /* what they are multiplied by */
    element corner[STEP][STEP];   /* the block on the diagonal */
    element sums[STEP][LINES];    /* of its rows, over all earlier steps but that one */
    element x[STEP][LINES + RUN]; /* substitution turns these into results */
};

/* The first element of a step that a work-item moves. Neighbours take neighbouring elements. */
struct post {
    int row, k;
};

struct post post_in(struct matrix matrix)
{
    int item = get_local_id(0);
    bool along_k = abs(matrix.column_stride) < abs(matrix.row_stride);
    struct post post = {along_k ? item / STEP : item % GAP, along_k ? item % STEP : item / GAP};

    return post;
}

/*
 * Reads a work-item's elements from `next` down. Those are zero whose row, counted from the post's,
 * is not from `begin` to `end`. These loops have constant bounds so that they unroll on their own.
 */
INLINE void step_fetch(global const element *next, long row_stride, int begin, int end,
                       element *values, int rows)
{
    uint height = max(end - begin, 0);

#pragma unroll
    for (int i = 0; i < MOVES(MOST_ROWS); i++, next += GAP * row_stride)
        if (i < MOVES(rows))
            values[i] = (uint)(i * GAP - begin) < height ? *next : (element)0;
}

/* `column` is the work-item's, and has that many rows. */
INLINE void step_store(local element *column, int rows, struct post post, const element *values,
                       bool conjugate)
{
#pragma unroll
    for (int i = 0; i < MOVES(MOST_ROWS); i++)
        if (i < MOVES(rows) && (rows >= GAP || post.row < rows))
            column[post.row + i * GAP] = element_conjugate_if(conjugate, values[i]);
}

INLINE void column_read(local const element *from, element column[STEP])
{
#pragma unroll
    for (int i = 0; i < STEP; i += RUN)
        run_read((local const run *)(from + i), column + i);
}

/* For a solve, these are reciprocals. */
INLINE void diagonal_fetch(local element *diagonal, global const element *memory, struct matrix t,
                           bool is_unit, bool solves)
{
    for (int i = get_local_id(0); i < ORDER; i += GROUP) {
        element value =
            is_unit || i >= t.rows ? (element)ELEMENT_ONE : matrix_read(memory, t, i, i);

        diagonal[i] = solves && !is_unit ? element_reciprocal(value) : value;
    }
}

/* For one row of x, and the block whose first row is `first`. */
INLINE void step_substitute(local struct stage *stage, local struct stage *next,
                            local const element *diagonal, int first, element alpha, bool solves)
{
    int line = get_local_id(0);
    element sums[STEP], factors[STEP], column[STEP];

#pragma unroll
    for (int k = 0; k < STEP; k++)
        sums[k] = stage->sums[k][line];
#pragma unroll
    for (int k = 0; k < STEP; k++) {
        column_read(&stage->t[k][first], column);
#pragma unroll
        for (int i = 0; i < STEP; i++)
            sums[i] = element_mad(column[i], stage->factors[k][line], sums[i]);
    }
#pragma unroll
    for (int k = 0; k < STEP; k++) {
        element value = stage->x[k][line], entry = diagonal[first + k];

        sums[k] = solves ? element_scale(entry, element_scale(alpha, value) - sums[k])
                         : element_scale(alpha, element_scale(entry, value) + sums[k]);
        factors[k] = solves ? sums[k] : value;
        column_read(stage->corner[k], column);
#pragma unroll
        for (int i = 0; i < STEP; i++)
            if (i > k)
                sums[i] = element_mad(column[i], factors[k], sums[i]);
    }
#pragma unroll
    for (int k = 0; k < STEP; k++) {
        stage->x[k][line] = sums[k];
        next->factors[k][line] = factors[k];
    }
}

/* A work-item's first row of t, and its first of x, whose runs lie LANES runs apart. */
#define OWN_ROW ((int)get_local_id(0) / LANES * RUN)
#define OWN_LINE ((int)get_local_id(0) % LANES * RUN)

/* The columns whose factors a work-item holds at once. */
#define HELD 4

/*
 * Adds HELD columns from `first` on to a work-item's runs that begin from row `begin` to `end`.
 * Such tests must not be for equality: NVIDIA's compiler would then index the sums with a variable.
 */
INLINE void step_add(local const struct stage *stage, int first, int begin, int end,
                     element sums[ITEM_ROWS][ITEM_LINES])
{
    element factors[HELD][ITEM_LINES], column[RUN];

#pragma unroll
    for (int k = 0; k < HELD; k++)
#pragma unroll
        for (int j = 0; j < ITEM_LINES; j += RUN)
            run_read((local const run *)&stage->factors[first + k][OWN_LINE + j * LANES],
                     factors[k] + j);
#pragma unroll
    for (int run_index = 0; run_index < RUNS; run_index++) {
        int row = OWN_ROW + run_index * SPAN;

        if (row < begin || row >= end)
            continue;
#pragma unroll
        for (int k = 0; k < HELD; k++) {
            run_read((local const run *)&stage->t[first + k][row], column);
#pragma unroll
            for (int i = 0; i < RUN * ITEM_LINES; i++) {
                element *sum = &sums[run_index * RUN + i / ITEM_LINES][i % ITEM_LINES];

                *sum = element_mad(column[i / ITEM_LINES], factors[k][i % ITEM_LINES], *sum);
            }
        }
    }
}

/* `sums` are those of one run, which is at that row of the next block. */
INLINE void step_hand_over(local struct stage *next, int row, element sums[RUN][ITEM_LINES])
{
#pragma unroll
    for (int i = 0; i < RUN; i++) {
#pragma unroll
        for (int j = 0; j < ITEM_LINES; j++)
            next->sums[row + i][OWN_LINE + j / RUN * LANES * RUN + j % RUN] = sums[i][j];
    }
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
triangle(global const element *t_memory, struct matrix t, global element *x_memory,
         struct matrix all, element alpha, int is_unit, int solves)
{
    local struct stage stages[2];
    local element diagonal[ORDER] __attribute__((aligned(16)));
    long first_line = (long)get_group_id(0) * LINES;
    struct matrix x = matrix_moved(all, first_line * all.row_stride);
    struct post t_post = post_in(t), x_post = post_in(x);
    int order = t.rows, lines = min(all.rows - first_line, (long)LINES);
    element sums[ITEM_ROWS][ITEM_LINES] = {{(element)0}};

    /* The work-item's first elements in the step's columns, and in the next diagonal block. */
    global element *x_at = x_memory + matrix_index(x, x_post.row, x_post.k - STEP);
    global const element *t_at = t_memory + matrix_index(t, t_post.row, t_post.k - STEP);
    global const element *corner_at = t_at + STEP * t.column_stride;

    diagonal_fetch(diagonal, t_memory, t, is_unit, solves);
    for (int i = get_local_id(0); i < STEP * LINES; i += GROUP)
        stages[0].factors[i / LINES][i % LINES] = 0;

    /* The first turn only fetches, and the last only stores. */
    for (int first = -STEP; first < order + STEP; first += STEP) {
        int below = first + STEP;
        local struct stage *next = &stages[below / STEP % 2],
                           *stage = &stages[1 - below / STEP % 2];
        element t_next[MOVES(ORDER)], corner_next[MOVES(STEP)], x_next[MOVES(LINES)];

        step_fetch(x_at + STEP * x.column_stride, x.row_stride, 0,
                   below + x_post.k < order ? lines - x_post.row : 0, x_next, LINES);
        step_fetch(corner_at, t.row_stride, t_post.k + 1 - t_post.row,
                   min(order - below, STEP) - t_post.row, corner_next, STEP);
        step_fetch(t_at, t.row_stride, below - t_post.row,
                   first < 0 ? below - t_post.row : order - t_post.row, t_next, ORDER);
#pragma unroll
        for (int i = 0; i < MOVES(LINES); i++)
            if (x_post.row + i * GAP < lines && (uint)(first - STEP + x_post.k) < order)
                x_at[i * GAP * x.row_stride - STEP * x.column_stride] =
                    next->x[x_post.k][x_post.row + i * GAP];
        x_at += STEP * x.column_stride;
        t_at += STEP * t.column_stride;
        corner_at += STEP * (t.row_stride + t.column_stride);

        if (get_local_id(0) < LINES && first >= 0 && first < order)
            step_substitute(stage, next, diagonal, first, alpha, solves);
#pragma unroll
        for (int k = 0; k < STEP; k += HELD)
            step_add(stage, k, below, first > 0 ? order : 0, sums);
#pragma unroll
        for (int i = 0; i < RUNS; i++)
            if ((uint)(OWN_ROW + i * SPAN - below) < STEP)
                step_hand_over(next, OWN_ROW + i * SPAN - below, sums + i * RUN);

        step_store(next->x[x_post.k], LINES, x_post, x_next, false);
        step_store(next->corner[t_post.k], STEP, t_post, corner_next, t.conjugate);
        step_store(next->t[t_post.k], ORDER, t_post, t_next, t.conjugate);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}
