/*
 * GEMM by mma.sync, which NVIDIA's tensor cores have from compute capability 8.0 on. b comes
 * transposed. patches.h is the host's side. Follows warp.cl.
 *
 * It packs nothing and has no barrier, which suits operands that are used only a few times. Each
 * warp computes a block of c on its own. In a step, lane 4 g + t reads a patch of each operand:
 * rows 4 g to 4 g + 3, and columns 4 t to 4 t + 3. That is four lines whichever way the operand
 * lies. The instructions number rows and columns otherwise, but a sum does not care.
 *
 * With SPLIT, a float is the sum of a high and a low TF32 part, and three of the four products
 * are formed. A block that meets a value without such parts is redone by plain multiply-adds.
 *
 * Build options: SPLIT, BFLOAT, the block's PATCH_SIDE, a step's PATCH_DEPTH, and PATCH_WARPS.
 */
#if NARROW
typedef ushort stored;
typedef uint2 line;
#else
typedef uint stored;
typedef uint4 line;
#endif

#define AHEAD 4
#define PATCH_BAND 2

/* A lane's way through an operand. */
struct reader {
    global const stored *next;
    long across, along; /* the strides between a patch's lines, and within them */
    int rows;
    bool is_turned; /* the lines run across k */
};

INLINE struct reader reader_open(global const float *memory, struct matrix matrix, long first_row,
                                 long first_k)
{
    long row = first_row + LANE / 4 * 4;
    bool is_turned = matrix.column_stride != 1 && matrix.row_stride == 1;
    struct reader reader = {
        (global const stored *)memory + matrix_index(matrix, row, first_k + LANE % 4 * 4),
        is_turned ? matrix.column_stride : matrix.row_stride,
        is_turned ? matrix.row_stride : matrix.column_stride,
        clamp(matrix.rows - row, 0L, 4L),
        is_turned,
    };

    return reader;
}

/* Whether each line is an aligned vector, wholly inside the matrix or wholly outside. */
INLINE bool reader_has_vectors(struct reader reader, int depth)
{
    return reader.along == 1 && (size_t)reader.next % sizeof(line) == 0 &&
           (reader.across | (reader.is_turned ? reader.rows : depth)) % 4 == 0;
}

/* The next patch, of which `depth` columns lie within the matrix. Beyond it are zeros. */
INLINE void reader_fetch(struct reader *reader, int depth, bool has_vectors, line lines[4])
{
    int count = reader->is_turned ? depth : reader->rows;
    int length = reader->is_turned ? reader->rows : depth;
    global const stored *first = reader->next;

#pragma unroll
    for (int i = 0; i < 4; i++, first += reader->across) {
        stored v[4] = {0};

#pragma unroll
        for (int j = 0; j < 4; j++)
            if (!has_vectors && i < count && j < length)
                v[j] = first[j * reader->along];
#if NARROW
        lines[i] = (line)(upsample(v[1], v[0]), upsample(v[3], v[2]));
#else
        lines[i] = (line)(v[0], v[1], v[2], v[3]);
#endif
        if (has_vectors && i < count && length > 0)
            lines[i] = *(global const line *)first;
    }
    reader->next += PATCH_DEPTH * (reader->is_turned ? reader->across
                                   : has_vectors     ? 1
                                                     : reader->along);
}

/* Calls a later patch to the L2 cache. The lanes whose lines are neighbours share them out. */
INLINE void reader_prefetch(struct reader reader, int depth, int steps_ahead)
{
    uint i = reader.is_turned ? LANE / 4 % 4 : LANE % 4;
    long step = PATCH_DEPTH * (reader.is_turned ? reader.across : 1);

    if (AHEAD && reader.rows == 4 && depth >= steps_ahead * PATCH_DEPTH + 4)
        __asm__ volatile("prefetch.global.L2 [%0];"
                         :
                         : "l"((ulong)(reader.next + steps_ahead * step + i * reader.across)));
}

/* A lane's sums for rows 2 i and 2 i + 1 of a's patch, and row j of b's, are at [i][j]. */
struct sums {
    float4 large[2][4], small[2][4];
    uint least; /* the smallest magnitude but zero, doubled and negated */
};

#if NARROW

INLINE void patch_rows(const line v[4], bool is_turned, line rows[4])
{
#pragma unroll
    for (int i = 0; i < 4; i++) {
        uint4 words = i < 2 ? (uint4)(v[0].x, v[1].x, v[2].x, v[3].x)
                            : (uint4)(v[0].y, v[1].y, v[2].y, v[3].y);
        line column = i % 2 ? words.even >> 16 | (words.odd & 0xffff0000)
                            : (words.even & 0xffff) | words.odd << 16;

        rows[i] = is_turned ? column : v[i];
    }
}

#if BFLOAT
#define HALF_TYPES "bf16.bf16"
#else
#define HALF_TYPES "f16.f16"
#endif

INLINE void patches_multiply(const line a[4], const line b[4], struct sums *sums)
{
#pragma unroll
    for (int n = 0; n < 8; n++) {
        line upper = a[n / 4 * 2], lower = a[n / 4 * 2 + 1];
        float x = 0, y = 0, z = 0, w = 0;

        __asm__ volatile("mma.sync.aligned.m16n8k16.row.col.f32." HALF_TYPES ".f32"
                         "  {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                         : "+f"(x), "+f"(y), "+f"(z), "+f"(w)
                         : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(b[n % 4].x),
                           "r"(b[n % 4].y));
        sums->large[n / 4][n % 4] += (float4)(x, y, z, w);
    }
}

#else

INLINE void patch_rows(const line v[4], bool is_turned, line rows[4])
{
    rows[0] = is_turned ? (line)(v[0].x, v[1].x, v[2].x, v[3].x) : v[0];
    rows[1] = is_turned ? (line)(v[0].y, v[1].y, v[2].y, v[3].y) : v[1];
    rows[2] = is_turned ? (line)(v[0].z, v[1].z, v[2].z, v[3].z) : v[2];
    rows[3] = is_turned ? (line)(v[0].w, v[1].w, v[2].w, v[3].w) : v[3];
}

INLINE float4 line_high(line bits, uint *least)
{
    float4 value = as_float4(bits);
    uint4 negated = bits * -2;

    *least = max(max(*least, max(negated.x, negated.y)), max(negated.z, negated.w));
    return (float4)(tf32_high(value.x), tf32_high(value.y), tf32_high(value.z), tf32_high(value.w));
}

INLINE float4 mma_lines(const float4 *a, float4 b, float4 sums)
{
    sums = mma_tf32((float4)(a[0].x, a[1].x, a[0].y, a[1].y), b.lo, sums);
    return mma_tf32((float4)(a[0].z, a[1].z, a[0].w, a[1].w), b.hi, sums);
}

/* Tensor cores truncate as they add, so of the large terms they sum only one step's. */
INLINE void patches_multiply(const line a[4], const line b[4], struct sums *sums)
{
    float4 a_high[4], a_low[4];

#pragma unroll
    for (int i = 0; i < 4; i++) {
        a_high[i] = line_high(a[i], &sums->least);
        a_low[i] = as_float4(a[i]) - a_high[i];
    }
#pragma unroll
    for (int j = 0; j < 4; j++) {
        float4 b_high = line_high(b[j], &sums->least), b_low = as_float4(b[j]) - b_high;

#pragma unroll
        for (int i = 0; i < 2; i++) {
            if (SPLIT)
                sums->small[i][j] = mma_lines(a_low + 2 * i, b_high, sums->small[i][j]);
            sums->large[i][j] += mma_lines(a_high + 2 * i, b_high, 0);
            if (SPLIT)
                sums->small[i][j] = mma_lines(a_high + 2 * i, b_low, sums->small[i][j]);
        }
    }
}

#endif

/* While one step is multiplied, the next is on its way into registers. */
INLINE void steps_multiply(struct reader a, struct reader b, int depth, bool has_vectors,
                           struct sums *sums)
{
    int lead = LANE % 4 * 4;
    line a_lines[4], b_lines[4];

    reader_fetch(&a, depth - lead, has_vectors, a_lines);
    reader_fetch(&b, depth - lead, has_vectors, b_lines);
#pragma unroll
    for (int i = 0; i < AHEAD && has_vectors; i++) {
        reader_prefetch(a, depth - PATCH_DEPTH - lead, i);
        reader_prefetch(b, depth - PATCH_DEPTH - lead, i);
    }
#pragma unroll 1
    for (int left = depth; left > 0; left -= PATCH_DEPTH) {
        line a_rows[4], b_rows[4];

        patch_rows(a_lines, a.is_turned, a_rows);
        patch_rows(b_lines, b.is_turned, b_rows);
        if (has_vectors) {
            reader_prefetch(a, left - PATCH_DEPTH - lead, AHEAD);
            reader_prefetch(b, left - PATCH_DEPTH - lead, AHEAD);
        }
        reader_fetch(&a, left - PATCH_DEPTH - lead, has_vectors, a_lines);
        reader_fetch(&b, left - PATCH_DEPTH - lead, has_vectors, b_lines);
        warp_converge();
        patches_multiply(a_rows, b_rows, sums);
    }
}

/* A lane's 4 by 8 results from (row, column) on. Those beyond c repeat its last ones. */
INLINE void results_redo(float results[4][8], global const float *a_memory, struct matrix a,
                         global const float *b_memory, struct matrix b, long row, long column,
                         long first_k, int depth)
{
#pragma unroll
    for (int i = 0; i < 32; i++)
        results[i / 8][i % 8] = 0;
#pragma unroll 1
    for (long k = first_k; k < first_k + depth; k++) {
#pragma unroll
        for (int i = 0; i < 32; i++)
            results[i / 8][i % 8] =
                fma(a_memory[matrix_index(a, min(row + i / 8, a.rows - 1), k)],
                    b_memory[matrix_index(b, min(column + i % 8, b.rows - 1), k)],
                    results[i / 8][i % 8]);
    }
}

/* Returns whether they are sound. A value that is too large for its parts leaves Inf or NaN. */
INLINE bool results_gather(float results[4][8], const struct sums *sums)
{
    bool is_sound = sums->least <= as_uint(TF32_SMALLEST) * -2;

#pragma unroll
    for (int n = 0; n < 8; n++) {
        int i = n / 4, j = n % 4;
        float4 sum = sums->large[i][j] + sums->small[i][j];

        results[2 * i][j] = sum.x;
        results[2 * i][j + 4] = sum.y;
        results[2 * i + 1][j] = sum.z;
        results[2 * i + 1][j + 4] = sum.w;
        is_sound &= all(isfinite(sum));
    }
    return NARROW || !warp_max(!is_sound);
}

/* Takes `count` matrices of a batch, or else the parts of one. */
kernel __attribute__((reqd_work_group_size(PATCH_WARPS * WARP, 1, 1))) void
multiply(global const float *a_memory, struct matrix a_batch, global const float *b_memory,
         struct matrix b_batch, global float *c_memory, struct matrix c_batch, float alpha,
         float beta, global char *scratch, struct cut cut, uint count)
{
    uint number = (uint)get_group_id(0) * PATCH_WARPS + warp_index();
    uint blocks = block_count(c_batch, PATCH_SIDE, PATCH_SIDE), member = number / blocks;
    uint part = count > 1 ? 0 : member;
    struct matrix a = matrix_member(a_batch, member - part),
                  b = matrix_member(b_batch, member - part);
    struct matrix c = matrix_member(c_batch, member);
    struct corner corner = block_corner(c, PATCH_SIDE, PATCH_SIDE, PATCH_BAND, number % blocks);

    if (member >= count * cut.parts || block_is_unwanted(c, corner, PATCH_SIDE, PATCH_SIDE))
        return;

    long first_k = (long)part * cut.part_steps * PATCH_DEPTH;
    int depth = min(a.columns - first_k, (long)cut.part_steps * PATCH_DEPTH);
    struct reader a_reader = reader_open(a_memory, a, corner.row, first_k);
    struct reader b_reader = reader_open(b_memory, b, corner.column, first_k);
    struct sums sums = {0};

    if (warp_max(!reader_has_vectors(a_reader, depth) || !reader_has_vectors(b_reader, depth)))
        steps_multiply(a_reader, b_reader, depth, false, &sums);
    else
        steps_multiply(a_reader, b_reader, depth, true, &sums);

    long row = corner.row + LANE / 4 * 4, column = corner.column + LANE % 4 * 8;
    float results[4][8];

    if (!results_gather(results, &sums)) {
        results_redo(results, a_memory, a, b_memory, b, row, column, first_k, depth);
        fallbacks_report(scratch, LANE == 0 ? FELL_TO_IEEE : 0);
    }
#pragma unroll
    for (int i = 0; i < 4; i++) {
        struct strip strip = {row + i, column, 8, 8, 8};

        strip_update(c_memory, c, strip, results[i], alpha, beta);
    }
}
