/* Flights: the books that are kept on an order from when it leaves until it is reported. */
#include "scheduler/state.h"

#include <stdlib.h>

struct flight *flight_make(struct scheduler *scheduler, struct sched_device *device)
{
    struct flight *flight = calloc(1, sizeof *flight);

    if (!flight)
        return NULL;
    flight->device = device;
    flight->number = ++scheduler->last_number;
    list_init(&flight->link);
    notice_init(&flight->notice, flight);
    for (int i = 0; i < LIMIT_OPERANDS; i++) {
        flight->uses[i].flight = flight;
        list_init(&flight->uses[i].write_link);
    }
    return flight;
}

void flight_free(struct flight *flight)
{
    list_remove(&flight->link);
    free(flight->transfers);
    free(flight->visits);
    free(flight);
}

bool flight_add_transfer(struct flight *flight, const struct copy *copy, struct region region,
                         bool is_upload)
{
    if (flight->order.transfer_count == flight->transfer_capacity) {
        size_t capacity = MAX(2 * flight->transfer_capacity, LIMIT_OPERANDS);
        struct transfer *transfers = realloc(flight->transfers, capacity * sizeof *transfers);

        if (!transfers)
            return false;
        flight->transfers = transfers;
        flight->transfer_capacity = capacity;
    }

    uint64_t offset = frame_offset(copy->frame, region.offset);
    flight->transfers[flight->order.transfer_count++] = (struct transfer){
        .is_upload = is_upload,
        .home = copy->array->home,
        .region = region,
        .block = copy->block,
        .block_offset = offset,
        .block_pitch = region.rows > 1
                           ? frame_offset(copy->frame, region.offset + region.pitch) - offset
                           : region.width,
    };
    *(is_upload ? &flight->uploaded_bytes : &flight->downloaded_bytes) += region_bytes(region);
    return true;
}

void flight_send(struct scheduler *scheduler, struct flight *flight)
{
    struct sched_device *device = flight->device;
    double transfer = forecast_transfer(device, CURVE_UPLOAD, flight->uploaded_bytes) +
                      forecast_transfer(device, CURVE_DOWNLOAD, flight->downloaded_bytes);

    for (int i = 0; i < LIMIT_OPERANDS; i++) {
        struct use *use = &flight->uses[i];

        if (use->writes)
            list_append(&use->array->writes, &use->write_link);
        if (use->copy)
            use->copy->users++;
    }
    flight->order.id = flight->number;
    flight->order.epoch = device->epoch;
    flight->predicted_seconds = flight->compute_seconds + transfer;
    flight->sent = scheduler->now;
    flight->was_alone = device->flight_count == 0;

    list_remove(&flight->link);
    if (flight_is_in_line(flight)) {
        list_append(&device->flights, &flight->link);
        device->flight_count++;
        device->flight_seconds += flight->predicted_seconds;
    } else {
        list_append(&device->errands, &flight->link);
        if (!flight->errand.is_aside)
            device->turn_holder = flight;
    }
    device->holds_memory = true;
    device->totals.peak_bytes = MAX(device->totals.peak_bytes, device_used_bytes(device));
    notice_post(scheduler, &flight->notice, DECIDE_ORDER);
}

/* Undoes flight_send. A write-back may have been the last to need its array. */
void flight_land(struct scheduler *scheduler, struct flight *flight)
{
    struct sched_device *device = flight->device;

    for (int i = 0; i < LIMIT_OPERANDS; i++) {
        list_remove(&flight->uses[i].write_link);
        if (flight->uses[i].copy)
            flight->uses[i].copy->users--;
    }
    list_remove(&flight->link);
    list_remove(&flight->notice.link);
    if (device->turn_holder == flight)
        device->turn_holder = NULL;
    if (!flight_is_in_line(flight))
        return;

    device->flight_count--;
    device->flight_seconds =
        device->flight_count > 0 ? device->flight_seconds - flight->predicted_seconds : 0;
    device->landed = scheduler->now;

    if (!flight->seat) {
        flight->uses[0].copy->write_backs--;
        device->write_backs--;
        array_release(scheduler, flight->uses[0].array);
    }
}

/* It takes no turn: whoever needs the data has had theirs. */
void flight_write_back(struct scheduler *scheduler, struct copy *copy, struct region region)
{
    struct flight *flight = flight_make(scheduler, copy->device);

    if (!flight || !flight_add_transfer(flight, copy, region, false)) {
        free(flight);
        scheduler->retry_at = scheduler->now + RETRY_SECONDS;
        return;
    }

    struct use *use = &flight->uses[0];
    use->array = copy->array;
    use->copy = copy;
    use->region = region;
    use->writes = use->reaches_home = true;
    copy->array->references++;
    copy->write_backs++;
    copy->device->write_backs++;
    flight_send(scheduler, flight);
}
