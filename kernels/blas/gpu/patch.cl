/*
 * Reading operands where they lie, which suits those that are used only a few times. b comes
 * transposed. Follows warp.cl.
 *
 * A block of c has two sets of PATCH_ROWS rows of a, and two of b. Each of a work-group's warps
 * copies one set to local memory, some steps before it is wanted. In a step, lane 4 g + t takes a
 * patch: rows 4 g to 4 g + 3, and columns 4 t to 4 t + 3. That is four lines whichever way the
 * operand lies.
 *
 * With SPLIT, a float is the sum of a high and a low TF32 part, and three of the four products
 * are formed.
 *
 * Build options: SPLIT, BFLOAT, BLOCK_SIDE and PATCH_DEPTH.
 */
#if NARROW
typedef ushort stored;
typedef uint2 line;
#else
typedef uint stored;
typedef uint4 line;
#endif

#define WARPS 4
#define PATCH_ROWS (BLOCK_SIDE / 2)
#define STAGES 4

/* A warp's patches for one step. */
typedef line patches[4][WARP];

typedef patches stage[WARPS];

/* A lane's way through an operand. */
struct reader {
    global const stored *next;
    long across, along; /* the strides between a patch's lines, and within them */
    int rows, depth;    /* that lie within the matrix, from the next patch on */
    bool is_turned, has_vectors;
};

/* Whether the lines run across k. */
INLINE bool matrix_is_turned(struct matrix matrix)
{
    return matrix.column_stride != 1 && matrix.row_stride == 1;
}

INLINE struct reader reader_open(global const float *memory, struct matrix matrix, long first_row,
                                 long first_k, int depth)
{
    long row = first_row + LANE / 4 * 4;
    bool is_turned = matrix_is_turned(matrix);
    struct reader reader = {
        (global const stored *)memory + matrix_index(matrix, row, first_k + LANE % 4 * 4),
        is_turned ? matrix.column_stride : matrix.row_stride,
        is_turned ? matrix.row_stride : matrix.column_stride,
        clamp(matrix.rows - row, 0L, 4L),
        depth - LANE % 4 * 4,
        is_turned,
    };

    reader.has_vectors = reader.rows == 4 && reader.along == 1 && reader.across % 4 == 0 &&
                         (size_t)reader.next % sizeof(line) == 0;
    return reader;
}

INLINE void line_copy(local line *to, global const stored *from)
{
#if NARROW
    __asm__ volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], 8;"
#else
    __asm__ volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;"
#endif
                     :
                     : "r"(local_address(to)), "l"((ulong)from)
                     : "memory");
}

/* `count` elements, and zeros after them. No asynchronous copy is as small as 16 bits. */
INLINE void line_gather(local line *to, global const stored *from, long stride, int count)
{
#pragma unroll
    for (int i = 0; i < 4; i++, from += stride)
#if NARROW
        ((local stored *)to)[i] = i < count ? *from : 0;
#else
        __asm__ volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], 4, %2;"
                         :
                         : "r"(local_address(to) + 4 * i), "l"((ulong)from), "r"(i < count ? 4 : 0)
                         : "memory");
#endif
}

/*
 * Starts to copy the next patch, as one group of copies. Beyond the matrix are zeros: a patch
 * without rows keeps those that it began with.
 */
INLINE void reader_fetch(struct reader *reader, local patches *to)
{
    global const stored *first = reader->next;
    long across = reader->across, along = reader->along;

    /* Otherwise the compiler keeps the addresses of all 16 elements in registers. */
    __asm__ volatile("" : "+l"(across), "+l"(along));
    if (reader->has_vectors && reader->depth >= 4) {
#pragma unroll
        for (int i = 0; i < 4; i++, first += across)
            line_copy(&(*to)[i][LANE], first);
    } else if (reader->rows > 0) {
        int count = reader->is_turned ? reader->depth : reader->rows;
        int length = reader->is_turned ? reader->rows : reader->depth;

#pragma unroll
        for (int i = 0; i < 4; i++, first += across)
            line_gather(&(*to)[i][LANE], first, along, i < count ? length : 0);
    }
    __asm__ volatile("cp.async.commit_group;" : : : "memory");
    reader->next += PATCH_DEPTH * (reader->is_turned ? reader->across : reader->along);
    reader->depth -= PATCH_DEPTH;
}

/* Starts on the first steps. */
INLINE void reader_start(struct reader *reader, local stage stages[STAGES], uint set)
{
#pragma unroll
    for (int i = 0; i < STAGES * 4; i++)
        if (reader->rows == 0)
            stages[i / 4][set][i % 4][LANE] = 0;
#pragma unroll 1
    for (int i = 0; i < STAGES - 1; i++)
        reader_fetch(reader, &stages[i][set]);
}

/* Until the lane's oldest patch has arrived. */
INLINE void reader_wait(void)
{
    __asm__ volatile("cp.async.wait_group %0;" : : "n"(STAGES - 2) : "memory");
}

#if NARROW

INLINE void patch_rows(local const patches *from, bool is_turned, line rows[4])
{
    line v[4] = {(*from)[0][LANE], (*from)[1][LANE], (*from)[2][LANE], (*from)[3][LANE]};

#pragma unroll
    for (int i = 0; i < 4; i++) {
        uint4 words = i < 2 ? (uint4)(v[0].x, v[1].x, v[2].x, v[3].x)
                            : (uint4)(v[0].y, v[1].y, v[2].y, v[3].y);
        line column = i % 2 ? words.even >> 16 | (words.odd & 0xffff0000)
                            : (words.even & 0xffff) | words.odd << 16;

        rows[i] = is_turned ? column : v[i];
    }
}

#else

INLINE void patch_rows(local const patches *from, bool is_turned, line rows[4])
{
    line v[4] = {(*from)[0][LANE], (*from)[1][LANE], (*from)[2][LANE], (*from)[3][LANE]};

    rows[0] = is_turned ? (line)(v[0].x, v[1].x, v[2].x, v[3].x) : v[0];
    rows[1] = is_turned ? (line)(v[0].y, v[1].y, v[2].y, v[3].y) : v[1];
    rows[2] = is_turned ? (line)(v[0].z, v[1].z, v[2].z, v[3].z) : v[2];
    rows[3] = is_turned ? (line)(v[0].w, v[1].w, v[2].w, v[3].w) : v[3];
}

/*
 * Rounds as tf32_high does, but spares the integer units. From 2^115 on it gives NaN. `least` keeps
 * the smallest magnitude but zero, doubled and negated.
 */
INLINE float4 line_high(line bits, uint *least)
{
    float4 value = as_float4(bits);
    uint4 negated = bits * -2;

    *least = max(max(*least, max(negated.x, negated.y)), max(negated.z, negated.w));
    return fma(value, -0x1p13f, value * 0x1.0008p13f);
}

#endif

/* What a work-group multiplies. */
struct task {
    struct matrix a, b, c;
    struct corner corner;
    long first_k;
    int depth;
};

/* For the set of rows with that number: a's are 0 and 1, and b's 2 and 3. */
INLINE struct reader task_reader(struct task task, global const float *a_memory,
                                 global const float *b_memory, uint set)
{
    long ahead = set % 2 * PATCH_ROWS;

    if (set < 2)
        return reader_open(a_memory, task.a, task.corner.row + ahead, task.first_k, task.depth);
    return reader_open(b_memory, task.b, task.corner.column + ahead, task.first_k, task.depth);
}

/* Each lane has so many elements of the block. */
#define RESULTS (BLOCK_SIDE * BLOCK_SIDE / WARPS / WARP)

/* Whether all values had TF32 parts. One that is too large leaves Inf or NaN. */
INLINE bool results_are_sound(const float results[RESULTS], uint least)
{
    bool is_sound = least <= as_uint(TF32_SMALLEST) * -2;

#pragma unroll
    for (int i = 0; i < RESULTS; i++)
        is_sound &= isfinite(results[i]);
    return is_sound;
}
