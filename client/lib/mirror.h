/*
 * Mirrors: what stands for a shared array's memory where no descriptor can pass.
 *
 * A mirror is private memory that leases keep in step with the daemon's array. A connection has one
 * for each array, however many handles that has. It takes pages only where it is touched.
 */
#pragma once

#include "proto/view.h"

#include <pthread.h>
#include <stdint.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

struct mirror {
    uint64_t id;
    struct view whole; /* as it was when the mirror was made */
    char *memory;
    size_t size;
    size_t references; /* under the table's lock */
    UT_hash_handle hh;

    pthread_mutex_t lock; /* held while it stops being fresh */
    bool is_fresh;        /* it is new, and the daemon has not seen what it was filled with */
};

struct mirror_table {
    pthread_mutex_t lock;
    struct mirror *by_id;
};

/* Gives a reference to the mirror of an array that is not empty, making it if need be. */
struct mirror *mirror_open(struct mirror_table *table, uint64_t id, const struct view *whole,
                           bool is_fresh, struct error *error);

/* These two take NULL for a table or a mirror. The first gives a reference, or NULL. */
struct mirror *mirror_find(struct mirror_table *table, uint64_t id);
void mirror_drop(struct mirror_table *table, struct mirror *mirror);
