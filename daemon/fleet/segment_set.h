/* Which segments a worker has been given, by the numbers that it knows them by. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

struct segment_set {
    bool *has;
    size_t capacity;
};

static inline bool segment_set_has(const struct segment_set *set, int number)
{
    return (size_t)number < set->capacity && set->has[number];
}

/* Fails for lack of memory. */
static inline bool segment_set_add(struct segment_set *set, int number)
{
    if ((size_t)number >= set->capacity) {
        size_t capacity = 2 * (size_t)number + 64;
        bool *has = realloc(set->has, capacity);

        if (!has)
            return false;
        memset(has + set->capacity, 0, capacity - set->capacity);
        *set = (struct segment_set){has, capacity};
    }
    set->has[number] = true;
    return true;
}

/* Whether it was there. */
static inline bool segment_set_remove(struct segment_set *set, int number)
{
    if (!segment_set_has(set, number))
        return false;
    set->has[number] = false;
    return true;
}

static inline void segment_set_clear(struct segment_set *set)
{
    free(set->has);
    *set = (struct segment_set){0};
}
