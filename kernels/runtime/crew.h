/* A crew: threads that copy memory together, since one alone is far slower than a GPU's bus. */
#pragma once

#include "proto/error.h"
#include "proto/list.h"

struct crew;

/* One copy. It must stay in place until it has been awaited. All zeros is one that is done. */
struct haul {
    struct list link;
    char *to;
    const char *from;
    size_t bytes;
    size_t taken, done;
};

struct crew *crew_open(struct error *error);
void crew_close(struct crew *crew);

/* Hauls begin in the order of posting. */
void crew_post(struct crew *crew, struct haul *haul, void *to, const void *from, size_t bytes);
void crew_await(struct crew *crew, const struct haul *haul);
