#include "scheduler/region.h"

#include <stdlib.h>
#include <string.h>

/* With a pitch that no array reaches, everything lies in row 0. */
#define ENDLESS_PITCH ((uint64_t)1 << 62)

/* A region is at most three boxes, one of two regions at most two, and a cut makes four of one. */
#define MOST_BOXES 3
#define MOST_PIECES (MOST_BOXES * 4 * 4)

/* Rows and columns of bytes, once memory is folded at some pitch. The ends are exclusive. */
struct box {
    uint64_t top, bottom, left, right;
};

/* Two regions, folded at the same pitch. */
struct folding {
    uint64_t pitch;
    struct box a[MOST_BOXES], b[MOST_BOXES];
    size_t a_count, b_count;
};

struct region region_contiguous(uint64_t offset, uint64_t bytes)
{
    return (struct region){.offset = offset, .width = bytes, .rows = 1, .pitch = bytes};
}

static struct region region_make(uint64_t offset, uint64_t width, uint64_t rows, uint64_t pitch)
{
    if (rows == 1 || width >= pitch)
        return region_contiguous(offset, (rows - 1) * pitch + width);
    return (struct region){.offset = offset, .width = width, .rows = rows, .pitch = pitch};
}

struct region region_of_view(const struct view *view)
{
    uint64_t size = dtype_size(view->dtype);
    int64_t first = view->offset;
    int64_t reach = 0;
    int64_t rows = 1;
    int64_t pitch = 0;

    if (view_count(view) == 0)
        return region_contiguous(0, 0);
    for (int i = 0; i < view->rank; i++) {
        int64_t stride = llabs(view->strides[i]);

        first += MIN(view->strides[i], 0) * (view->shape[i] - 1);
        reach += stride * (view->shape[i] - 1);
        if (view->shape[i] > 1 && stride > pitch) {
            pitch = stride;
            rows = view->shape[i];
        }
    }
    return region_make(first * size, (reach - (rows - 1) * pitch + 1) * size, rows, pitch * size);
}

static uint64_t region_end(struct region region)
{
    return region.offset + region_span(region);
}

static bool spans_overlap(struct region a, struct region b)
{
    return MAX(a.offset, b.offset) < MIN(region_end(a), region_end(b));
}

static size_t add_box(struct box *boxes, size_t count, struct box box)
{
    if (box.top >= box.bottom || box.left >= box.right)
        return count;
    boxes[count] = box;
    return count + 1;
}

static size_t fold(struct region region, uint64_t pitch, struct box *boxes)
{
    uint64_t top = region.offset / pitch;
    uint64_t left = region.offset % pitch;
    uint64_t bottom = top + region.rows;
    uint64_t right = left + region.width;
    size_t count = add_box(boxes, 0, (struct box){top, bottom, left, MIN(right, pitch)});

    if (right <= pitch)
        return count;

    /* What runs off the right edge fills whole rows, as only a long run can, and then a part. */
    uint64_t wraps = right / pitch;
    count = add_box(boxes, count, (struct box){top + 1, top + wraps, 0, pitch});
    return add_box(boxes, count, (struct box){top + wraps, bottom + wraps, 0, right % pitch});
}

static bool fold_both(struct region a, struct region b, struct folding *folding)
{
    if (a.rows > 1 && b.rows > 1 && a.pitch != b.pitch)
        return false;
    folding->pitch = a.rows > 1 ? a.pitch : b.rows > 1 ? b.pitch : ENDLESS_PITCH;
    folding->a_count = fold(a, folding->pitch, folding->a);
    folding->b_count = fold(b, folding->pitch, folding->b);
    return true;
}

static struct box box_intersection(struct box a, struct box b)
{
    struct box common = {MAX(a.top, b.top), MIN(a.bottom, b.bottom), MAX(a.left, b.left),
                         MIN(a.right, b.right)};

    return common.top < common.bottom && common.left < common.right ? common : (struct box){0};
}

static uint64_t common_bytes(const struct folding *folding)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < folding->a_count; i++) {
        for (size_t j = 0; j < folding->b_count; j++) {
            struct box common = box_intersection(folding->a[i], folding->b[j]);
            bytes += (common.bottom - common.top) * (common.right - common.left);
        }
    }
    return bytes;
}

bool region_overlaps(struct region a, struct region b)
{
    struct folding folding;

    return spans_overlap(a, b) && (!fold_both(a, b, &folding) || common_bytes(&folding) > 0);
}

bool region_contains(struct region outer, struct region inner)
{
    struct folding folding;

    if (inner.offset < outer.offset || region_end(inner) > region_end(outer))
        return false;
    return outer.rows == 1 ||
           (fold_both(outer, inner, &folding) && common_bytes(&folding) == region_bytes(inner));
}

/* Appends what is left of `box` around `hole`. */
static size_t cut_box(struct box box, struct box hole, struct box *pieces, size_t count)
{
    hole = box_intersection(box, hole);
    if (hole.bottom == 0)
        return add_box(pieces, count, box);
    count = add_box(pieces, count, (struct box){box.top, hole.top, box.left, box.right});
    count = add_box(pieces, count, (struct box){hole.top, hole.bottom, box.left, hole.left});
    count = add_box(pieces, count, (struct box){hole.top, hole.bottom, hole.right, box.right});
    return add_box(pieces, count, (struct box){hole.bottom, box.bottom, box.left, box.right});
}

/* The pieces of `a` outside `b`. */
static size_t subtract(struct region a, struct region b, enum doubt doubt, struct region *pieces)
{
    struct box boxes[2][MOST_PIECES];
    struct folding folding;

    pieces[0] = a;
    if (!region_overlaps(a, b))
        return 1;
    if (!fold_both(a, b, &folding))
        return doubt == DOUBT_KEEPS;

    const struct box *left = folding.a;
    size_t count = folding.a_count;
    for (size_t j = 0; j < folding.b_count; j++) {
        size_t cut_count = 0;

        for (size_t i = 0; i < count; i++)
            cut_count = cut_box(left[i], folding.b[j], boxes[j % 2], cut_count);
        left = boxes[j % 2];
        count = cut_count;
    }
    for (size_t i = 0; i < count; i++)
        pieces[i] =
            region_make(left[i].top * folding.pitch + left[i].left, left[i].right - left[i].left,
                        left[i].bottom - left[i].top, folding.pitch);
    return count;
}

/* Makes one region of two, where `b` lies just beside or below `a`. */
static bool join(struct region a, struct region b, struct region *joined)
{
    bool same_pitch = a.rows == 1 || b.rows == 1 || a.pitch == b.pitch;

    if (!same_pitch)
        return false;
    if (a.rows == b.rows && b.offset == a.offset + a.width)
        *joined = region_make(a.offset, a.width + b.width, a.rows, a.pitch);
    else if (a.rows > 1 && b.rows > 1 && a.width == b.width &&
             b.offset == a.offset + a.rows * a.pitch)
        *joined = region_make(a.offset, a.width, a.rows + b.rows, a.pitch);
    else
        return false;
    return true;
}

static bool reserve(struct region_set *set, size_t capacity)
{
    if (capacity <= set->capacity)
        return true;

    struct region *items = realloc(set->items, 2 * capacity * sizeof *items);
    if (!items)
        return false;
    set->items = items;
    set->capacity = 2 * capacity;
    return true;
}

/* Removes a region, and leaves room for `spare` more items. */
static bool remove_with_room(struct region_set *set, struct region region, enum doubt doubt,
                             size_t spare)
{
    struct region pieces[MOST_PIECES];
    size_t needed = set->count + spare;

    for (size_t i = 0; i < set->count; i++) {
        size_t count = subtract(set->items[i], region, doubt, pieces);
        needed += count > 1 ? count - 1 : 0;
    }
    if (!reserve(set, needed))
        return false;
    for (size_t i = set->count; i-- > 0;) {
        size_t count = subtract(set->items[i], region, doubt, pieces);

        set->items[i] = set->items[--set->count];
        memcpy(set->items + set->count, pieces, count * sizeof *pieces);
        set->count += count;
    }
    return true;
}

bool region_set_remove(struct region_set *set, struct region region, enum doubt doubt)
{
    return remove_with_room(set, region, doubt, 0);
}

bool region_set_add(struct region_set *set, struct region region)
{
    if (region_bytes(region) == 0)
        return true;
    for (size_t i = 0; i < set->count; i++)
        if (region_contains(set->items[i], region))
            return true;
    if (!remove_with_room(set, region, DOUBT_KEEPS, 1))
        return false;

    /* Tiles grow back into the whole that they were cut from. */
    for (size_t i = 0; i < set->count;) {
        if (join(set->items[i], region, &region) || join(region, set->items[i], &region)) {
            set->items[i] = set->items[--set->count];
            i = 0;
        } else {
            i++;
        }
    }
    set->items[set->count++] = region;
    return true;
}

bool region_set_overlaps(const struct region_set *set, struct region region)
{
    for (size_t i = 0; i < set->count; i++)
        if (region_overlaps(set->items[i], region))
            return true;
    return false;
}

uint64_t region_set_common_bytes(const struct region_set *set, struct region region)
{
    struct folding folding;
    uint64_t bytes = 0;

    for (size_t i = 0; i < set->count; i++)
        if (spans_overlap(set->items[i], region) && fold_both(set->items[i], region, &folding))
            bytes += common_bytes(&folding);
    return MIN(bytes, region_bytes(region));
}

void region_set_free(struct region_set *set)
{
    free(set->items);
    *set = (struct region_set){0};
}
