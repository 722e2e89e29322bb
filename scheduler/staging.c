/*
 * Staging: finding memory for a task's operands, and the transfers that make them valid there.
 *
 * A task that cannot be staged yet has set in motion whatever it waits for, and has changed nothing
 * that it would have to take back.
 */
#include "scheduler/plans/fit.h"
#include "scheduler/state.h"

#include <stdlib.h>
#include <string.h>

/* An array is mirrored whole if an operand is at least this part of it, so other views find it. */
#define WHOLE_ARRAY_FRACTION 4

/* How much a new copy takes in, from the most reusable to the smallest. */
enum reach { REACH_ARRAY, REACH_OPERAND, REACH_TILE, REACH_TILE_ONLY };

struct staging {
    struct scheduler *scheduler;
    struct flight *flight;
    struct sched_device *device;
    struct sched_job *job;
    bool is_zero_copy;
    struct region frames[LIMIT_OPERANDS]; /* of the copies that are still to be made */
    uint64_t new_bytes, old_bytes;
    struct region_set missing[LIMIT_OPERANDS]; /* what must be uploaded */
};

static const struct view *view_of(const struct staging *staging, int operand)
{
    return &staging->flight->task.call.operands[operand].view;
}

static void describe_uses(struct staging *staging)
{
    struct flight *flight = staging->flight;

    for (int i = 0; i < LIMIT_OPERANDS; i++) {
        const struct operand *operand = &flight->task.call.operands[i];
        struct use *use = &flight->uses[i];

        if (operand->access == ACCESS_NONE || view_count(&operand->view) == 0)
            continue;
        use->array = staging->job->arrays[flight->task.arrays[i]];
        use->copy = NULL;
        use->region = region_of_view(&operand->view);
        use->writes = operand->access & ACCESS_WRITE;
        use->reaches_home = use->writes && (staging->is_zero_copy ||
                                            (flight->task.is_final && !staging->job->keep));
    }
    flight->order = (struct order){.has_task = true,
                                   .job = flight->task.series,
                                   .call = flight->task.call,
                                   .scratch_bytes = flight->task.scratch_bytes,
                                   .errand = flight->errand};
    memcpy(flight->order.origin, flight->task.origin, sizeof flight->order.origin);
    flight->uploaded_bytes = flight->downloaded_bytes = 0;
}

/* Zero-copy devices */

static enum staged stage_at_home(struct staging *staging, bool is_ready)
{
    struct flight *flight = staging->flight;
    bool is_home = is_ready;

    for (int i = 0; i < LIMIT_OPERANDS; i++)
        if (flight->uses[i].array)
            is_home &= array_bring_home(staging->scheduler, flight->uses[i].array,
                                        flight->uses[i].region, NULL);
    if (!is_home)
        return STAGED_NOT_YET;

    for (int i = 0; i < LIMIT_OPERANDS; i++) {
        const struct use *use = &flight->uses[i];

        if (!use->array)
            continue;
        flight->order.bindings[i] = (struct binding){.home = use->array->home,
                                                     .span_offset = use->region.offset,
                                                     .span_bytes = region_span(use->region)};
        if (use->writes)
            array_invalidate(use->array, use->region, NULL);
    }
    return STAGED;
}

/* Choosing copies */

/* The frame for one of the job's arrays, by its number in the plan. */
static struct region job_frame(const struct sched_job *job, size_t number, enum reach reach)
{
    struct region whole = region_contiguous(0, job->arrays[number]->bytes);

    if (number >= job->claim_count)
        return whole;

    struct region operand = job->claims[number].region;
    bool is_most = region_bytes(operand) >= region_bytes(whole) / WHOLE_ARRAY_FRACTION;
    return reach == REACH_ARRAY && is_most ? whole : operand;
}

/* A procedure's other arrays are the engine's concern. */
static bool may_be_copied(const struct staging *staging, size_t number)
{
    const struct sched_array *array = staging->job->arrays[number];
    bool is_used = false;

    for (int i = 0; i < LIMIT_OPERANDS; i++)
        is_used |= staging->flight->uses[i].array == array;
    return array && (is_used || !staging->job->procedure);
}

static enum reach widest_reach(const struct staging *staging)
{
    enum reach reach = REACH_ARRAY;

    for (; reach < REACH_TILE; reach++) {
        uint64_t total = 0;
        uint64_t largest = 0;

        for (size_t number = 0; number < staging->job->array_count; number++) {
            if (!may_be_copied(staging, number))
                continue;

            uint64_t bytes = region_bytes(job_frame(staging->job, number, reach));
            total += bytes;
            largest = MAX(largest, bytes);
        }
        if (total <= fit_copy_budget(grants_leave(staging->device)) &&
            largest <= staging->device->info.max_allocation)
            break;
    }
    return reach;
}

/* Of the copies that could hold an operand, the one that already holds most of it. */
static struct copy *best_copy(const struct staging *staging, int operand, enum reach reach)
{
    const struct use *use = &staging->flight->uses[operand];
    uint64_t element_bytes = dtype_size(view_of(staging, operand)->dtype);
    struct copy *best = NULL;
    uint64_t most = 0;

    list_for_each (copy, &use->array->copies, struct copy, array_link) {
        if (copy->device != staging->device ||
            !frame_serves(copy->frame, use->region, element_bytes) ||
            (reach == REACH_TILE_ONLY && copy->block.bytes > region_bytes(use->region)))
            continue;

        uint64_t held = region_set_common_bytes(&copy->valid, use->region);
        if (!best || held > most) {
            best = copy;
            most = held;
        }
    }
    return best;
}

/* The first operand that will have the same copy as this one, which may be itself. */
static int first_sharer(const struct staging *staging, int operand)
{
    const struct use *uses = staging->flight->uses;
    int first = 0;

    while (uses[first].array != uses[operand].array || uses[first].copy != uses[operand].copy ||
           memcmp(&staging->frames[first], &staging->frames[operand], sizeof(struct region)) != 0)
        first++;
    return first;
}

static void choose_copies(struct staging *staging, enum reach reach)
{
    staging->new_bytes = staging->old_bytes = 0;
    for (int i = 0; i < LIMIT_OPERANDS && !staging->is_zero_copy; i++) {
        struct use *use = &staging->flight->uses[i];
        struct region *frame = &staging->frames[i];

        if (!use->array)
            continue;
        use->copy = best_copy(staging, i, reach);
        if (use->copy)
            *frame = use->copy->frame;
        else if (reach < REACH_TILE)
            *frame = job_frame(staging->job, staging->flight->task.arrays[i], reach);
        if ((!use->copy && reach >= REACH_TILE) ||
            !frame_serves(*frame, use->region, dtype_size(view_of(staging, i)->dtype)))
            *frame = use->region;
        if (first_sharer(staging, i) == i)
            *(use->copy ? &staging->old_bytes : &staging->new_bytes) += region_bytes(*frame);
    }
}

static void pin_copies(struct staging *staging, int change)
{
    for (int i = 0; i < LIMIT_OPERANDS; i++)
        if (staging->flight->uses[i].copy)
            staging->flight->uses[i].copy->users += change;
}

/* What is left for copies beside the grants and so much else. */
static uint64_t room_beside(const struct sched_device *device, uint64_t bytes)
{
    return grants_leave(device) - MIN(bytes, grants_leave(device));
}

static bool fits_beside(const struct staging *staging, uint64_t bytes)
{
    return staging->old_bytes + staging->new_bytes + bytes <= grants_leave(staging->device);
}

/* Whether memory that the worker keeps for reuse is in the way. It minds its own stays' shelf. */
static bool needs_trim(const struct staging *staging, uint64_t scratch)
{
    const struct errand *errand = &staging->flight->errand;
    uint64_t shelf = errand->stay && !errand->is_sandboxed ? 0 : staging->device->shelf_bytes;

    return shelf + scratch > staging->flight->task.scratch_bytes &&
           !fits_beside(staging, shelf + scratch) &&
           (shelf > 0 || staging->device->reserved_bytes > 0);
}

static enum staged find_memory(struct staging *staging)
{
    struct sched_device *device = staging->device;
    uint64_t own_scratch = staging->flight->task.scratch_bytes;
    uint64_t scratch = MAX(device->scratch_bytes, own_scratch);

    if (!staging->is_zero_copy)
        choose_copies(staging, widest_reach(staging));
    if (needs_trim(staging, scratch)) {
        if (device->flight_count > 0)
            return STAGED_NOT_YET;
        device_trim(staging->scheduler, device);
        scratch = own_scratch;
    }
    if (!fits_beside(staging, scratch))
        choose_copies(staging, REACH_TILE_ONLY);
    if (!fits_beside(staging, scratch) && !staging->job->procedure && device->reserved_bytes > 0)
        return STAGED_CRAMPED;

    /* A task that was cut before the budget shrank gets an empty device, and takes its chance. */
    uint64_t room = room_beside(device, scratch + device->shelf_bytes + staging->new_bytes);
    pin_copies(staging, +1);
    bool has_room = copies_evict(staging->scheduler, device, MAX(room, staging->old_bytes));
    pin_copies(staging, -1);
    return has_room ? STAGED : STAGED_NOT_YET;
}

/* Making them valid */

/* A write's gaps must survive it, so they are uploaded too. */
static bool find_missing(struct staging *staging, int operand)
{
    const struct use *use = &staging->flight->uses[operand];
    enum access access = staging->flight->task.call.operands[operand].access;
    struct region_set *missing = &staging->missing[operand];

    if (access == ACCESS_WRITE && view_fills_region(view_of(staging, operand)))
        return true;
    if (!region_set_add(missing, use->region))
        return false;
    for (size_t i = 0; use->copy && i < use->copy->valid.count; i++)
        if (!region_set_remove(missing, use->copy->valid.items[i], DOUBT_KEEPS))
            return false;
    return true;
}

/* Whether a task on this device is yet to write the region, in any copy but `spared`. */
static bool awaits_write(const struct use *use, struct region region, const struct copy *spared)
{
    list_for_each (write, &use->array->writes, struct use, write_link)
        if (write->flight->device == use->flight->device && write->copy != spared &&
            region_overlaps(write->region, region))
            return true;
    return false;
}

static enum staged await_data(struct staging *staging)
{
    bool is_ready = true;

    for (int i = 0; i < LIMIT_OPERANDS; i++) {
        const struct use *use = &staging->flight->uses[i];

        if (!use->array)
            continue;
        if (!find_missing(staging, i))
            return STAGED_NO_MEMORY;
        for (size_t piece = 0; piece < staging->missing[i].count; piece++) {
            struct region region = staging->missing[i].items[piece];

            is_ready &= !awaits_write(use, region, NULL) &&
                        array_bring_home(staging->scheduler, use->array, region, NULL);
        }
        if (use->writes)
            is_ready &= !awaits_write(use, use->region, use->copy) &&
                        array_bring_home(staging->scheduler, use->array, use->region, use->copy);
    }
    return is_ready ? STAGED : STAGED_NOT_YET;
}

/* Rewrites an operand's view to be relative to its copy. */
static void bind_to_copy(struct staging *staging, int operand)
{
    struct copy *copy = staging->flight->uses[operand].copy;
    struct view *view = &staging->flight->order.call.operands[operand].view;
    int64_t size = (int64_t)dtype_size(view->dtype);

    view->offset = (int64_t)frame_offset(copy->frame, view->offset * size) / size;
    for (int i = 0; i < view->rank && copy->frame.rows > 1; i++)
        if (llabs(view->strides[i]) * size == (int64_t)copy->frame.pitch)
            view->strides[i] = (view->strides[i] < 0 ? -1 : 1) * (int64_t)copy->frame.width / size;
    staging->flight->order.bindings[operand].block = copy->block;

    list_remove(&copy->device_link);
    list_append(&staging->device->copies, &copy->device_link);
}

static bool make_copies(struct staging *staging)
{
    struct use *uses = staging->flight->uses;
    int sharers[LIMIT_OPERANDS];

    for (int i = 0; i < LIMIT_OPERANDS; i++)
        sharers[i] = uses[i].array ? first_sharer(staging, i) : i;
    for (int i = 0; i < LIMIT_OPERANDS; i++) {
        if (!uses[i].array)
            continue;
        if (!uses[i].copy)
            uses[i].copy = sharers[i] < i
                               ? uses[sharers[i]].copy
                               : copy_make(staging->device, uses[i].array, staging->frames[i]);
        if (!uses[i].copy)
            return false;
        bind_to_copy(staging, i);
    }
    return true;
}

static bool add_uploads(struct staging *staging, int operand)
{
    const struct use *uses = staging->flight->uses;
    struct copy *copy = uses[operand].copy;
    struct region_set *missing = &staging->missing[operand];

    if (missing->count == 0)
        return true;
    for (int i = 0; i < operand; i++)
        if (uses[i].copy == copy && !uses[i].writes &&
            !region_set_remove(missing, uses[i].region, DOUBT_KEEPS))
            return false;
    for (size_t piece = 0; piece < missing->count; piece++)
        if (!flight_add_transfer(staging->flight, copy, missing->items[piece], true))
            return false;
    return region_set_add(&copy->valid, uses[operand].region);
}

static bool add_write(struct flight *flight, const struct use *use)
{
    list_for_each (write, &use->array->writes, struct use, write_link)
        flight->order.after_downloads |= write->copy == use->copy && write->reaches_home &&
                                         region_overlaps(write->region, use->region);
    array_invalidate(use->array, use->region, use->copy);
    return region_set_add(&use->copy->valid, use->region) &&
           (!use->reaches_home || flight_add_transfer(flight, use->copy, use->region, false));
}

static bool commit(struct staging *staging)
{
    struct use *uses = staging->flight->uses;
    bool succeeded = make_copies(staging);

    for (int i = 0; i < LIMIT_OPERANDS && succeeded; i++)
        succeeded = add_uploads(staging, i);
    for (int i = 0; i < LIMIT_OPERANDS && succeeded; i++)
        succeeded = !uses[i].writes || add_write(staging->flight, &uses[i]);
    for (int i = 0; i < LIMIT_OPERANDS && !succeeded; i++)
        if (uses[i].copy)
            uses[i].copy->valid.count = 0;
    return succeeded;
}

static enum staged stage_in_copies(struct staging *staging, bool is_ready)
{
    enum staged staged = await_data(staging);

    if (staged == STAGED && !is_ready)
        staged = STAGED_NOT_YET;
    if (staged == STAGED && !commit(staging))
        staged = STAGED_NO_MEMORY;
    for (int i = 0; i < LIMIT_OPERANDS; i++)
        region_set_free(&staging->missing[i]);
    return staged;
}

enum staged stage_task(struct scheduler *scheduler, struct flight *flight)
{
    struct sched_device *device = flight->device;
    struct staging staging = {.scheduler = scheduler,
                              .flight = flight,
                              .device = device,
                              .job = flight->seat->job,
                              .is_zero_copy = device->info.memory_mode == MEMORY_ZERO_COPY};

    describe_uses(&staging);
    enum staged staged = find_memory(&staging);
    if (staged == STAGED_CRAMPED)
        return staged;

    bool is_ready = errands_bring_visits_home(scheduler, flight) && staged == STAGED;
    staged = (staging.is_zero_copy ? stage_at_home : stage_in_copies)(&staging, is_ready);
    if (staged != STAGED)
        return staged;
    errands_commit_visits(flight);
    device->scratch_bytes = MAX(device->scratch_bytes, flight->task.scratch_bytes);
    flight->order.errand.kept_bytes =
        device->granted_bytes[false] +
        room_beside(device, device->copy_bytes + device->scratch_bytes);
    return STAGED;
}
