#include "scheduler/plans/bands.h"

#include <math.h>

/* A lane that shares a job takes this much of its quota at a time, so that a faster can help. */
#define BAND_OF_QUOTA 0.7
#define SMALL_QUOTA_GRANULES 4

void bands_split(struct pass *pass, struct lane *const *lanes, const double *shares, size_t count)
{
    double largest = 0;

    pass->frontier = pass->reserved = 0;
    for (size_t i = 0; i < count; i++)
        largest = MAX(largest, shares[i]);
    for (size_t i = 0; i < count; i++) {
        int64_t left = pass->extent - pass->reserved;
        int64_t for_the_rest = MIN((int64_t)(count - 1 - i), MAX(left - 1, 0));
        int64_t quota = MAX(llround(shares[i] * (double)pass->extent), 1);

        lanes[i]->quota = i == count - 1 ? left : MIN(quota, left - for_the_rest);
        lanes[i]->mops_up = shares[i] >= largest / 2;
        pass->reserved += lanes[i]->quota;
    }
}

/* How much of the split axis the lane may take now. */
static int64_t available(const struct pass *pass, const struct lane *lane)
{
    int64_t open = pass->extent - pass->frontier - pass->reserved;

    if (!lane->has_begun)
        return lane->quota > 0 ? open + lane->quota : 0;
    return lane->mops_up ? open : MIN(open, lane->quota);
}

bool bands_remain(const struct pass *pass, const struct lane *lane)
{
    return available(pass, lane) > 0;
}

struct range bands_next(const struct pass *pass, const struct lane *lane, int64_t granule)
{
    int64_t band = lane->quota;

    if (band >= pass->extent - pass->frontier)
        return (struct range){pass->frontier, available(pass, lane)};
    if (band > SMALL_QUOTA_GRANULES * granule)
        band = (int64_t)(BAND_OF_QUOTA * (double)band);
    if (band >= granule || lane->has_begun)
        band = MAX(ROUND_DOWN(band + granule / 2, granule), granule);
    return (struct range){pass->frontier, MIN(band, available(pass, lane))};
}

void bands_take(struct pass *pass, struct lane *lane, int64_t size)
{
    if (!lane->has_begun)
        pass->reserved -= lane->quota;
    lane->has_begun = true;
    lane->quota = MAX(lane->quota - size, 0);
    pass->frontier += size;
}
