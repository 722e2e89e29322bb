/* Porters: threads that copy memory together, since one alone is far slower than a GPU's bus. */
#pragma once

#include "proto/error.h"
#include "proto/list.h"

struct porters;

/* One copy. It must stay in place until it has been awaited. All zeros is one that is done. */
struct haul {
    struct list link;
    char *to;
    const char *from;
    size_t bytes;
    size_t taken, done;
};

struct porters *porters_open(struct error *error);
void porters_close(struct porters *porters);

/* Hauls begin in the order of posting. */
void porters_post(struct porters *porters, struct haul *haul, void *to, const void *from,
                  size_t bytes);
void porters_await(struct porters *porters, const struct haul *haul);
