#include "client/blas/staging.h"

#include "proto/limits.h"
#include "proto/macros.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define SMALL_BYTES LIMIT_SMALL_ARRAY_BYTES

static bool is_small(const struct block *block)
{
    return block_bytes(block) <= SMALL_BYTES;
}

static uint64_t array_bytes(struct hcd_array *array)
{
    struct hcd_view view = hcd_array_view(array);

    return (uint64_t)view.shape[0] * hcd_dtype_size(view.dtype);
}

static bool fits(const struct staging *staging, const struct blocks *blocks, int index)
{
    const struct block *block = &blocks->items[index];

    return is_small(block) ||
           block_bytes(block) <= array_bytes(staging->arrays[index][type_index(block->dtype)]);
}

/* Rounds up by at most a quarter, so that sizes that creep upwards seldom need a new array. */
static uint64_t capacity_for(const struct block *block)
{
    uint64_t bytes = block_bytes(block), grain = 1;

    while (grain * 8 <= bytes)
        grain *= 2;
    return ROUND_UP(bytes, grain);
}

uint64_t staging_shortfall(const struct staging *staging, const struct blocks *blocks)
{
    uint64_t bytes = 0;

    for (int i = 0; i < blocks->count; i++)
        if (!fits(staging, blocks, i))
            bytes += capacity_for(&blocks->items[i]);
    return bytes;
}

static void drop(struct staging *staging, struct hcd_array **array)
{
    staging->budget->used -= array_bytes(*array);
    hcd_array_close(*array);
    *array = NULL;
}

void staging_clear(struct staging *staging)
{
    for (int i = 0; i < ROUTINE_ARRAYS; i++)
        for (int type = 0; type < ROUTINE_TYPES; type++)
            drop(staging, &staging->arrays[i][type]);
    free(staging->small);
    staging->small = NULL;
}

static enum hcd_status lack(const char *what, uint64_t bytes, struct hcd_error *error)
{
    snprintf(error->message, sizeof error->message, "staging memory %s %llu bytes", what,
             (unsigned long long)bytes);
    return error->code = HCD_OUT_OF_MEMORY;
}

static enum hcd_status grow(struct staging *staging, struct hcd *hcd, const struct block *block,
                            struct hcd_array **array, struct hcd_error *error)
{
    struct staging_budget *budget = staging->budget;
    uint64_t bytes = capacity_for(block);
    int64_t count = (int64_t)(bytes / hcd_dtype_size(block->dtype));

    drop(staging, array);
    if (atomic_fetch_add(&budget->used, bytes) + bytes > budget->limit)
        lack("is limited to", budget->limit, error);
    else
        *array = hcd_array_create(hcd, block->dtype, 1, &count, HCD_ROW_MAJOR, error);
    if (!*array) {
        budget->used -= bytes;
        return error->code;
    }

    /* A child has no use for it, and would keep the memory from being freed. */
    madvise(hcd_array_view(*array).data, bytes, MADV_DONTFORK);
    return HCD_OK;
}

static enum hcd_status make_room(struct staging *staging, struct hcd *hcd,
                                 const struct blocks *blocks, struct hcd_error *error)
{
    if (!staging->small && !(staging->small = calloc(ROUTINE_ARRAYS, SMALL_BYTES)))
        return lack("could not get", ROUTINE_ARRAYS * SMALL_BYTES, error);
    for (int i = 0; i < blocks->count; i++) {
        const struct block *block = &blocks->items[i];
        struct hcd_array **array = &staging->arrays[i][type_index(block->dtype)];

        if (!fits(staging, blocks, i) && grow(staging, hcd, block, array, error) != HCD_OK)
            return error->code;
        staging->views[i] = block_view(
            block, is_small(block) ? hcd_vector(block->dtype, 0, staging->small + i * SMALL_BYTES)
                                   : hcd_array_view(*array));
    }
    return HCD_OK;
}

static enum hcd_status fill(const struct block *block, struct hcd_view view,
                            struct hcd_error *error)
{
    struct hcd_lease *lease = NULL;

    if (view.array && !(lease = hcd_acquire(view, HCD_WRITE, error)))
        return error->code;
    block_gather(block, view.data);
    return hcd_release(lease, error);
}

enum hcd_status staging_fill(struct staging *staging, struct hcd *hcd, const struct blocks *blocks,
                             struct hcd_job *job, struct hcd_error *error)
{
    enum hcd_status status = make_room(staging, hcd, blocks, error);

    /* The arrays that earlier calls left may be what is in the way. */
    if (status == HCD_OUT_OF_MEMORY) {
        staging_clear(staging);
        status = make_room(staging, hcd, blocks, error);
    }
    for (int i = 0; i < blocks->count && status == HCD_OK; i++) {
        const struct block *block = &blocks->items[i];

        if (block->is_read)
            status = fill(block, staging->views[i], error);
        (block->is_written ? hcd_job_update : hcd_job_input)(job, block->name, staging->views[i]);
    }
    if (status != HCD_OK)
        staging_clear(staging);
    return status;
}

enum hcd_status staging_drain(struct staging *staging, const struct blocks *blocks,
                              struct hcd_error *error)
{
    struct hcd_lease *leases[ROUTINE_ARRAYS] = {0};
    bool is_home = true;

    for (int i = 0; i < blocks->count && is_home; i++)
        if (blocks->items[i].is_written && staging->views[i].array)
            is_home = (leases[i] = hcd_acquire(staging->views[i], HCD_READ, error)) != NULL;

    /* From here on the daemon is not needed, and its death must not fail the call. */
    for (int i = 0; i < blocks->count; i++) {
        if (is_home && blocks->items[i].is_written)
            block_scatter(&blocks->items[i], staging->views[i].data);
        hcd_release(leases[i], NULL);
    }
    return is_home ? HCD_OK : error->code;
}
