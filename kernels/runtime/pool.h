/*
 * A device's own memory, as SVM and as plain buffers. Launching thread only.
 *
 * Every block is an allocation of its own, so nothing fragments. One that is given back stays idle
 * for the next block of its size. Blocks, idle allocations and scratch memory together never exceed
 * the device's memory_bytes.
 *
 * Large SVM allocations are slow. Unless SVM is forced, a large block therefore starts as a buffer,
 * and pool_grow later replaces idle buffers with SVM, on another thread.
 */
#pragma once

#include "kernels/runtime/device.h"

#include <pthread.h>
#include <stdatomic.h>

#define POOL_IDLE_LIMIT 1024 /* keeps the search short */

struct allocation {
    uint64_t bytes;
    cl_mem memory;
    void *svm; /* what `memory` wraps, or NULL for a plain buffer */
    bool is_new;
};

struct pool {
    struct device *device;
    cl_command_queue setup;
    bool is_svm_forced;
    uint64_t svm_limit, svm_bytes;
    uint64_t held_bytes;                      /* in use, idle or growing */
    uint64_t used_bytes[MEMORY_MODE_COUNT];   /* in use */
    struct allocation *idle[POOL_IDLE_LIMIT]; /* the oldest first */
    size_t idle_count;
    struct {
        struct allocation *allocation; /* NULL, or the thread's until it is done */
        pthread_t thread;
        atomic_bool is_done;
    } growth;
};

/* `setup` is an idle queue. A limit of 0 means no SVM. */
void pool_init(struct pool *pool, struct device *device, cl_command_queue setup, uint64_t svm_limit,
               bool is_svm_forced);

struct allocation *pool_take(struct pool *pool, uint64_t bytes, struct error *error);

/* No command may still use it. */
void pool_give(struct pool *pool, struct allocation *allocation);

/* Clears the way for up to `bytes` of scratch memory, and returns how much that is. */
uint64_t pool_allow_scratch(struct pool *pool, uint64_t bytes);

/* Frees idle allocations, as far as `bytes` that are allocated elsewhere need it. */
void pool_make_room(struct pool *pool, uint64_t bytes);

/* Whether pool_grow has something to do. */
bool pool_wants_growth(const struct pool *pool);

/* Takes one step without waiting. For when the device has had no work for that long. */
void pool_grow(struct pool *pool, double idle_seconds);

/* Frees all that is not in use, and the scratch memory. */
void pool_trim(struct pool *pool);
