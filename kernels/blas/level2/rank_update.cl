/*
 * Updates of rank 1 and 2. An entry gains alpha * x[position] * y[line], and if the sweep is
 * mirrored also beta * y[position] * x[line]. `conjugate` applies to the factors at positions, and
 * `conjugate_mirror` to those at lines.
 */
INLINE packet line_factor(global const element *memory, struct vector vector, struct sweep sweep,
                          element scale, long line)
{
    element factor = memory[vector_index(vector, line)];

    return packet_of(element_scale(scale, element_conjugate_if(sweep.conjugate_mirror, factor)));
}

INLINE void update_step(const struct bundle *bundle, struct sweep sweep, long position,
                        bool is_plain, packet xs, const packet x_factors[LINES], packet ys,
                        const packet y_factors[LINES])
{
    packet entries[LINES];

    bundle_read(bundle, sweep.a, position, is_plain, entries);
#pragma unroll
    for (int k = 0; k < LINES; k++) {
        global element *start = bundle->starts[k] + position * (is_plain ? 1 : sweep.a.step);
        struct cut cut = bundle_cut(bundle, sweep.a, k, position);
        packet entry = packet_mad(sweep.conjugate, xs, x_factors[k], entries[k]);

        if (sweep.is_mirrored)
            entry = packet_mad(sweep.conjugate, ys, y_factors[k], entry);
        if (!is_plain)
            packet_scatter(entry, start, sweep.a.step, cut.first, cut.end);
        else if (k < bundle->count)
            packet_store(entry, start);
    }
}

/* Done by the work-item that wrote the entries, so that it comes after them. */
INLINE void make_diagonal_real(const struct bundle *bundle, struct sweep sweep, long position)
{
#pragma unroll
    for (int k = 0; k < LINES; k++) {
        long line = bundle_line(bundle, k);

        if (bounds_has(bounds_within(bounds_of(position, position + WIDTH), bundle->positions),
                       line, 1))
            ((global real *)(bundle->starts[k] + line * sweep.a.step))[1] = 0;
    }
}

KERNEL void update_lines(SWEEP_ARGUMENTS)
{
    struct seat seat = seat_of(sweep);
    struct tile tile = tile_of(sweep);
    long start = tile.outputs.first + seat.member * WIDTH;

    for (struct bounds lines = lines_in(sweep, tile); lines.first + seat.team < lines.end;
         lines.first += LINES * seat.teams) {
        struct bounds reach =
            positions_of(sweep.a, bounds_of(lines.first, lines.first + LINES * seat.teams));
        struct bundle bundle;
        packet x_factors[LINES], y_factors[LINES];

        bundle_init(&bundle, a, sweep.a, seat, lines, tile.outputs, start);
#pragma unroll
        for (int k = 0; k < LINES; k++) {
            long line = bundle_line(&bundle, k);

            x_factors[k] = line_factor(y, sweep.y, sweep, alpha, line);
            y_factors[k] = sweep.is_mirrored ? line_factor(x, sweep.x, sweep, beta, line) : 0;
        }
        for (long i = start; i < min(tile.outputs.end, reach.end); i += seat.members * WIDTH) {
            packet xs = vector_read(x, sweep.x, i, tile.outputs);
            packet ys = sweep.is_mirrored ? vector_read(y, sweep.y, i, tile.outputs) : (packet)0;

            if (bounds_has(bundle.plain, i, WIDTH))
                update_step(&bundle, sweep, i, true, xs, x_factors, ys, y_factors);
            else if (i + WIDTH > reach.first)
                update_step(&bundle, sweep, i, false, xs, x_factors, ys, y_factors);
            if (sweep.diagonal == DIAGONAL_REAL)
                make_diagonal_real(&bundle, sweep, i);
        }
    }
}
