/*
 * multiply_along and multiply_across for the usual case on a GPU: every line has all the window's
 * positions side by side, and x has no gaps. Follows matvec.cl, whose sums these make in the same
 * order.
 *
 * Bands and bends cost those kernels over 120 registers, which leaves a GPU too few work-groups to
 * keep its memory busy.
 */

/* Takes the packets at one position of `count` lines, which lie `gap` elements apart. */
INLINE void dense_read(global const element *start, long gap, int count, int lanes, bool is_plain,
                       packet entries[LINES])
{
#pragma unroll
    for (int k = 0; k < LINES; k++, start += gap)
        entries[k] =
            is_plain ? packet_load(start) : packet_gather(start, 1, 0, k < count ? lanes : 0);
}

/* How many of a team's next LINES lines exist. */
INLINE int lines_left(struct seat seat, struct bounds lines)
{
    int left = clamp(lines.end - lines.first - seat.team, 0L, (long)LINES * ITEMS);

    return min((left + seat.teams - 1) >> (31 - clz(seat.teams)), LINES);
}

INLINE void add_dots(global const element *a, long gap, int count, global const element *x,
                     int lanes, bool is_plain, bool conjugate, packet dots[LINES])
{
    packet xs = is_plain ? packet_load(x) : packet_gather(x, 1, 0, lanes), entries[LINES];

    dense_read(a, gap, count, lanes, is_plain, entries);
#pragma unroll
    for (int k = 0; k < LINES; k++)
        dots[k] = packet_mad(conjugate, entries[k], xs, dots[k]);
}

KERNEL void multiply_dense_along(SWEEP_ARGUMENTS)
{
    local element staging[LINES * PITCH];
    struct seat seat = seat_of(sweep);
    struct tile tile = tile_of(sweep);
    long start = tile.terms.first + seat.member * WIDTH, gap = seat.teams * sweep.a.stride;
    long length = tile.terms.end - start;
    int pace = seat.members * WIDTH;

    x += sweep.x.offset + start;
    for (struct bounds lines = tile.outputs; lines.first < lines.end;
         lines.first += LINES * seat.teams) {
        long line = lines.first + seat.team, i = 0;
        global const element *row = a + sweep.a.offset + line * sweep.a.stride + start;
        int count = lines_left(seat, lines);
        packet dots[LINES];

#pragma unroll
        for (int k = 0; k < LINES; k++)
            dots[k] = 0;
        if (count == LINES && gap % WIDTH == 0 && packet_is_plain(row, 1) && packet_is_plain(x, 1))
#pragma unroll 2
            for (; i + WIDTH <= length; i += pace)
                add_dots(row + i, gap, LINES, x + i, WIDTH, true, sweep.conjugate, dots);
        for (; i < length; i += pace)
            add_dots(row + i, gap, count, x + i, lanes_for(length - i), false, sweep.conjugate,
                     dots);
        fold_dots(dots, staging, seat);
        for (int k = seat.member; k < count; k += seat.members)
            deliver(y, partials, sweep, tile.slot, line + k * seat.teams, alpha,
                    folded_dot(staging, seat, k), beta);
    }
}

INLINE packet add_multiples(global const element *a, long gap, int count, global const element *x,
                            int x_gap, int lanes, bool is_plain, bool conjugate, packet sum)
{
    packet entries[LINES];

    dense_read(a, gap, count, lanes, is_plain, entries);
#pragma unroll
    for (int k = 0; k < LINES; k++)
        sum = packet_mad(conjugate, entries[k], packet_of(k < count ? x[k * x_gap] : 0), sum);
    return sum;
}

/* A work-item has one packet of each line. */
KERNEL void multiply_dense_across(SWEEP_ARGUMENTS)
{
    local packet sums[SUM_PACKETS];
    struct seat seat = seat_of(sweep);
    struct tile tile = tile_of(sweep);
    struct bounds lines = lines_in(sweep, tile);
    long position = tile.outputs.first + seat.member * WIDTH, gap = seat.teams * sweep.a.stride;
    int lanes = lanes_for(tile.outputs.end - position), pace = LINES * seat.teams;
    packet sum = 0;

    a += sweep.a.offset + (lines.first + seat.team) * sweep.a.stride + position;
    x += sweep.x.offset + lines.first + seat.team;
    if (lanes == WIDTH && gap % WIDTH == 0 && packet_is_plain(a, 1))
#pragma unroll 2
        for (; lines.first + pace <= lines.end; lines.first += pace, a += LINES * gap, x += pace)
            sum = add_multiples(a, gap, LINES, x, seat.teams, WIDTH, true, sweep.conjugate, sum);
    for (; lines.first < lines.end; lines.first += pace, a += LINES * gap, x += pace)
        sum = add_multiples(a, gap, lines_left(seat, lines), x, seat.teams, lanes, false,
                            sweep.conjugate, sum);
    sums[ITEM] = sum;
    deliver_sums(y, partials, sweep, seat, tile, alpha, sums, beta);
}
