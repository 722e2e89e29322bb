/*
 * What the benchmark's C programs share. Each is one contender in a race that Python runs.
 *
 * A contender prints a line that describes it. Then, for each count that it reads, it does its work
 * that many times and prints the seconds that one took. Any failure ends the program.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

__attribute__((noreturn)) void fail(const char *what);

static inline void require(bool condition, const char *what)
{
    if (!condition)
        fail(what);
}

size_t parse_count(const char *text);

/* Monotonic seconds. */
double contender_now(void);

/* Returns when the input ends. `repeat` returns only once its work is complete. */
void contender_serve(const char *description, void (*repeat)(void *context, size_t count),
                     void *context);

/* Maps the inherited memfd whose number is `fd_text`. */
void *contender_map(const char *fd_text, size_t bytes);

/*
 * Touches and frees that much memory. A virtual machine may give pages that have been free for a
 * while back to its host, and whoever meets those first would pay several times as much for them.
 */
void contender_warm_pages(size_t bytes);
