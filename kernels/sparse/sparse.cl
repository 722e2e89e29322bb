/*
 * A sparse matrix on a device. layout.c makes it, and walk.cl traverses it.
 *
 * Its plan is a list of units of work, and then tables of words. A unit is one of:
 *
 *   run        `size` rows from `row`, whose entries lie from `entry` to `rest`, as in CSR and COO.
 *   diagonals  A slice of neighbouring rows from `row`, `size` steps deep. Its values lie step by
 *              step from `entry`. At `rest` in the tables, each step has the column for the first
 *              row and a mask of the rows that have an entry.
 *   columns    A slice of the rows listed at `rest`, `size` steps deep. Its values and columns lie
 *              step by step from `entry`. NONE pads both the list and the rows.
 *   totals     `size` long rows. At `rest`, each has its number, its first piece and its end.
 *
 * The first units are the pieces of long rows: runs, which a pass of their own sums into
 * `partials`. For each pass, a table of shares gives the units at which the work-groups begin.
 *
 * In a form with hubs, columns from `first_hub` on stand for those listed at `hubs` in the tables.
 * Only spmv_hubs.cl traverses those, and the end of `partials` has room for their part of x.
 */
#ifndef JOIN
#define JOIN(a, b) JOIN_TOKENS(a, b)
#define JOIN_TOKENS(a, b) a##b
#endif

#ifdef __clang__
#define WALK_INLINE static inline __attribute__((always_inline))
#else
#define WALK_INLINE static inline
#endif

#define WALK_HEIGHT (WALK_SOLO ? 8 : 32)
#define NONE UINT_MAX

enum { FORMAT_CSR = 1, FORMAT_ELL, FORMAT_COO };
enum { UNIT_RUN, UNIT_DIAGONALS, UNIT_COLUMNS, UNIT_TOTALS };
enum { WALK_NOTHING, WALK_PIECES, WALK_ROWS };

struct walk_unit {
    uint kind, size, row, entry, rest;
};

struct walk_header {
    uint format, tables, shares, pass, long_rows, hubs, hub_count, first_hub, hub_values;
};

struct walk_matrix {
    struct walk_header header;
    global const uint4 *units;
    global const uint *tables, *rows, *columns;
    global const void *values;
    global void *partials;
};

/* A kernel's first parameters, and the matrix that they make. */
#define MATRIX_PARAMETERS                                                                    \
    struct walk_header matrix_header, global const uint4 *restrict matrix_plan,              \
        global const uint *restrict matrix_rows, global const uint *restrict matrix_columns, \
        global const void *restrict matrix_values, global void *restrict matrix_partials
#define MATRIX                                                                          \
    walk_matrix(matrix_header, matrix_plan, matrix_rows, matrix_columns, matrix_values, \
                matrix_partials)

WALK_INLINE struct walk_matrix walk_matrix(MATRIX_PARAMETERS)
{
    struct walk_matrix matrix = {
        matrix_header,   matrix_plan,    (global const uint *)(matrix_plan + matrix_header.tables),
        matrix_rows,     matrix_columns, matrix_values,
        matrix_partials,
    };

    return matrix;
}

WALK_INLINE bool walk_finishes_rows(struct walk_matrix matrix)
{
    return matrix.header.pass == WALK_ROWS;
}

/* The work-group's first unit, and its end. */
WALK_INLINE uint2 walk_share(struct walk_matrix matrix)
{
    global const uint *share = matrix.tables + matrix.header.shares + get_group_id(0);

    return matrix.header.pass == WALK_NOTHING ? (uint2)0 : (uint2)(share[0], share[1]);
}

WALK_INLINE struct walk_unit walk_unpack(uint4 words)
{
    struct walk_unit unit = {words.x & 0xffff, words.x >> 16, words.y, words.z, words.w};

    return unit;
}

/* Where a row of a run begins, or the row after its last. */
WALK_INLINE uint walk_row_start(struct walk_matrix matrix, struct walk_unit run, uint row)
{
    uint low = run.entry, high = run.rest;

    if (matrix.header.format == FORMAT_CSR)
        return matrix.rows[row];
    while (low < high) {
        uint middle = low + (high - low) / 2;

        if (matrix.rows[middle] < row)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Loads of what is read only once, marked so as to leave the caches to the gathered vector. */

WALK_INLINE uint walk_stream_word(global const uint *address)
{
#if WALK_PTX
    uint word;

    __asm__("ld.global.cs.u32 %0, [%1];" : "=r"(word) : "l"((ulong)address));
    return word;
#else
    return *address;
#endif
}

#if WALK_PTX
WALK_INLINE ulong2 walk_stream_bytes(global const void *address, size_t size)
{
    ulong low, high = 0;

    if (size == 4)
        low = walk_stream_word(address);
    else if (size == 8)
        __asm__("ld.global.cs.u64 %0, [%1];" : "=l"(low) : "l"((ulong)address));
    else
        __asm__("ld.global.cs.v2.u64 {%0, %1}, [%2];"
                : "=l"(low), "=l"(high)
                : "l"((ulong)address));
    return (ulong2)(low, high);
}
#endif

/* A CPU's own prefetching stops at each page. This looks ahead of some bytes that are next. */
WALK_INLINE void walk_look_ahead(global const void *address, size_t size)
{
#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
    for (size_t line = 0; line < size; line += 64)
        __builtin_prefetch((global const char *)address + 32 * size + line, 0, 3);
#endif
}
