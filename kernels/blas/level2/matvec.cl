/*
 * Products of a matrix and a vector: y = alpha * a * x + beta * y.
 *
 *   multiply_along     takes dot products of lines;
 *   multiply_across    adds up multiples of lines;
 *   multiply_mirrored  does both in one reading of a stored triangle;
 *   multiply_directly  goes element by element, for small matrices and narrow bands;
 *   multiply_finish    adds up the partial sums that the others left, and the diagonal's part.
 *
 * The order of an output's sum depends on `stretch` and `members`, but not on its place in a tile.
 */
#define PITCH (ITEMS + 1) /* spreads the lines' sums over all banks */

INLINE long partial_index(struct sweep sweep, long slot, long output)
{
    return sweep.partial_offset + slot * (sweep.outputs.end - sweep.outputs.first) + output -
           sweep.outputs.first;
}

INLINE void deliver(global element *y, global element *partials, struct sweep sweep, long slot,
                    long output, element alpha, element sum, element beta)
{
    if (sweep.is_partial)
        partials[partial_index(sweep, slot, output)] = sum;
    else
        element_update(y + vector_index(sweep.y, output), alpha, sum, beta);
}

/* An unreferenced entry must not meet an Inf, so its factor is made zero too. */
INLINE packet add_product(const struct bundle *bundle, struct lines layout, int k, long position,
                          bool is_plain, bool conjugate, packet entry, packet factor, packet sum)
{
    struct cut cut = bundle_cut(bundle, layout, k, position);

    return packet_mad(conjugate, entry, is_plain ? factor : packet_keep(factor, cut.first, cut.end),
                      sum);
}

/* How many partial sums fold_dots leaves of each line. */
INLINE int folded_count(struct seat seat)
{
    return max(seat.members / LINES, 1);
}

INLINE local element *staged_dots(local element *staging, struct seat seat, int k)
{
    return staging + k * PITCH + seat.team * seat.members;
}

/* Begins to add up each line's dot product over its team; folded_dot ends it. */
INLINE void fold_dots(const packet dots[LINES], local element *staging, struct seat seat)
{
    int parts = folded_count(seat);

    group_barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
    for (int k = 0; k < LINES; k++)
        staging[k * PITCH + ITEM] = packet_sum(dots[k]);
    group_barrier(CLK_LOCAL_MEM_FENCE);
    for (int job = seat.member; job < LINES * parts && seat.members > 1; job += seat.members) {
        local element *staged = staged_dots(staging, seat, job % LINES) + job / LINES;
        element sum = 0;

        for (int i = 0; i < seat.members; i += parts)
            sum += staged[i];
        staged[0] = sum;
    }
    group_barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE element folded_dot(local element *staging, struct seat seat, int k)
{
    element sum = 0;

    for (int i = 0; i < folded_count(seat); i++)
        sum += staged_dots(staging, seat, k)[i];
    return sum;
}

INLINE void step_along(const struct bundle *bundle, struct sweep sweep, long position,
                       bool is_plain, packet xs, packet dots[LINES])
{
    packet entries[LINES];

    bundle_read(bundle, sweep.a, position, is_plain, entries);
#pragma unroll
    for (int k = 0; k < LINES; k++)
        dots[k] = add_product(bundle, sweep.a, k, position, is_plain, sweep.conjugate, entries[k],
                              xs, dots[k]);
}

KERNEL void multiply_along(SWEEP_ARGUMENTS)
{
    local element staging[LINES * PITCH];
    struct seat seat = seat_of(sweep);
    struct tile tile = tile_of(sweep);
    struct bounds terms = bounds_within(tile.terms, terms_of(sweep, true, tile.outputs));
    long start = tile.terms.first + seat.member * WIDTH;

    for (struct bounds lines = tile.outputs; lines.first < lines.end;
         lines.first += LINES * seat.teams) {
        struct bundle bundle;
        packet dots[LINES];

        bundle_init(&bundle, a, sweep.a, seat, lines, terms, start);
#pragma unroll
        for (int k = 0; k < LINES; k++)
            dots[k] = 0;
        for (long i = start; i < terms.end; i += seat.members * WIDTH) {
            for (long end = bundle_run_end(&bundle, i, sweep.x.stride); i + WIDTH < end; i += WIDTH)
                step_along(&bundle, sweep, i, true, packet_load(x + sweep.x.offset + i), dots);

            packet xs = vector_read(x, sweep.x, i, terms);
            if (bounds_has(bundle.plain, i, WIDTH))
                step_along(&bundle, sweep, i, true, xs, dots);
            else
                step_along(&bundle, sweep, i, false, xs, dots);
        }
        fold_dots(dots, staging, seat);
        for (int k = seat.member; k < bundle.count; k += seat.members)
            deliver(y, partials, sweep, tile.slot, bundle_line(&bundle, k), alpha,
                    folded_dot(staging, seat, k), beta);
    }
}

/* Returns `sum` plus the lines' multiples. If mirrored, also adds their products with `xs`. */
INLINE packet step_across(const struct bundle *bundle, struct sweep sweep, long position,
                          bool is_plain, bool is_whole, bool is_mirrored,
                          const element factors[LINES], packet sum, packet xs, packet dots[LINES])
{
    packet entries[LINES];

    bundle_read(bundle, sweep.a, position, is_plain, entries);
#pragma unroll
    for (int k = 0; k < LINES; k++) {
        if (is_whole || k < bundle->count)
            sum = add_product(bundle, sweep.a, k, position, is_plain, sweep.conjugate, entries[k],
                              packet_of(factors[k]), sum);
        if (is_mirrored)
            dots[k] = add_product(bundle, sweep.a, k, position, is_plain, sweep.conjugate_mirror,
                                  entries[k], xs, dots[k]);
    }
    return sum;
}

/* Adds the next lines into `sums`, which has the team's packets for the tile's outputs. */
INLINE void add_lines(global element *a, global const element *x, struct sweep sweep,
                      struct seat seat, struct bounds lines, struct bounds outputs,
                      bool is_mirrored, local packet *sums, packet dots[LINES])
{
    long start = outputs.first + seat.member * WIDTH;
    struct bundle bundle;
    element factors[LINES];

    bundle_init(&bundle, a, sweep.a, seat, lines, outputs, start);
#pragma unroll
    for (int k = 0; k < LINES; k++) {
        factors[k] = k < bundle.count ? x[vector_index(sweep.x, bundle_line(&bundle, k))] : 0;
        dots[k] = 0;
    }
    sums += seat.member;
    for (long i = start; i < outputs.end; i += seat.members * WIDTH, sums += seat.members) {
        for (long end = bundle_run_end(&bundle, i, is_mirrored ? sweep.x.stride : 1);
             i + WIDTH < end; i += WIDTH, sums++)
            *sums =
                step_across(&bundle, sweep, i, true, true, is_mirrored, factors, *sums,
                            is_mirrored ? packet_load(x + sweep.x.offset + i) : (packet)0, dots);

        packet xs = is_mirrored ? vector_read(x, sweep.x, i, outputs) : (packet)0;
        if (bounds_has(bundle.plain, i, WIDTH))
            *sums =
                step_across(&bundle, sweep, i, true, false, is_mirrored, factors, *sums, xs, dots);
        else if (i < lines.first + LINES * seat.teams + sweep.a.after &&
                 i + WIDTH > lines.first - sweep.a.before)
            *sums =
                step_across(&bundle, sweep, i, false, false, is_mirrored, factors, *sums, xs, dots);
    }
}

/* Each team has sums of its own for all the outputs of a tile. */
INLINE int team_packets(struct sweep sweep)
{
    return sweep.block / WIDTH;
}

INLINE local packet *clear_sums(local packet *sums, struct sweep sweep, struct seat seat)
{
    sums += seat.team * team_packets(sweep);
    for (int i = seat.member; i < team_packets(sweep); i += seat.members)
        sums[i] = 0;
    return sums;
}

INLINE void deliver_sums(global element *y, global element *partials, struct sweep sweep,
                         struct seat seat, struct tile tile, element alpha,
                         local const packet *sums, element beta)
{
    group_barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = ITEM; i < tile.outputs.end - tile.outputs.first; i += ITEMS) {
        element sum = 0;

        for (int team = 0; team < seat.teams; team++)
            sum += ((local const element *)(sums + team * team_packets(sweep)))[i];
        deliver(y, partials, sweep, tile.slot, tile.outputs.first + i, alpha, sum, beta);
    }
}

KERNEL void multiply_across(SWEEP_ARGUMENTS)
{
    local packet sums[SUM_PACKETS];
    struct seat seat = seat_of(sweep);
    struct tile tile = tile_of(sweep);
    local packet *team_sums = clear_sums(sums, sweep, seat);
    packet unused[LINES];

    for (struct bounds lines = lines_in(sweep, tile); lines.first < lines.end;
         lines.first += LINES * seat.teams)
        add_lines(a, x, sweep, seat, lines, tile.outputs, false, team_sums, unused);
    deliver_sums(y, partials, sweep, seat, tile, alpha, sums, beta);
}

/* The mirror image's partial sums follow the others. It has a slot for each block. */
KERNEL void multiply_mirrored(SWEEP_ARGUMENTS)
{
    local packet sums[SUM_PACKETS];
    local element staging[LINES * PITCH];
    struct seat seat = seat_of(sweep);
    struct tile tile = tile_of(sweep);
    struct bounds lines = lines_in(sweep, tile);
    local packet *team_sums = clear_sums(sums, sweep, seat);
    global element *mirror = partials + partial_index(sweep, sweep.slots, sweep.outputs.first) +
                             tile.block * (sweep.terms.end - sweep.terms.first) - sweep.terms.first;

    for (long line = tile.terms.first + ITEM; line < tile.terms.end; line += ITEMS)
        if (tile.outputs.first < tile.outputs.end && !bounds_has(lines, line, 1))
            mirror[line] = 0;
    for (; lines.first < lines.end; lines.first += LINES * seat.teams) {
        packet dots[LINES];

        add_lines(a, x, sweep, seat, lines, tile.outputs, true, team_sums, dots);
        fold_dots(dots, staging, seat);
        for (int k = seat.member; k < LINES; k += seat.members) {
            long line = lines.first + seat.team + k * seat.teams;

            if (line < lines.end)
                mirror[line] = folded_dot(staging, seat, k);
        }
    }
    deliver_sums(y, partials, sweep, seat, tile, alpha, sums, beta);
}

INLINE element add_diagonal(global const element *a, global const element *x, struct sweep sweep,
                            long i, element sum)
{
    if (sweep.diagonal == DIAGONAL_NONE)
        return sum;
    if (sweep.diagonal == DIAGONAL_UNIT)
        return sum + x[vector_index(sweep.x, i)];
    return element_mad(diagonal_at(a, sweep, i), x[vector_index(sweep.x, i)], sum);
}

KERNEL void multiply_directly(SWEEP_ARGUMENTS)
{
    long first = sweep.outputs.first + group_index() * sweep.block;
    long end = min(first + sweep.block, sweep.outputs.end);

    for (long i = first + ITEM; i < end; i += ITEMS) {
        struct bounds output = bounds_of(i, i + 1);
        element sum = sum_terms(a, x, sweep, sweep.is_along, sweep.conjugate, i,
                                terms_of(sweep, sweep.is_along, output), 1);

        if (sweep.is_mirrored)
            sum += sum_terms(a, x, sweep, !sweep.is_along, sweep.conjugate_mirror, i,
                             terms_of(sweep, !sweep.is_along, output), 1);
        deliver(y, partials, sweep, 0, i, alpha, add_diagonal(a, x, sweep, i, sum), beta);
    }
}

INLINE void finish_output(SWEEP_ARGUMENTS, long i, element sum)
{
    element_update(y + vector_index(sweep.y, i), alpha, add_diagonal(a, x, sweep, i, sum), beta);
}

#if ON_CPU

KERNEL void multiply_finish(SWEEP_ARGUMENTS)
{
    long first = sweep.outputs.first + group_index() * sweep.block;
    long end = min(first + sweep.block, sweep.outputs.end);

    for (; first < end; first += WIDTH) {
        int count = lanes_for(end - first);
        union lanes sums = {(packet)0};

        for (long slot = 0; slot < sweep.slots; slot++)
            sums.all += packet_read(partials + partial_index(sweep, slot, first), 1, 0, count);
        for (int i = 0; i < count; i++)
            finish_output(a, x, y, partials, sweep, alpha, beta, first + i, sums.at[i]);
    }
}

#else

/* A team's members are on neighbouring outputs, and the teams share out the slots. */
KERNEL void multiply_finish(SWEEP_ARGUMENTS)
{
    local element staging[ITEMS];
    struct seat seat = seat_of(sweep);
    long first = sweep.outputs.first + group_index() * sweep.block;
    long end = min(first + sweep.block, sweep.outputs.end);

    for (; first < end; first += seat.members) {
        long i = first + seat.member;
        element sum = 0;

#pragma unroll 4
        for (long slot = i < end ? seat.team : sweep.slots; slot < sweep.slots; slot += seat.teams)
            sum += partials[partial_index(sweep, slot, i)];
        staging[ITEM] = sum;
        group_barrier(CLK_LOCAL_MEM_FENCE);
        if (seat.team == 0 && i < end) {
            for (int team = 1; team < seat.teams; team++)
                sum += staging[team * seat.members + seat.member];
            finish_output(a, x, y, partials, sweep, alpha, beta, i, sum);
        }
        group_barrier(CLK_LOCAL_MEM_FENCE);
    }
}

#endif
