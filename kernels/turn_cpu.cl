/*
 * Turning a block of LANES x LANES elements in vector registers. Follows cpu.cl, and a source that
 * defines `element`. Build option: ELEMENT_BYTES.
 */
#if ELEMENT_BYTES == 1
typedef uchar16 vector;
typedef uchar8 half_vector;
#elif ELEMENT_BYTES == 2
typedef ushort16 vector;
typedef ushort8 half_vector;
#elif ELEMENT_BYTES == 4
typedef uint16 vector;
typedef uint8 half_vector;
#else
typedef ulong8 vector;
typedef ulong4 half_vector;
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

/* The elements of two half vectors, taken in turns. */
#if ELEMENT_BYTES == 16
#define zipped(a, b) (vector)((a).lo, (b).lo, (a).hi, (b).hi)
#else
INLINE vector zipped(half_vector a, half_vector b)
{
    vector both;

    both.even = a;
    both.odd = b;
    return both;
}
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
            next[2 * i] = zipped(block[i].lo, block[i + LANES / 2].lo);
            next[2 * i + 1] = zipped(block[i].hi, block[i + LANES / 2].hi);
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
