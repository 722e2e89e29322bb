/* What all GPU multiplications share: each work-group computes one block of c. */

/* Arrays that are passed to a function stay in registers only if it is inlined. */
#if __OPENCL_C_VERSION__ >= 120
#define INLINE static __attribute__((always_inline))
#else
#define INLINE __attribute__((always_inline))
#endif

/* Blocks run in bands of this many rows, so that those running together share inputs in cache. */
#define BAND 12

/* The first element of a block. */
struct corner {
    long row, column;
};

/* Where this work-group's block lies, when c is cut into blocks of that size. */
struct corner block_corner(struct matrix c, int rows, int columns)
{
    uint down = (c.rows + rows - 1) / rows;
    uint across = (c.columns + columns - 1) / columns;
    uint band = get_group_id(0) / across / BAND * BAND;
    uint height = min(down - band, (uint)BAND);
    uint place = get_group_id(0) - band * across;
    struct corner corner = {(long)(band + place % height) * rows, (long)(place / height) * columns};

    return corner;
}

#define STRIP_MAX 8

/* Up to STRIP_MAX elements of one row of c, in runs that begin `gap` columns apart. */
struct strip {
    long row, column;
    int count, run, gap;
};

INLINE int strip_column(struct strip strip, int i)
{
    return i / strip.run * strip.gap + i % strip.run;
}

/* `width` is the number of c's columns from `first` on. Real elements go in pairs if they can. */
INLINE void strip_write(global element *first, long stride, int width, struct strip strip,
                        const element *values)
{
#if !COMPLEX
    typedef JOIN(REAL, 2) pair;

    if (stride == 1 && strip_column(strip, strip.count - 1) < width &&
        (size_t)first % sizeof(pair) == 0) {
#pragma unroll
        for (int i = 0; i < STRIP_MAX; i += 2)
            if (i < strip.count)
                *(global pair *)(first + strip_column(strip, i)) = (pair)(values[i], values[i + 1]);
        return;
    }
#endif
#pragma unroll
    for (int i = 0; i < STRIP_MAX; i++)
        if (i < strip.count && strip_column(strip, i) < width)
            first[strip_column(strip, i) * stride] = values[i];
}

/*
 * c = alpha * sums + beta * c, on the part of the strip that lies inside c. All reads come before
 * the first write, so that they wait for memory together.
 */
INLINE void strip_update(global element *memory, struct matrix c, struct strip strip,
                         const element *sums, element alpha, element beta)
{
    global element *first = memory + matrix_index(c, strip.row, strip.column);
    int width = strip.row < c.rows ? min(c.columns - strip.column, (long)INT_MAX) : 0;
    element results[STRIP_MAX];

#pragma unroll
    for (int i = 0; i < STRIP_MAX; i++)
        results[i] = i < strip.count ? element_scale(alpha, sums[i]) : (element)0;
    if (!element_equals(beta, 0)) {
#pragma unroll
        for (int i = 0; i < STRIP_MAX; i++) {
            int column = strip_column(strip, i);
            bool is_inside = i < strip.count && column < width;

            results[i] +=
                element_scale(beta, is_inside ? first[column * c.column_stride] : (element)0);
        }
    }
    strip_write(first, c.column_stride, width, strip, results);
}
