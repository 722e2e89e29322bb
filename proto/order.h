/*
 * Orders: what the scheduler has a worker do, and what the worker reports back. Plain data.
 *
 * The scheduler alone knows which copies are valid; a worker only obeys. An order is uploads, then
 * at most one task, then downloads. A worker runs tasks in the order of arrival and reports in that
 * order, but lets one order's transfers overlap its neighbours' tasks.
 *
 * When an order fails without having changed anything, the worker skips every following order of
 * the same epoch, since those may rely on it. After any other failure it reports and exits.
 */
#pragma once

#include "proto/device.h"
#include "proto/errand.h"
#include "proto/op.h"

/* `rows` runs of `width` bytes, `pitch` bytes apart. With one row, pitch equals width. */
struct region {
    uint64_t offset, width, rows, pitch;
};

/* Device memory, made when an order first names it and kept until it is freed. */
struct block {
    uint32_t id; /* from 1, small, and reused after a free; 0 is no block */
    uint64_t bytes;
};

struct transfer {
    bool is_upload;
    struct home home;
    struct region region; /* from the home's base */
    struct block block;
    uint64_t block_offset, block_pitch;
};

/*
 * What an operand's view is relative to: its block, or on a zero-copy device its home's base. An
 * operand without elements has neither.
 */
struct binding {
    struct block block;
    struct home home;
    uint64_t span_offset, span_bytes; /* zero-copy: the part of the array that the view spans */
};

struct order {
    uint64_t id;
    uint32_t epoch;
    bool has_task;
    bool after_downloads; /* the task overwrites what an earlier order may still be downloading */
    uint64_t job;         /* while this is equal, an input's tile holds the same values */
    struct call call;
    int64_t origin[LIMIT_AXES]; /* where the task's tile begins along each axis of call.extents */
    struct binding bindings[LIMIT_OPERANDS];
    uint64_t scratch_bytes; /* the most working memory that the device may hold */
    size_t transfer_count;  /* the transfers travel beside the order */

    /* If its stay is not 0, this is the task, and of `call` only the operands mean anything. */
    struct errand errand;
};

enum order_outcome {
    ORDER_DONE,
    ORDER_REFUSED, /* failed before it changed anything; the worker carries on */
    ORDER_SKIPPED, /* follows a refused or a missed order */
    ORDER_MISSED,  /* a sole errand did nothing, since its goods were not on the shelf */
};

#define PATH_NAME_BYTES 24

/* When a stage began, on CLOCK_MONOTONIC, and how long the device spent on it. */
struct interval {
    double start, seconds;
};

struct report {
    uint64_t id;
    enum order_outcome outcome;
    bool was_cold; /* a build, a first touch or pinning is in the times, so they predict nothing */
    struct interval upload, compute, download;
    char path[PATH_NAME_BYTES]; /* the arithmetic used, such as "ieee" or "tf32x3"; or empty */
    struct error error;         /* if refused; or if done, why the errand's job fails */
    uint64_t shelf_bytes;       /* after an errand: of the goods on the worker's shelf */
};
