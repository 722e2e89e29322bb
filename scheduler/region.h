/*
 * Arithmetic on regions, the strided rectangles of bytes in which validity and hazards are tracked.
 *
 * It is exact unless two regions both have gaps and their pitches differ. Then only their spans
 * are compared, and each function says which way it errs.
 */
#pragma once

#include "proto/order.h"

struct region region_contiguous(uint64_t offset, uint64_t bytes);

/* The smallest region that holds a view's elements. It has no bytes if the view is empty. */
struct region region_of_view(const struct view *view);

static inline uint64_t region_bytes(struct region region)
{
    return region.width * region.rows;
}

/* From its first byte to its last, gaps included. */
static inline uint64_t region_span(struct region region)
{
    return (region.rows - 1) * region.pitch + region.width;
}

/* Whether a view that may be written leaves no gaps in its region. */
static inline bool view_fills_region(const struct view *view)
{
    return view_bytes(view) == region_bytes(region_of_view(view));
}

/* Errs towards true. */
bool region_overlaps(struct region a, struct region b);

/* Errs towards false. */
bool region_contains(struct region outer, struct region inner);

/* A union of regions. Zeroed, it is empty. Failure is for lack of memory, and changes nothing. */
struct region_set {
    struct region *items;
    size_t count, capacity;
};

/* What to do with an item that may or may not overlap the region being removed. */
enum doubt { DOUBT_KEEPS, DOUBT_DROPS };

bool region_set_add(struct region_set *set, struct region region);
bool region_set_remove(struct region_set *set, struct region region, enum doubt doubt);
bool region_set_overlaps(const struct region_set *set, struct region region);

/* How many of a region's bytes the set holds. Errs low; good for estimates only. */
uint64_t region_set_common_bytes(const struct region_set *set, struct region region);

void region_set_free(struct region_set *set);
