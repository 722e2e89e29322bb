/* What all GPU multiplications share: each work-group computes one block of c. */

/* Arrays that are passed to a function stay in registers only if it is inlined. */
#if __OPENCL_C_VERSION__ >= 120
#define INLINE static __attribute__((always_inline))
#else
#define INLINE __attribute__((always_inline))
#endif

/* Local memory is read in runs of 16 bytes. */
#if DOUBLE
typedef double2 run;
#else
typedef float4 run;
#endif
#define RUN (4 >> DOUBLE >> COMPLEX)

INLINE void run_read(local const run *from, element *values)
{
    union {
        run whole;
        element parts[RUN];
    } value = {*from};

#pragma unroll
    for (int i = 0; i < RUN; i++)
        values[i] = value.parts[i];
}

/* Blocks run in bands of some rows, so that those running together share inputs in cache. */
#define BAND 12

/* The first element of a block. */
struct corner {
    long row, column;
};

uint block_count(struct matrix c, int rows, int columns)
{
    return (uint)((c.rows + rows - 1) / rows) * (uint)((c.columns + columns - 1) / columns);
}

/* Where the block with that number lies, when c is cut into blocks of that size. */
struct corner block_corner(struct matrix c, int rows, int columns, uint band_rows, uint block)
{
    uint down = (c.rows + rows - 1) / rows;
    uint across = (c.columns + columns - 1) / columns;
    uint band = block / across / band_rows * band_rows;
    uint height = min(down - band, band_rows);
    uint place = block - band * across;
    struct corner corner = {(long)(band + place % height) * rows, (long)(place / height) * columns};

    return corner;
}

/* Whether the block lies wholly outside c's triangle. */
bool block_is_unwanted(struct matrix c, struct corner corner, int rows, int columns)
{
    return matrix_placing(c, corner.row, corner.column, rows, columns) == UNSTORED;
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

INLINE bool strip_has(struct strip strip, struct span span, int i)
{
    return i < strip.count && strip_column(strip, i) >= span.begin &&
           strip_column(strip, i) < span.end;
}

/* `first` is the strip's index in the memory. Real elements go in vectors if they can. */
INLINE void strip_write(global element *memory, struct matrix c, long first, struct strip strip,
                        struct span span, const element *values)
{
#if !COMPLEX
    typedef JOIN(REAL, 2) pair;
    global element *start = memory + first;
    bool is_whole = c.column_stride == 1 && !matrix_is_narrow(c) && span.begin == 0 &&
                    strip_has(strip, span, strip.count - 1);

#if !DOUBLE
    if (strip.run == STRIP_MAX && is_whole && (size_t)start % sizeof(float4) == 0) {
        ((global float4 *)start)[0] = (float4)(values[0], values[1], values[2], values[3]);
        ((global float4 *)start)[1] = (float4)(values[4], values[5], values[6], values[7]);
        return;
    }
#endif
    if (strip.run > 1 && is_whole && (size_t)start % sizeof(pair) == 0) {
#pragma unroll
        for (int i = 0; i < STRIP_MAX; i += 2)
            if (i < strip.count)
                *(global pair *)(start + strip_column(strip, i)) = (pair)(values[i], values[i + 1]);
        return;
    }
#endif
#pragma unroll
    for (int i = 0; i < STRIP_MAX; i++)
        if (strip_has(strip, span, i))
            matrix_store(
                memory, c, first + strip_column(strip, i) * c.column_stride,
                matrix_tidy(c, strip.row, strip.column + strip_column(strip, i), values[i]));
}

/*
 * c = alpha * sums + beta * c, on the part of the strip that c stores. All reads come before the
 * first write, so that they wait for memory together.
 */
INLINE void strip_update(global element *memory, struct matrix c, struct strip strip,
                         const element *sums, element alpha, element beta)
{
    long first = matrix_index(c, strip.row, strip.column);
    struct span span = matrix_span(c, strip.row, strip.column);
    element results[STRIP_MAX];

#pragma unroll
    for (int i = 0; i < STRIP_MAX; i++)
        results[i] = i < strip.count ? element_add_scaled(EMPTY_SUM, alpha, sums[i]) : (element)0;
    if (!element_equals(beta, 0)) {
#pragma unroll
        for (int i = 0; i < STRIP_MAX; i++) {
            int column = strip_column(strip, i);
            element old = strip_has(strip, span, i)
                              ? matrix_load(memory, c, first + column * c.column_stride)
                              : (element)0;

            results[i] = element_add_scaled(results[i], beta,
                                            matrix_tidy(c, strip.row, strip.column + column, old));
        }
    }
    strip_write(memory, c, first, strip, span, results);
}
