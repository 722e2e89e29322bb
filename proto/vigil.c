#include "proto/vigil.h"

#include "proto/clock.h"

#include <sched.h>

#define BRISK_SECONDS 1e-3
#define VIGIL_SECONDS 300e-6

/* A thread that computes keeps a yielded core for its whole slice, but gives way to one that wakes.
 */
#define LONG_YIELD_SECONDS 1e-3
#define BAR_SECONDS 0.2

bool vigil_renew(struct vigil *vigil)
{
    double now = clock_seconds();
    bool is_kept = now - vigil->renewed < BRISK_SECONDS && now > vigil->barred_until;

    vigil->renewed = now;
    vigil->end = is_kept ? now + VIGIL_SECONDS : 0;
    return is_kept;
}

void vigil_end(struct vigil *vigil)
{
    vigil->end = 0;
}

bool vigil_holds(struct vigil *vigil)
{
    double before = clock_seconds();

    if (before > vigil->end)
        return false;
    sched_yield();

    double after = clock_seconds();
    if (after - before > LONG_YIELD_SECONDS)
        vigil->barred_until = after + BAR_SECONDS;
    return true;
}
