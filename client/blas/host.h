/* Facts about the machine that the program runs on. For any thread. */
#pragma once

#include <sched.h>
#include <stdint.h>
#include <unistd.h>

#define HOST_MOST_CORES 16 /* more add little to a copy, and less than their share to a BLAS */

/* Those that the calling thread may use, up to HOST_MOST_CORES. */
static inline size_t host_cores(void)
{
    cpu_set_t set;

    if (sched_getaffinity(0, sizeof set, &set) < 0 || CPU_COUNT(&set) > HOST_MOST_CORES)
        return HOST_MOST_CORES;
    return CPU_COUNT(&set);
}

static inline uint64_t host_memory_bytes(void)
{
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}
