/* Host work on large matrices: threads that share it, and memory for it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define CREW_MOST 8

/* How many threads are worth starting for that many elements. */
size_t crew_size(uint64_t elements);

/* Calls `work` for each member from 0, and waits. If threads cannot start, it is only slower. */
void crew_run(size_t members, void (*work)(void *context, size_t member), void *context);

/* Where a member's even part of `count` things begins. */
static inline uint64_t crew_part(uint64_t count, size_t member, size_t members)
{
    return count * member / members;
}

/* Uninitialised memory for `free`, in huge pages if it is large. Not NULL for 0 bytes. */
void *bulk_allocate(uint64_t bytes);
