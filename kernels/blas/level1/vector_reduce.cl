/*
 * The dots, nrm2, asum and iamax, in one pass.
 *
 * Each work-group of reduce_vectors tallies a stretch. If there are several, reduce_tallies then
 * merges their tallies in a fixed order. Whichever comes last settles the value.
 */
enum measure { MEASURE_DOT, MEASURE_WIDE_DOT, MEASURE_NORM, MEASURE_SUM, MEASURE_LARGEST };

struct reduction {
    struct vector x, y;
    long count, stretch, groups;
    long measure, conjugate;
    long value_offset; /* in bytes */
    long carries_on;
    long origin;      /* the index that iamax reports for x[0] */
    long gives_float; /* sdsdot, as opposed to dsdot */
};

/*
 * A norm sums the squares of small, middling and large parts apart, each scaled by a power of two
 * so that no square underflows and 2^47 of them do not overflow (Blue's algorithm).
 */
#if DOUBLE
#define SMALL 0x1p-500
#define LARGE 0x1p+480
#define SMALL_SCALE 0x1p+600
#define LARGE_SCALE 0x1p-600
#else
#define SMALL 0x1p-50f
#define LARGE 0x1p+40f
#define SMALL_SCALE 0x1p+88f
#define LARGE_SCALE 0x1p-88f
#endif

/* A dot's real and imaginary part; a norm's three sums; or the largest magnitude and its index. */
struct tally {
    real first, second, third;
    long index;
};

/* The same in each lane, where `second` numbers the packet that had the largest magnitude. */
struct running {
    packet first, second, third;
};

INLINE struct tally tally_empty(enum measure measure)
{
    struct tally tally = {measure == MEASURE_LARGEST ? -1 : 0, 0, 0, -1};

    return tally;
}

/* A NaN in `a` stays the largest, and one in `b` never becomes it. */
INLINE struct tally tally_merge(enum measure measure, struct tally a, struct tally b)
{
    if (measure == MEASURE_LARGEST) {
        bool b_wins = b.first > a.first || (b.first == a.first && b.index < a.index);

        a.first = b_wins ? b.first : a.first;
        a.index = b_wins ? b.index : a.index;
        return a;
    }
    a.first += b.first;
    a.second += b.second;
    a.third += b.third;
    return a;
}

INLINE void add_squares(struct running *running, packet x)
{
    packet size = fabs(x), zero = 0;
    packet small = (size < SMALL ? x : zero) * SMALL_SCALE;
    packet middling = size < SMALL || size > LARGE ? zero : x;
    packet large = (size > LARGE ? x : zero) * LARGE_SCALE;

    running->first = small * small + running->first;
    running->second = middling * middling + running->second;
    running->third = large * large + running->third;
}

INLINE void add_packet(enum measure measure, bool conjugate, struct running *running, packet x,
                       packet y, int number)
{
    if (measure == MEASURE_NORM) {
        add_squares(running, x);
    } else if (measure == MEASURE_SUM) {
        running->first += fabs(x);
    } else if (measure == MEASURE_LARGEST) {
        packet size = packet_magnitudes(x);

        running->second = size > running->first ? (packet)((real)number) : running->second;
        running->first = size > running->first ? size : running->first;
    } else {
        running->first = packet_mad(conjugate, x, y, running->first);
    }
}

INLINE real sum_of_parts(packet a)
{
#if COMPLEX
    return packet_sum(a).x + packet_sum(a).y;
#else
    return packet_sum(a);
#endif
}

/* `start` is the index of the first lane of the work-item's packet number 0. */
INLINE struct tally tally_lanes(enum measure measure, struct running running, long start)
{
    struct tally tally = tally_empty(measure);
    union lanes sizes = {running.first}, numbers = {running.second};

    if (measure == MEASURE_LARGEST) {
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            long number = numbers.reals[i * (1 + COMPLEX)];
            struct tally lane = {sizes.reals[i * (1 + COMPLEX)], 0, 0,
                                 start + number * (ITEMS * WIDTH) + i};

            tally = tally_merge(measure, tally, lane);
        }
        return tally;
    }
    tally.first = sum_of_parts(running.first);
    tally.second = sum_of_parts(running.second);
    tally.third = sum_of_parts(running.third);
#if COMPLEX
    if (measure == MEASURE_DOT) {
        tally.first = packet_sum(running.first).x;
        tally.second = packet_sum(running.first).y;
    }
#endif
    return tally;
}

/* Lanes past the end are zero, which changes no sum and is never the first of the largest. */
INLINE struct tally tally_stretch(enum measure measure, global const element *x,
                                  global const element *y, struct reduction reduction, long first,
                                  long end)
{
    const int step = ITEMS * WIDTH;
    bool has_y = measure == MEASURE_DOT;
    struct running running = {(packet)tally_empty(measure).first, (packet)0, (packet)0};
    long start = first + ITEM * WIDTH, i = start;
    int number = 0;

    x += reduction.x.offset;
    y += reduction.y.offset;
    if (packet_is_plain(x, reduction.x.stride) && packet_is_plain(y, reduction.y.stride)) {
        for (; i + (REDUCE_DEPTH - 1) * step + WIDTH <= end; i += REDUCE_DEPTH * step) {
            packet xs[REDUCE_DEPTH], ys[REDUCE_DEPTH];

#pragma unroll
            for (int k = 0; k < REDUCE_DEPTH; k++) {
                xs[k] = packet_stream(x + i + k * step);
                ys[k] = has_y ? packet_stream(y + i + k * step) : (packet)0;
            }
#pragma unroll
            for (int k = 0; k < REDUCE_DEPTH; k++)
                add_packet(measure, reduction.conjugate, &running, xs[k], ys[k], number++);
        }
    }
    for (; i < end; i += step) {
        long x_stride = reduction.x.stride, y_stride = reduction.y.stride;
        packet xs = packet_gather(x + i * x_stride, x_stride, 0, lanes_for(end - i));
        packet ys =
            has_y ? packet_gather(y + i * y_stride, y_stride, 0, lanes_for(end - i)) : (packet)0;

        add_packet(measure, reduction.conjugate, &running, xs, ys, number++);
    }
    return tally_lanes(measure, running, start);
}

/* Products of floats are exact in the doubles of the program that sums them. */
INLINE struct tally tally_floats(global const float *x, global const float *y,
                                 struct reduction reduction, long first, long end)
{
    struct tally tally = tally_empty(MEASURE_WIDE_DOT);

    for (long i = first + ITEM; i < end; i += ITEMS)
        tally.first += (real)x[vector_index(reduction.x, i)] * y[vector_index(reduction.y, i)];
    return tally;
}

/* Work-item 0 gets the merger of all the work-group's tallies. */
INLINE struct tally tally_group(enum measure measure, struct tally tally,
                                local struct tally *staging)
{
#pragma unroll
    for (int span = ITEMS / 2; span > 0; span /= 2) {
        if (ITEM >= span && ITEM < 2 * span)
            staging[ITEM] = tally;
        group_barrier(CLK_LOCAL_MEM_FENCE);
        if (ITEM < span)
            tally = tally_merge(measure, tally, staging[ITEM + span]);
    }
    return tally;
}

/* Smaller sums are brought to the scale of the largest that is not empty. */
INLINE real norm_of(struct tally tally)
{
    if (tally.third > 0)
        return sqrt(tally.third + tally.second * LARGE_SCALE * LARGE_SCALE) / LARGE_SCALE;
    if (tally.second == 0)
        return sqrt(tally.first) / SMALL_SCALE;
    return sqrt(tally.second + tally.first / SMALL_SCALE / SMALL_SCALE);
}

/* Each of these merges the tally with what an earlier task left in `value`, and writes it back. */

INLINE void settle_sum(struct reduction reduction, struct tally tally, global real *value)
{
    value[0] = tally.first + (reduction.carries_on ? value[0] : 0);
    if (reduction.measure == MEASURE_DOT && COMPLEX)
        value[1] = tally.second + (reduction.carries_on ? value[1] : 0);
}

INLINE void settle_norm(struct reduction reduction, struct tally tally, global real *value)
{
    value[1] = tally.first += reduction.carries_on ? value[1] : 0;
    value[2] = tally.second += reduction.carries_on ? value[2] : 0;
    value[3] = tally.third += reduction.carries_on ? value[3] : 0;
    value[0] = norm_of(tally);
}

/* The unrounded sum follows the result, and is only aligned as that is. */
INLINE void settle_float(struct reduction reduction, struct tally tally, global float *value,
                         real initial)
{
#if DOUBLE
    double sum = tally.first + (reduction.carries_on ? as_double(vload2(0, value + 1)) : initial);

    value[0] = sum;
    vstore2(as_float2(sum), 0, value + 1);
#endif
}

/* As in reference BLAS, the first element leads at the start, even if it is NaN. */
INLINE void settle_largest(struct reduction reduction, struct tally tally, global long *value,
                           global const element *x)
{
    global real *largest = (global real *)(value + 1);
    struct tally leader = tally_empty(MEASURE_LARGEST);

    if (reduction.carries_on && value[0] >= 0) {
        leader.first = *largest;
        leader.index = value[0];
    } else if (reduction.count > 0) {
        leader.first = packet_magnitudes(packet_of(x[reduction.x.offset])).s0;
        leader.index = reduction.origin;
    }
    tally.index += reduction.origin;
    tally = tally_merge(MEASURE_LARGEST, leader, tally);
    value[0] = tally.index;
    *largest = tally.first;
}

INLINE void settle(struct reduction reduction, struct tally tally, global uchar *value,
                   global const element *x, real initial)
{
    value += reduction.value_offset;
    if (reduction.measure == MEASURE_NORM)
        settle_norm(reduction, tally, (global real *)value);
    else if (reduction.measure == MEASURE_LARGEST)
        settle_largest(reduction, tally, (global long *)value, x);
    else if (reduction.gives_float)
        settle_float(reduction, tally, (global float *)value, initial);
    else
        settle_sum(reduction, tally, (global real *)value);
}

KERNEL void reduce_vectors(global const element *x, global const element *y, global uchar *value,
                           global struct tally *tallies, struct reduction reduction, real initial)
{
    local struct tally staging[ITEMS];
    long group = group_index();
    long first = group * reduction.stretch, end = min(first + reduction.stretch, reduction.count);
    struct tally tally;

    /* Each measure gets a loop of its own. */
    if (reduction.measure == MEASURE_NORM)
        tally = tally_stretch(MEASURE_NORM, x, y, reduction, first, end);
    else if (reduction.measure == MEASURE_SUM)
        tally = tally_stretch(MEASURE_SUM, x, y, reduction, first, end);
    else if (reduction.measure == MEASURE_LARGEST)
        tally = tally_stretch(MEASURE_LARGEST, x, y, reduction, first, end);
    else if (reduction.measure == MEASURE_WIDE_DOT)
        tally =
            tally_floats((global const float *)x, (global const float *)y, reduction, first, end);
    else
        tally = tally_stretch(MEASURE_DOT, x, y, reduction, first, end);

    tally = tally_group(reduction.measure, tally, staging);
    if (ITEM == 0 && reduction.groups == 1)
        settle(reduction, tally, value, x, initial);
    else if (ITEM == 0 && group < reduction.groups)
        tallies[group] = tally;
}

KERNEL void reduce_tallies(global const element *x, global const element *y, global uchar *value,
                           global struct tally *tallies, struct reduction reduction, real initial)
{
    local struct tally staging[ITEMS];
    struct tally tally = tally_empty(reduction.measure);

#pragma unroll 4
    for (long i = ITEM; i < reduction.groups; i += ITEMS)
        tally = tally_merge(reduction.measure, tally, tallies[i]);
    tally = tally_group(reduction.measure, tally, staging);
    if (ITEM == 0 && reduction.groups > 0)
        settle(reduction, tally, value, x, initial);
}
