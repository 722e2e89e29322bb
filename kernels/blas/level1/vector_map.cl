/* swap, scal, copy, axpy, rot and rotm. A work-group takes `stretch` elements of each vector. */
enum action { ACTION_COPY, ACTION_SWAP, ACTION_SCALE, ACTION_ADD, ACTION_ROTATE };

/* `y` is the output, and scal's only vector. */
struct map {
    struct vector x, y;
    long count, stretch;
    long action;
};

struct factors {
    element alpha;
    JOIN(REAL, 2) new_x, new_y; /* the rows of a rotation */
};

INLINE bool reads_x(enum action action)
{
    return action != ACTION_SCALE;
}

INLINE bool reads_y(enum action action)
{
    return action != ACTION_COPY;
}

INLINE bool writes_x(enum action action)
{
    return action == ACTION_SWAP || action == ACTION_ROTATE;
}

INLINE void act(enum action action, struct factors factors, packet *x, packet *y)
{
    packet old_x = *x, old_y = *y;

    if (action == ACTION_SCALE) {
        *y = packet_scale(factors.alpha, old_y);
    } else if (action == ACTION_ADD) {
        *y = packet_mad(false, old_x, packet_of(factors.alpha), old_y);
    } else if (action == ACTION_ROTATE) {
        *x = factors.new_x.x * old_x + factors.new_x.y * old_y;
        *y = factors.new_y.x * old_x + factors.new_y.y * old_y;
    } else {
        *x = old_y;
        *y = old_x;
    }
}

/* MAP_DEPTH packets for each work-item, all loaded before any is stored. */
INLINE void map_plain(enum action action, struct factors factors, global element *x,
                      global element *y)
{
    packet xs[MAP_DEPTH], ys[MAP_DEPTH];

#pragma unroll
    for (int i = 0; i < MAP_DEPTH; i++) {
        int place = (i * ITEMS + ITEM) * WIDTH;

        xs[i] = reads_x(action) ? packet_stream(x + place) : (packet)0;
        ys[i] = reads_y(action) ? packet_stream(y + place) : (packet)0;
    }
#pragma unroll
    for (int i = 0; i < MAP_DEPTH; i++) {
        int place = (i * ITEMS + ITEM) * WIDTH;

        act(action, factors, &xs[i], &ys[i]);
        if (writes_x(action))
            packet_store(xs[i], x + place);
        packet_store(ys[i], y + place);
    }
}

/* One packet for each work-item. Its lanes lie ITEMS apart, so that neighbours touch neighbours. */
INLINE void map_ragged(struct map map, struct factors factors, global element *x, global element *y,
                       long count)
{
    int end = lanes_for((count - ITEM + ITEMS - 1) / ITEMS);
    long x_stride = ITEMS * map.x.stride, y_stride = ITEMS * map.y.stride;

    x += ITEM * map.x.stride;
    y += ITEM * map.y.stride;

    packet xs = packet_gather(x, x_stride, 0, reads_x(map.action) ? end : 0);
    packet ys = packet_gather(y, y_stride, 0, reads_y(map.action) ? end : 0);

    act(map.action, factors, &xs, &ys);
    if (writes_x(map.action))
        packet_scatter(xs, x, x_stride, 0, end);
    packet_scatter(ys, y, y_stride, 0, end);
}

KERNEL void map_vectors(global element *x, global element *y, struct map map, element alpha,
                        JOIN(REAL, 2) new_x, JOIN(REAL, 2) new_y)
{
    const int step = MAP_DEPTH * ITEMS * WIDTH;
    struct factors factors = {alpha, new_x, new_y};
    long first = group_index() * map.stretch, count = min(map.stretch, map.count - first);
    long done = 0;

    x += vector_index(map.x, first);
    y += vector_index(map.y, first);
    if (packet_is_plain(x, map.x.stride) && packet_is_plain(y, map.y.stride))
        for (; done + step <= count; done += step)
            map_plain(map.action, factors, x + done, y + done);
    for (; done < count; done += ITEMS * WIDTH)
        map_ragged(map, factors, x + done * map.x.stride, y + done * map.y.stride, count - done);
}
