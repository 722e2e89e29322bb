/*
 * A leaf of trmm or trsm, for any device with local memory. Follows block.cl.
 *
 * A work-group takes LINES rows of x through t, STEP columns at a time. Its work-items form PARTS
 * parts of LANES each. A part keeps in registers the sums for STEP rows of t, and each of its
 * work-items does so for ITEM_LINES rows of x. In a step, the part on the diagonal finishes its
 * results by substitution, and then the parts below it add to their sums.
 *
 * Build options: PARTS, LANES, ITEM_LINES and STEP, all powers of two.
 */
#define GROUP (PARTS * LANES)
#define ORDER (PARTS * STEP)
#define LINES (LANES * ITEM_LINES)

/* A work-item moves elements of one column of a step only, from rows that lie GAP apart. */
#define GAP (GROUP / STEP)
#define T_MOVES (ORDER / GAP)
#define X_MOVES (LINES / GAP)
#define MOVES (T_MOVES > X_MOVES ? T_MOVES : X_MOVES)

/* The spare elements stagger the banks, and keep t's columns aligned for wide reads. */
struct __attribute__((aligned(16))) step {
    element t[STEP][ORDER + 16 / sizeof(element)];
    element values[STEP][LINES + 1]; /* of x: what t's columns are multiplied by */
    element results[STEP][LINES + 1];
    element diagonal[ORDER]; /* for a solve, its reciprocals */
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

/* For the part on the diagonal, whose rows of t begin at `first`. */
INLINE void step_substitute(local struct step *step, int first, element sums[STEP][ITEM_LINES],
                            element alpha, bool solves)
{
    int lane = get_local_id(0) % LANES;

#pragma unroll
    for (int k = 0; k < STEP; k++) {
        element diagonal = step->diagonal[first + k];

#pragma unroll
        for (int j = 0; j < ITEM_LINES; j++) {
            element old = step->values[k][lane + j * LANES];
            element result = solves
                                 ? element_scale(diagonal, element_scale(alpha, old) - sums[k][j])
                                 : element_scale(alpha, element_scale(diagonal, old) + sums[k][j]);
            element value = solves ? result : old;

            sums[k][j] = result;
#pragma unroll
            for (int i = 0; i < STEP; i++)
                if (i > k)
                    sums[i][j] = element_mad(step->t[k][first + i], value, sums[i][j]);
        }
    }
#pragma unroll
    for (int k = 0; k < STEP; k++) {
#pragma unroll
        for (int j = 0; j < ITEM_LINES; j++)
            step->results[k][lane + j * LANES] = sums[k][j];
    }
}

/* For a part below the diagonal. */
INLINE void step_add(local const struct step *step, int first, element sums[STEP][ITEM_LINES],
                     bool solves)
{
    local const element *values = solves ? step->results[0] : step->values[0];

    values += get_local_id(0) % LANES;
#pragma unroll
    for (int k = 0; k < STEP; k++) {
#pragma unroll
        for (int j = 0; j < ITEM_LINES; j++) {
            element value = values[k * (LINES + 1) + j * LANES];

#pragma unroll
            for (int i = 0; i < STEP; i++)
                sums[i][j] = element_mad(step->t[k][first + i], value, sums[i][j]);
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
    int order = t.rows, own = get_local_id(0) / LANES * STEP;
    int lines = min(all.rows - first_line, (long)LINES);
    element t_next[T_MOVES], x_next[X_MOVES], sums[STEP][ITEM_LINES] = {{(element)0}};

    step_fetch(t_memory, t, t_post, 0, t_post.k + 1, order, t_next, T_MOVES);
    step_fetch(x_memory, x, x_post, 0, 0, lines, x_next, X_MOVES);
    diagonal_fetch(&step, t_memory, t, is_unit, solves);
    for (int first = 0; first < order; first += STEP) {
#pragma unroll
        for (int i = 0; i < T_MOVES; i++)
            step.t[t_post.k][t_post.row + i * GAP] = element_conjugate_if(t.conjugate, t_next[i]);
#pragma unroll
        for (int i = 0; i < X_MOVES; i++)
            step.values[x_post.k][x_post.row + i * GAP] = x_next[i];
        barrier(CLK_LOCAL_MEM_FENCE);

        step_fetch(t_memory, t, t_post, first + STEP, first + STEP + t_post.k + 1, order, t_next,
                   T_MOVES);
        step_fetch(x_memory, x, x_post, first + STEP, 0, lines, x_next, X_MOVES);
        if (own == first)
            step_substitute(&step, own, sums, alpha, solves);
        barrier(CLK_LOCAL_MEM_FENCE);

        for (int line = x_post.row; line < lines && first + x_post.k < order; line += GAP)
            x_memory[matrix_index(x, line, first + x_post.k)] = step.results[x_post.k][line];
        if (own > first && own < order)
            step_add(&step, own, sums, solves);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}
