/*
 * The accessor of level 2, and what its kernels share. sweep.h is the host's side.
 *
 * Whatever its storage, a matrix is a set of lines (its rows or its columns, whichever lie closer
 * together), and each line has its referenced positions in one run. A kernel sweeps a window of the
 * matrix, from `terms` to `outputs`: along the lines, where each line is one output, or across
 * them, where each position is. Indices are always those of the whole matrix.
 *
 * A work-group takes a tile of the window. Its work-items form teams of `members`, which stand side
 * by side on a line; each team takes LINES lines at a time, interleaved with the other teams'.
 */
struct bounds {
    long first, end;
};

/* A line has the positions from line - before to line + after. */
struct lines {
    long offset, step, stride, bend;
    long before, after;
};

/* What stands on the diagonal, if the lines leave it out. */
enum diagonal { DIAGONAL_NONE, DIAGONAL_STORED, DIAGONAL_REAL, DIAGONAL_UNIT };

struct sweep {
    struct lines a;
    struct vector x, y;
    struct bounds outputs, terms;
    long is_along;
    long is_mirrored; /* each element also acts as its mirror image */
    long conjugate, conjugate_mirror;
    long diagonal;
    long is_backward; /* an output's terms have higher indices than it has */

    long block, blocks;  /* the outputs of a tile, and how many tiles that makes */
    long stretch, slots; /* the same for terms. Each slot has a partial sum for every output. */
    long members;
    long partial_offset;
    long is_partial; /* sums go to the partials rather than to y */
};

/* Every kernel takes the same arguments. */
#define SWEEP_ARGUMENTS                                                                \
    global element *a, global element *x, global element *y, global element *partials, \
        struct sweep sweep, element alpha, element beta

INLINE struct bounds bounds_of(long first, long end)
{
    struct bounds bounds = {first, end};

    return bounds;
}

INLINE struct bounds bounds_within(struct bounds a, struct bounds b)
{
    return bounds_of(a.first > b.first ? a.first : b.first, a.end < b.end ? a.end : b.end);
}

INLINE bool bounds_has(struct bounds bounds, long first, int count)
{
    return first >= bounds.first && first + count <= bounds.end;
}

/* The positions that any of those lines has. */
INLINE struct bounds positions_of(struct lines a, struct bounds lines)
{
    return bounds_of(lines.first - a.before, lines.end + a.after);
}

/* The lines that have any of those positions. */
INLINE struct bounds lines_of(struct lines a, struct bounds positions)
{
    return bounds_of(positions.first - a.after, positions.end + a.before);
}

INLINE long line_index(struct lines a, long line, long position)
{
    return a.offset + line * a.stride + (line * (line - 1) >> 1) * a.bend + position * a.step;
}

/* The terms in the window that any of those outputs has. */
INLINE struct bounds terms_of(struct sweep sweep, bool is_along, struct bounds outputs)
{
    return bounds_within(is_along ? positions_of(sweep.a, outputs) : lines_of(sweep.a, outputs),
                         sweep.terms);
}

INLINE long entry_index(struct lines a, bool is_along, long output, long term)
{
    return is_along ? line_index(a, output, term) : line_index(a, term, output);
}

/* Not for a unit diagonal. */
INLINE element diagonal_at(global const element *a, struct sweep sweep, long i)
{
    element value = element_conjugate_if(sweep.conjugate, a[line_index(sweep.a, i, i)]);

    return element_real_if(sweep.diagonal == DIAGONAL_REAL, value);
}

/* One output's sum over every `step`-th of those terms, element by element. */
INLINE element sum_terms(global const element *a, global const element *x, struct sweep sweep,
                         bool is_along, bool conjugate, long output, struct bounds terms, int step)
{
    element sum = 0;

    for (long term = terms.first; term < terms.end; term += step) {
        element entry = a[entry_index(sweep.a, is_along, output, term)];

        sum = element_mad(element_conjugate_if(conjugate, entry), x[vector_index(sweep.x, term)],
                          sum);
    }
    return sum;
}

/* A work-item's place in its work-group. */
struct seat {
    int member, members;
    int team, teams;
};

INLINE struct seat seat_of(struct sweep sweep)
{
    int members = ITEMS == 1 ? 1 : sweep.members, shift = 31 - clz(members);
    struct seat seat = {ITEM & (members - 1), members, ITEM >> shift, ITEMS >> shift};

    return seat;
}

/* A surplus work-group's tile has no outputs. `terms` may be more than the outputs have. */
struct tile {
    long block, slot;
    struct bounds outputs, terms;
};

/* Slots follow the band, except that mirrored tiles line up so as to cover the window. */
INLINE struct tile tile_of(struct sweep sweep)
{
    struct tile tile;
    long first;

    tile.slot = sweep.slots > 1 ? group_index() / sweep.blocks : 0;
    tile.block = group_index() - tile.slot * sweep.blocks;
    first = sweep.outputs.first + tile.block * sweep.block;
    tile.outputs = bounds_within(bounds_of(first, first + sweep.block), sweep.outputs);
    if (tile.slot >= sweep.slots)
        tile.outputs.end = first;

    first = sweep.is_mirrored ? sweep.terms.first
                              : terms_of(sweep, sweep.is_along, tile.outputs).first & -WIDTH;
    first += tile.slot * sweep.stretch;
    tile.terms = bounds_of(first, min(first + sweep.stretch, sweep.terms.end));
    return tile;
}

/* The lines of a tile that have any of its positions. */
INLINE struct bounds lines_in(struct sweep sweep, struct tile tile)
{
    if (tile.outputs.first >= tile.outputs.end)
        return bounds_of(0, 0);
    return bounds_within(tile.terms, terms_of(sweep, false, tile.outputs));
}

/* The lines that a team takes at once. Those from `count` on repeat the first. */
struct bundle {
    global element *starts[LINES]; /* at position 0, which need not exist */
    long first;
    int gap, count;
    struct bounds positions; /* the window's */
    struct bounds plain;     /* the positions where all lines have plain packets */
};

INLINE long bundle_line(const struct bundle *bundle, int k)
{
    return bundle->first + (k < bundle->count ? k * bundle->gap : 0);
}

/* The work-group's lines are from `lines.first` on. Packets will begin at `position`. */
INLINE void bundle_init(struct bundle *bundle, global element *a, struct lines layout,
                        struct seat seat, struct bounds lines, struct bounds positions,
                        long position)
{
    long last = lines.first + seat.team;
    bool is_plain = last < lines.end;

    bundle->first = last;
    bundle->gap = seat.teams;
    bundle->count = 0;
    bundle->positions = positions;
#pragma unroll
    for (int k = 0; k < LINES; k++) {
        if (bundle->first + k * seat.teams < lines.end) {
            last = bundle->first + k * seat.teams;
            bundle->count = k + 1;
        }
        bundle->starts[k] = a + line_index(layout, bundle_line(bundle, k), 0);
        is_plain &= packet_is_plain(bundle->starts[k] + position, layout.step);
    }
    bundle->plain = bounds_within(bounds_of(last - layout.before, bundle->first + layout.after + 1),
                                  is_plain ? positions : bounds_of(0, 0));
}

/* The lanes of a packet that are referenced. */
struct cut {
    int first, end;
};

/* Far enough that no line of a bundle brings it within a packet, and small enough for an int. */
INLINE int nearby(long distance)
{
    const int far = LINES * ITEMS + WIDTH;

    return distance < -far ? -far : distance > far ? far : distance;
}

INLINE struct cut bundle_cut(const struct bundle *bundle, struct lines layout, int k, long position)
{
    int first = nearby(bundle->first - layout.before - position) + k * bundle->gap;
    int end = nearby(bundle->first + layout.after + 1 - position) + k * bundle->gap;
    struct cut cut = {max(first, lanes_for(bundle->positions.first - position)),
                      k < bundle->count ? min(end, lanes_for(bundle->positions.end - position))
                                        : 0};

    return cut;
}

/* A CPU's own prefetching stops at the end of each page. */
#define FETCH_AHEAD (FETCH_BYTES / 2 / sizeof(element))

/* The packets at one position of all lines. Lanes that are not referenced are zero. */
INLINE void bundle_read(const struct bundle *bundle, struct lines layout, long position,
                        bool is_plain, packet entries[LINES])
{
#pragma unroll
    for (int k = 0; k < LINES; k++) {
        global const element *start = bundle->starts[k] + position * (is_plain ? 1 : layout.step);
        struct cut cut = bundle_cut(bundle, layout, k, position);

        if (ON_CPU && is_plain)
            fetch_to_l2(start + FETCH_AHEAD);
        entries[k] =
            is_plain ? packet_load(start) : packet_gather(start, layout.step, cut.first, cut.end);
    }
}

/*
 * Where the plain packets from `position` on end, in all LINES lines and in a vector with that
 * stride. On a CPU they get a loop of their own, which is short enough to keep many loads in
 * flight.
 */
INLINE long bundle_run_end(const struct bundle *bundle, long position, long stride)
{
    bool has_run =
        ON_CPU && stride == 1 && bundle->count == LINES && position >= bundle->plain.first;

    return has_run ? bundle->plain.end : position;
}

/* The packet of a vector at `position`, as far as it is within `bounds`. */
INLINE packet vector_read(global const element *memory, struct vector vector, long position,
                          struct bounds bounds)
{
    return packet_read(memory + vector_index(vector, position), vector.stride,
                       lanes_for(bounds.first - position), lanes_for(bounds.end - position));
}
