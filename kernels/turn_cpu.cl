/*
 * Turning a block of LANES x LANES elements in vector registers. Follows cpu.cl, and a source that
 * defines `element`. Build option: ELEMENT_BYTES.
 */
#if ELEMENT_BYTES == 1
typedef uchar16 vector;
#elif ELEMENT_BYTES == 2
typedef ushort16 vector;
#elif ELEMENT_BYTES == 4
typedef uint16 vector;
#else
typedef ulong8 vector;
#endif

#define LANES ((int)sizeof(vector) / ELEMENT_BYTES)
UNALIGNED(loose, vector);
#define vector_at(address) ((global struct loose *)(address))->value

#if ELEMENT_BYTES == 16
#define vector_flipped(value, flip) ((value) ^ (vector)(0, flip, 0, flip, 0, flip, 0, flip))
#elif ELEMENT_BYTES == 8
#define vector_flipped(value, flip) ((value) ^ (flip))
#else
#define vector_flipped(value, flip) (value)
#endif

/*
 * The elements of the low halves of two vectors, or of their high halves, taken in turns. Spelled
 * out, each is one instruction; by way of .lo and .hi, LLVM makes three.
 */
#if ELEMENT_BYTES == 16
#define zipped_low(a, b) (vector)(a.s0, a.s1, b.s0, b.s1, a.s2, a.s3, b.s2, b.s3)
#define zipped_high(a, b) (vector)(a.s4, a.s5, b.s4, b.s5, a.s6, a.s7, b.s6, b.s7)
#elif ELEMENT_BYTES == 8
#define zipped_low(a, b) (vector)(a.s0, b.s0, a.s1, b.s1, a.s2, b.s2, a.s3, b.s3)
#define zipped_high(a, b) (vector)(a.s4, b.s4, a.s5, b.s5, a.s6, b.s6, a.s7, b.s7)
#else
#define zipped_low(a, b)                                                                         \
    (vector)(a.s0, b.s0, a.s1, b.s1, a.s2, b.s2, a.s3, b.s3, a.s4, b.s4, a.s5, b.s5, a.s6, b.s6, \
             a.s7, b.s7)
#define zipped_high(a, b)                                                                        \
    (vector)(a.s8, b.s8, a.s9, b.s9, a.sa, b.sa, a.sb, b.sb, a.sc, b.sc, a.sd, b.sd, a.se, b.se, \
             a.sf, b.sf)
#endif

INLINE void read_block(vector *block, int count, global const element *from, long stride)
{
#pragma unroll
    for (int i = 0; i < count; i++)
        block[i] = vector_at(from + i * stride);
}

/*
 * Conjugates if `flip` says so, and transposes: each round moves one bit of an element's column
 * into its row, and one the other way.
 */
INLINE void turn_block(vector block[LANES], ulong flip)
{
#pragma unroll
    for (int i = 0; i < LANES; i++)
        block[i] = vector_flipped(block[i], flip);
#pragma unroll
    for (int round = 1; round < LANES; round *= 2) {
        vector next[LANES];

#pragma unroll
        for (int i = 0; i < LANES / 2; i++) {
            next[2 * i] = zipped_low(block[i], block[i + LANES / 2]);
            next[2 * i + 1] = zipped_high(block[i], block[i + LANES / 2]);
        }
#pragma unroll
        for (int i = 0; i < LANES; i++)
            block[i] = next[i];
    }
}

INLINE void write_block(const vector block[LANES], global element *to, long stride)
{
#pragma unroll
    for (int i = 0; i < LANES; i++)
        vector_at(to + i * stride) = block[i];
}
