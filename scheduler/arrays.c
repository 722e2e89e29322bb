/* Arrays: what of them is valid where, what is lost, and bringing them home. */
#include "scheduler/state.h"

#include <stdlib.h>

struct sched_array *scheduler_array_open(struct scheduler *scheduler, uint64_t bytes, void *owner,
                                         struct error *error)
{
    struct sched_array *array = malloc(sizeof *array);

    if (!array) {
        error_no_memory(error);
        return NULL;
    }
    *array = (struct sched_array){.owner = owner, .references = 1, .bytes = bytes};
    array->stamp.array = ++scheduler->last_number;
    notice_init(&array->notice, array);
    list_init(&array->readers);
    list_init(&array->writers);
    list_init(&array->copies);
    list_init(&array->writes);
    list_append(&scheduler->arrays, &array->link);
    return array;
}

void array_free(struct sched_array *array)
{
    list_remove(&array->link);
    list_remove(&array->notice.link);
    region_set_free(&array->lost);
    free(array);
}

void array_release(struct scheduler *scheduler, struct sched_array *array)
{
    if (--array->references > 0)
        return;
    list_for_each (copy, &array->copies, struct copy, array_link)
        copy_drop(scheduler, copy);
    notice_post(scheduler, &array->notice, DECIDE_ARRAY_CLOSED);
}

void scheduler_array_close(struct scheduler *scheduler, struct sched_array *array)
{
    array_release(scheduler, array);
}

void scheduler_array_set_home(struct sched_array *array, struct home home)
{
    array->home = home;
}

void scheduler_array_touched(struct sched_array *array, const struct view *view)
{
    struct region region = region_of_view(view);

    array_invalidate(array, region, NULL);
    array_recover(array, region);
    array->reads = 0;
}

void scheduler_array_restored(struct sched_array *array)
{
    struct region whole = region_contiguous(0, array->bytes);

    array_abandon(array, whole);
    array_recover(array, whole);
}

bool scheduler_array_has_volatile_writer(const struct sched_array *array)
{
    return array->volatile_writers > 0;
}

uint64_t scheduler_array_devices(const struct sched_array *array)
{
    uint64_t devices = array->shelved_on;

    list_for_each (copy, &array->copies, struct copy, array_link)
        if (copy->valid.count > 0)
            devices |= device_bit(copy->device);
    return devices;
}

void array_lose(struct sched_array *array, struct region region)
{
    if (!region_set_add(&array->lost, region))
        array->is_ruined = true;
}

void array_recover(struct sched_array *array, struct region region)
{
    if (region_bytes(region) == array->bytes)
        array->is_ruined = false;
    region_set_remove(&array->lost, region, DOUBT_KEEPS);
}

bool array_is_lost(const struct sched_array *array, struct region region)
{
    return array->is_ruined || region_set_overlaps(&array->lost, region);
}

void array_invalidate(struct sched_array *array, struct region region, const struct copy *spared)
{
    array->stamp.version++;
    array->shelved_on = 0;
    list_for_each (copy, &array->copies, struct copy, array_link)
        if (copy != spared && !region_set_remove(&copy->valid, region, DOUBT_DROPS))
            copy->valid.count = 0;
}

/* Gives up on a half-written region, so that no part of it is read or written back. */
void array_abandon(struct sched_array *array, struct region region)
{
    array_lose(array, region);
    array_invalidate(array, region, NULL);
    list_for_each (copy, &array->copies, struct copy, array_link)
        copy_clean(copy, region);
}

bool array_is_being_written_back(const struct sched_array *array, struct region region)
{
    list_for_each (use, &array->writes, struct use, write_link)
        if (!use->flight->seat && region_overlaps(use->region, region))
            return true;
    return false;
}

/* Whether the region is home, but for what `spared` holds. If not, it is now on its way. */
bool array_bring_home(struct scheduler *scheduler, struct sched_array *array, struct region region,
                      const struct copy *spared)
{
    bool is_home = true;

    list_for_each (copy, &array->copies, struct copy, array_link)
        if (copy != spared && copy_send_home(scheduler, copy, region))
            is_home = false;
    return is_home && !array_is_being_written_back(array, region);
}
