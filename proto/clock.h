/* The monotonic clock, which all of a machine's processes share. */
#pragma once

#include <time.h>

static inline double clock_read(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static inline double clock_seconds(void)
{
    return clock_read(CLOCK_MONOTONIC);
}
