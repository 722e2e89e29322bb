/*
 * Packets: the WIDTH consecutive elements of a vector that a work-item handles at once.
 *
 * Levels 1 and 2 have one source for both shapes. On a CPU a packet is a cache line and a
 * work-group is one work-item; on a GPU a packet is 16 bytes and a work-group has ITEMS work-items.
 * An element's lane follows from its index, never from its address, so alignment and strides only
 * change how a packet is fetched, and not the order of any sum. packet.h is the host's side.
 */
#define WIDTH (REALS / (1 + COMPLEX))

#define KERNEL kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1)))

#if ITEMS == 1
#define ITEM 0
#define group_barrier(fence)
#else
#define ITEM ((int)get_local_id(0))
#define group_barrier(fence) barrier(fence)
#endif

typedef JOIN(REAL, REALS) packet;
UNALIGNED(loose_packet, packet);

union lanes {
    packet all;
    element at[WIDTH];
    real reals[REALS];
};

/* Where a vector lies in its memory, in elements. */
struct vector {
    long offset, stride;
};

INLINE long vector_index(struct vector vector, long i)
{
    return vector.offset + i * vector.stride;
}

INLINE packet packet_of(element value)
{
    union lanes lanes;

#pragma unroll
    for (int i = 0; i < WIDTH; i++)
        lanes.at[i] = value;
    return lanes.all;
}

/* Both parts of each element hold its lane's number. */
INLINE packet lane_numbers(void)
{
    union lanes lanes;

#pragma unroll
    for (int i = 0; i < WIDTH; i++)
        lanes.at[i] = (element)((real)i);
    return lanes.all;
}

/* Zeroes all lanes but those from `first` to before `end`. */
INLINE packet packet_keep(packet a, int first, int end)
{
    return lane_numbers() >= (real)first && lane_numbers() < (real)end ? a : (packet)0;
}

INLINE element packet_sum(packet a)
{
#if REALS == 16
    JOIN(REAL, 4) four = (a.lo + a.hi).lo + (a.lo + a.hi).hi;
#elif REALS == 8
    JOIN(REAL, 4) four = a.lo + a.hi;
#elif REALS == 4
    JOIN(REAL, 4) four = a;
#endif
#if REALS == 2
    JOIN(REAL, 2) two = a;
#else
    JOIN(REAL, 2) two = four.lo + four.hi;
#endif
#if COMPLEX
    return two;
#else
    return two.x + two.y;
#endif
}

#if COMPLEX

#define SWAPPED_2 s10
#define SWAPPED_4 s1032
#define SWAPPED_8 s10325476
#define SWAPPED_16 s1032547698badcfe

INLINE packet packet_swap_parts(packet a)
{
    return a.JOIN(SWAPPED_, REALS);
}

INLINE packet packet_conjugate_if(bool conjugate, packet a)
{
    return a * packet_of((element)(1, conjugate ? -1 : 1));
}

/* a * b + c in each lane, with a conjugated if asked. */
INLINE packet packet_mad(bool conjugate, packet a, packet b, packet c)
{
    real sign = conjugate ? -1 : 1;
    packet reals = a, imaginaries = a;

    reals.odd = a.even;
    imaginaries.even = a.odd;
    c = reals * b + c;
    return imaginaries * (packet_swap_parts(b) * packet_of((element)(-sign, sign))) + c;
}

/* Both parts of each element hold |re| + |im|. */
INLINE packet packet_magnitudes(packet a)
{
    return fabs(a) + packet_swap_parts(fabs(a));
}

/* A real factor scales part by part, which keeps an Inf from turning its partner into NaN. */
INLINE packet packet_scale(element factor, packet a)
{
    return factor.y == 0 ? factor.x * a : packet_mad(false, a, packet_of(factor), (packet)0);
}

#else

INLINE packet packet_conjugate_if(bool conjugate, packet a)
{
    return a;
}

INLINE packet packet_mad(bool conjugate, packet a, packet b, packet c)
{
    return a * b + c;
}

INLINE packet packet_magnitudes(packet a)
{
    return fabs(a);
}

INLINE packet packet_scale(element factor, packet a)
{
    return factor * a;
}

#endif

/* Whether packet_load and packet_store can take the packet that begins there. */
INLINE bool packet_is_plain(global const element *start, long stride)
{
    return stride == 1 && (ON_CPU || (size_t)start % sizeof(packet) == 0);
}

INLINE packet packet_load(global const element *start)
{
#if ON_CPU
    return ((global const struct loose_packet *)start)->value;
#else
    return *(global const packet *)start;
#endif
}

/* As packet_load, for a vector that is read to its end. A CPU's own prefetching stops at pages. */
INLINE packet packet_stream(global const element *start)
{
    if (ON_CPU)
        fetch_to_l2(start + FETCH_BYTES / sizeof(element));
    return packet_load(start);
}

INLINE void packet_store(packet a, global element *start)
{
#if ON_CPU
    ((global struct loose_packet *)start)->value = a;
#else
    *(global packet *)start = a;
#endif
}

/* A GPU wants its ragged accesses in flight together; a CPU wants them out of its loops. */
#if ON_CPU
#define RAGGED __attribute__((noinline))
#else
#define RAGGED INLINE
#endif

/* Touches only the lanes from `first` to before `end`, and makes the others zero. */
RAGGED packet packet_gather(global const element *start, long stride, int first, int end)
{
    union lanes lanes;

#pragma unroll
    for (int i = 0; i < WIDTH; i++)
        lanes.at[i] = i >= first && i < end ? start[i * stride] : (element)0;
    return lanes.all;
}

RAGGED void packet_scatter(packet a, global element *start, long stride, int first, int end)
{
    union lanes lanes = {a};

#pragma unroll
    for (int i = 0; i < WIDTH; i++)
        if (i >= first && i < end)
            start[i * stride] = lanes.at[i];
}

/* The lane at which `count` elements end. */
INLINE int lanes_for(long count)
{
    return count < 0 ? 0 : count < WIDTH ? count : WIDTH;
}

/* As packet_gather, by the quickest way. */
INLINE packet packet_read(global const element *start, long stride, int first, int end)
{
    if (first == 0 && end == WIDTH && packet_is_plain(start, stride))
        return packet_load(start);
    return packet_gather(start, stride, first, end);
}
