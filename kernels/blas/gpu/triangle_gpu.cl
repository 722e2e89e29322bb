/*
 * A leaf of trmm or trsm, for any device with local memory. Follows block.cl.
 *
 * A work-group takes LINES rows of x through t, STEP columns at a time. Its work-items stand PARTS
 * by LANES, and each keeps in registers the sums for ITEM_ROWS rows of t and ITEM_LINES rows of x.
 * In a step, the sums on the diagonal are handed over, one work-item for each row of x finishes
 * them by substitution, and then the parts below add to theirs.
 *
 * Build options: PARTS, LANES, ITEM_ROWS, ITEM_LINES and STEP, all powers of two.
 */
#define GROUP (PARTS * LANES)
#define ORDER (PARTS * ITEM_ROWS)
#define LINES (LANES * ITEM_LINES)

/* A work-item moves elements of one column of a step only, from rows that lie GAP apart. */
#define GAP (GROUP / STEP)
#define T_MOVES (ORDER / GAP)
#define X_MOVES (LINES / GAP)
#define MOVES (T_MOVES > X_MOVES ? T_MOVES : X_MOVES)

/* A spare run staggers the columns' banks. */
struct __attribute__((aligned(16))) step {
    element t[STEP][ORDER + RUN];
    element x[STEP][LINES + RUN];
    element sums[STEP][LINES + RUN]; /* substitution turns them into results */
    element diagonal[ORDER];         /* for a solve, its reciprocals */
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

/* Reads the rows from `begin` to `end` in the step that starts at column `first`, or zeros. */
INLINE void step_fetch(global const element *memory, struct matrix matrix, struct post post,
                       int first, int begin, int end, element *values, int count)
{
    global const element *next = memory + matrix_index(matrix, post.row, first + post.k);

    begin -= post.row;
    end = first + post.k < matrix.columns ? end - post.row : 0;
#pragma unroll
    for (int i = 0; i < MOVES; i++, next += GAP * matrix.row_stride)
        if (i < count)
            values[i] = i * GAP >= begin && i * GAP < end ? *next : (element)0;
}

INLINE void diagonal_fetch(local struct step *step, global const element *memory, struct matrix t,
                           bool is_unit, bool solves)
{
    for (int i = get_local_id(0); i < ORDER; i += GROUP) {
        element value =
            is_unit || i >= t.rows ? (element)ELEMENT_ONE : matrix_read(memory, t, i, i);

        step->diagonal[i] = solves && !is_unit ? element_reciprocal(value) : value;
    }
}

/* The first of a work-item's rows of x. Its runs lie LANES runs apart. */
#define OWN_LINE (get_local_id(0) % LANES * RUN)

INLINE void step_hand_over(local struct step *step, int row, element sums[ITEM_ROWS][ITEM_LINES])
{
#pragma unroll
    for (int i = 0; i < ITEM_ROWS; i++) {
#pragma unroll
        for (int j = 0; j < ITEM_LINES; j++)
            step->sums[row + i][OWN_LINE + j / RUN * LANES * RUN + j % RUN] = sums[i][j];
    }
}

/* For one row of x. `solves` is a constant, so that no branch holds up the reads. */
INLINE void step_substitute(local struct step *step, int first, int line, element alpha,
                            bool solves)
{
    element sums[STEP];

#pragma unroll
    for (int k = 0; k < STEP; k++)
        sums[k] = step->sums[k][line];
#pragma unroll
    for (int k = 0; k < STEP; k++) {
        element diagonal = step->diagonal[first + k], value = step->x[k][line], column[STEP];

        if (solves)
            sums[k] = value = element_scale(diagonal, element_scale(alpha, value) - sums[k]);
        else
            sums[k] = element_scale(alpha, element_scale(diagonal, value) + sums[k]);
#pragma unroll
        for (int i = 0; i < STEP; i += RUN)
            run_read((local const run *)&step->t[k][first + i], column + i);
#pragma unroll
        for (int i = 0; i < STEP; i++)
            if (i > k)
                sums[i] = element_mad(column[i], value, sums[i]);
    }
#pragma unroll
    for (int k = 0; k < STEP; k++)
        step->sums[k][line] = sums[k];
}

/* For a part below the diagonal, whose rows of t begin at `own`. */
INLINE void step_add(local const struct step *step, int own, element sums[ITEM_ROWS][ITEM_LINES],
                     bool solves)
{
    local const element *x = (solves ? step->sums[0] : step->x[0]) + OWN_LINE;

#pragma unroll 4
    for (int k = 0; k < STEP; k++) {
        element column[ITEM_ROWS], values[ITEM_LINES];

#pragma unroll
        for (int i = 0; i < ITEM_ROWS; i += RUN)
            run_read((local const run *)&step->t[k][own + i], column + i);
#pragma unroll
        for (int j = 0; j < ITEM_LINES; j += RUN)
            run_read((local const run *)(x + k * (LINES + RUN) + j * LANES), values + j);
#pragma unroll
        for (int i = 0; i < ITEM_ROWS; i++) {
#pragma unroll
            for (int j = 0; j < ITEM_LINES; j++)
                sums[i][j] = element_mad(column[i], values[j], sums[i][j]);
        }
    }
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
triangle(global const element *t_memory, struct matrix t, global element *x_memory,
         struct matrix all, element alpha, int is_unit, int solves)
{
    local struct step step;
    long first_line = (long)get_group_id(0) * LINES;
    struct matrix x = matrix_moved(all, first_line * all.row_stride);
    struct post t_post = post_in(t), x_post = post_in(x);
    int order = t.rows, own = get_local_id(0) / LANES * ITEM_ROWS;
    int lines = min(all.rows - first_line, (long)LINES);
    element t_next[T_MOVES], x_next[X_MOVES], sums[ITEM_ROWS][ITEM_LINES] = {{(element)0}};

    step_fetch(t_memory, t, t_post, 0, t_post.k + 1, order, t_next, T_MOVES);
    step_fetch(x_memory, x, x_post, 0, 0, lines, x_next, X_MOVES);
    diagonal_fetch(&step, t_memory, t, is_unit, solves);
    for (int first = 0, next = STEP; first < order; first = next, next += STEP) {
#pragma unroll
        for (int i = 0; i < T_MOVES; i++)
            if ((i + 1) * GAP > first)
                step.t[t_post.k][t_post.row + i * GAP] =
                    element_conjugate_if(t.conjugate, t_next[i]);
#pragma unroll
        for (int i = 0; i < X_MOVES; i++)
            step.x[x_post.k][x_post.row + i * GAP] = x_next[i];
        if (own >= first && own < next)
            step_hand_over(&step, own - first, sums);
        barrier(CLK_LOCAL_MEM_FENCE);

        step_fetch(t_memory, t, t_post, next, next + t_post.k + 1, order, t_next, T_MOVES);
        step_fetch(x_memory, x, x_post, next, 0, lines, x_next, X_MOVES);
        if (get_local_id(0) < lines && solves)
            step_substitute(&step, first, get_local_id(0), alpha, true);
        else if (get_local_id(0) < lines)
            step_substitute(&step, first, get_local_id(0), alpha, false);
        barrier(CLK_LOCAL_MEM_FENCE);

        for (int line = x_post.row; line < lines && first + x_post.k < order; line += GAP)
            x_memory[matrix_index(x, line, first + x_post.k)] = step.sums[x_post.k][line];
        if (own >= next && own < order)
            step_add(&step, own, sums, solves);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}
