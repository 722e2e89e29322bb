/* Copies of arrays in a device's memory: their frames, their accounting and their eviction. */
#include "scheduler/state.h"

#include <assert.h>
#include <stdlib.h>

/* How far past its need an eviction writes back: this part of the memory, and so many copies. */
#define WRITE_AHEAD_FRACTION 16
#define WRITE_AHEAD_COPIES 32

/* Whether the region keeps a constant pitch when the frame's gaps are closed. */
static bool lines_up(struct region frame, struct region region)
{
    return frame.rows == 1 || region.rows == 1 || frame.pitch == region.pitch;
}

bool frame_serves(struct region frame, struct region region, uint64_t element_bytes)
{
    uint64_t rows_layout = frame.rows > 1 ? frame.width | frame.pitch : 0;

    return (frame.offset | rows_layout) % element_bytes == 0 && lines_up(frame, region) &&
           region_contains(frame, region);
}

/* Where a byte of the array lies in a block. */
uint64_t frame_offset(struct region frame, uint64_t offset)
{
    uint64_t within = offset - frame.offset;

    return within / frame.pitch * frame.width + within % frame.pitch;
}

/* A spare keeps its block's id, which is free again once the worker has been told. */
static struct copy *take_spare(struct sched_device *device)
{
    struct copy *copy = list_first(&device->spare_copies, struct copy, device_link);

    if (copy && list_empty(&copy->notice.link)) {
        list_remove(&copy->device_link);
        return copy;
    }
    copy = calloc(1, sizeof *copy);
    if (!copy)
        return NULL;
    notice_init(&copy->notice, copy);
    copy->device = device;
    copy->block.id = ++device->last_block_id;
    return copy;
}

struct copy *copy_make(struct sched_device *device, struct sched_array *array, struct region frame)
{
    struct copy *copy = take_spare(device);

    if (!copy)
        return NULL;
    copy->array = array;
    copy->frame = frame;
    copy->block.bytes = region_bytes(frame);
    list_append(&array->copies, &copy->array_link);
    list_append(&device->copies, &copy->device_link);
    device->copy_bytes += copy->block.bytes;
    return copy;
}

static void make_spare(struct copy *copy)
{
    assert(copy->users == 0);
    copy->device->copy_bytes -= copy->block.bytes;
    region_set_free(&copy->valid);
    region_set_free(&copy->dirty);
    list_remove(&copy->array_link);
    list_remove(&copy->device_link);
    list_append(&copy->device->spare_copies, &copy->device_link);
}

void copy_drop(struct scheduler *scheduler, struct copy *copy)
{
    make_spare(copy);
    notice_post(scheduler, &copy->notice, DECIDE_FREE_BLOCK);
}

/* A region that stays dirty by mistake only goes home once more. */
void copy_clean(struct copy *copy, struct region region)
{
    if (lines_up(copy->frame, region))
        region_set_remove(&copy->dirty, region, DOUBT_KEEPS);
}

/* An order that was counted on did not run. Only what is known to have been written is left. */
void copy_distrust(struct copy *copy)
{
    copy->valid.count = 0;
    for (size_t i = 0; i < copy->dirty.count; i++)
        region_set_add(&copy->valid, copy->dirty.items[i]);
}

/* Writes back whatever is dirty in a region, and says whether anything is. */
bool copy_send_home(struct scheduler *scheduler, struct copy *copy, struct region region)
{
    bool is_dirty = false;

    for (size_t i = 0; i < copy->dirty.count; i++) {
        struct region dirty = copy->dirty.items[i];

        if (!region_overlaps(dirty, region))
            continue;
        is_dirty = true;
        if (!array_is_being_written_back(copy->array, dirty))
            flight_write_back(scheduler, copy, dirty);
    }
    return is_dirty;
}

/*
 * Whether the copies now take no more than the target. Dirty ones must first go home, and so do a
 * few more of the oldest, to spare the next eviction that wait.
 */
bool copies_evict(struct scheduler *scheduler, struct sched_device *device, uint64_t target_bytes)
{
    uint64_t spare_bytes = target_bytes / WRITE_AHEAD_FRACTION;
    uint64_t leaving_bytes = 0;
    int looked_ahead = 0;

    if (device->copy_bytes <= target_bytes)
        return true;
    list_for_each (copy, &device->copies, struct copy, device_link) {
        uint64_t staying_bytes = device->copy_bytes - leaving_bytes;
        bool is_ahead = staying_bytes <= target_bytes;

        if (staying_bytes + spare_bytes <= target_bytes || looked_ahead == WRITE_AHEAD_COPIES)
            break;
        looked_ahead += is_ahead;
        if (copy->users > copy->write_backs)
            continue;
        if (copy_send_home(scheduler, copy, copy->frame) || copy->users > 0 || is_ahead) {
            leaving_bytes += copy->block.bytes;
        } else {
            copy_drop(scheduler, copy);
            device->totals.evictions++;
        }
    }
    return device->copy_bytes <= target_bytes;
}

/* The device's worker is gone, and its memory with it. */
void copies_perish(struct sched_device *device)
{
    list_for_each (copy, &device->copies, struct copy, device_link) {
        for (size_t i = 0; i < copy->dirty.count; i++)
            array_lose(copy->array, copy->dirty.items[i]);
        make_spare(copy);
    }
    list_for_each (copy, &device->spare_copies, struct copy, device_link) {
        list_remove(&copy->notice.link);
        free(copy);
    }
    list_init(&device->spare_copies);
    device->last_block_id = 0;
    device->scratch_bytes = 0;
    device->holds_memory = false;
}
