/* Leases on shared arrays. Over TCP, acquiring one downloads its view and releasing uploads it. */
#include "client/lib/shared.h"
#include "client/lib/transfer.h"
#include "client/lib/views.h"
#include "proto/elements.h"
#include "proto/value.h"

#include <stdlib.h>

struct hcd_lease {
    struct transfer transfer;
    enum hcd_access access;
    struct mirror *mirror; /* with a reference; NULL if the array is mapped */
};

void shared_pack_placement(msgpack_packer *packer, const struct view *view)
{
    pack_int_field(packer, "offset", view->offset);
    pack_text(packer, "shape");
    pack_dimensions(packer, view->shape, view->rank);
    pack_text(packer, "strides");
    pack_dimensions(packer, view->strides, view->rank);
}

static void release_unwanted(struct hcd *hcd, const msgpack_object *lease)
{
    struct request request;

    msgpack_pack_object(request_init(&request, "array.release", 1), *lease);
    connection_post(hcd, &request);
}

/* Fills in the transfer's lease. */
static bool acquire(struct transfer *transfer, uint64_t array, enum hcd_access access,
                    struct error *error)
{
    static const char *const names[] = {
        [HCD_READ] = "read", [HCD_WRITE] = "write", [HCD_UPDATE] = "update"};
    struct request request;
    struct reply reply;
    msgpack_packer *packer = request_init(&request, "array.acquire", 2);

    msgpack_pack_uint64(packer, array);
    msgpack_pack_map(packer, 4);
    pack_text_field(packer, "access", names[access]);
    shared_pack_placement(packer, &transfer->view);
    request.undo = release_unwanted;
    if (!connection_ask(transfer->hcd, &request, &reply, error))
        return false;

    bool granted = value_uint(reply.value, "the lease", &transfer->lease, error);
    message_close(&reply.message);
    return granted;
}

/* Fails, leaving the error as it is, unless `was_sound`. */
static bool release(const struct transfer *transfer, bool was_sound, struct error *error)
{
    struct request request;
    struct error later;

    msgpack_pack_uint64(request_init(&request, "array.release", 1), transfer->lease);
    return connection_ask(transfer->hcd, &request, NULL, was_sound ? error : &later) && was_sound;
}

/* Sends what a new array was filled with, unless all of it is about to be replaced. */
static bool publish(struct hcd *hcd, struct mirror *mirror, bool is_replaced, struct error *error)
{
    struct transfer transfer = {.hcd = hcd, .memory = mirror->memory, .skips_zeros = true};
    bool is_published = true;

    pthread_mutex_lock(&mirror->lock);
    transfer.view = elements_in_order(&mirror->whole);
    if (mirror->is_fresh && !is_replaced && !transfer_is_zero(mirror->memory, mirror->size))
        is_published = acquire(&transfer, mirror->id, HCD_UPDATE, error) &&
                       release(&transfer, transfer_upload(&transfer, error), error);
    mirror->is_fresh = !is_published;
    pthread_mutex_unlock(&mirror->lock);
    return is_published;
}

bool shared_publish(struct hcd *hcd, uint64_t id, struct error *error)
{
    struct mirror *mirror = mirror_find(connection_mirrors(hcd), id);
    bool is_published = !mirror || publish(hcd, mirror, false, error);

    mirror_drop(connection_mirrors(hcd), mirror);
    return is_published;
}

static bool acquire_mirrored(struct hcd_lease *lease, struct error *error)
{
    struct transfer *transfer = &lease->transfer;
    struct mirror *mirror = lease->mirror;

    transfer->view = elements_in_order(&transfer->view);
    transfer->memory = mirror->memory;

    bool is_whole =
        view_is_dense(&transfer->view, ORDER_C) && view_bytes(&transfer->view) == mirror->size;
    return publish(transfer->hcd, mirror, is_whole && lease->access == HCD_WRITE, error) &&
           acquire(transfer, mirror->id, lease->access, error) &&
           (!(lease->access & HCD_READ) || transfer_download(transfer, error) ||
            release(transfer, false, error));
}

static bool open_lease(struct hcd_lease *lease, struct hcd *hcd, uint64_t id,
                       const struct view *view, enum hcd_access access, struct error *error)
{
    *lease = (struct hcd_lease){
        {.hcd = hcd, .view = *view}, access, mirror_find(connection_mirrors(hcd), id)};
    if (lease->mirror ? acquire_mirrored(lease, error)
                      : acquire(&lease->transfer, id, access, error))
        return true;
    mirror_drop(connection_mirrors(hcd), lease->mirror);
    return false;
}

static bool close_lease(struct hcd_lease *lease, struct error *error)
{
    const struct transfer *transfer = &lease->transfer;
    bool is_sent =
        !lease->mirror || !(lease->access & HCD_WRITE) || transfer_upload(transfer, error);

    mirror_drop(connection_mirrors(transfer->hcd), lease->mirror);
    return release(transfer, is_sent, error);
}

bool shared_bring_home(struct hcd *hcd, uint64_t id, const struct view *view, struct error *error)
{
    struct hcd_lease lease;

    return open_lease(&lease, hcd, id, view, HCD_READ, error) && close_lease(&lease, error);
}

static bool fill_lease(struct hcd_lease *lease, const struct hcd_view *given,
                       enum hcd_access access, struct error *error)
{
    struct view view;
    char *memory;

    if (!given->array)
        return error_set(error, ERROR_BAD_ARGUMENT, "only a shared array can be acquired");
    if (access < HCD_READ || access > HCD_UPDATE)
        return error_set(error, ERROR_BAD_ARGUMENT, "there is no access numbered %d", access);
    if (!view_import(given, &view, &memory, error) ||
        !open_lease(lease, given->array->hcd, given->array->id, &view, access, error))
        return false;
    connection_hold(given->array->hcd);
    return true;
}

struct hcd_lease *hcd_acquire(struct hcd_view view, enum hcd_access access, struct hcd_error *error)
{
    struct hcd_lease *lease = malloc(sizeof *lease);
    struct error cause;

    if (lease ? fill_lease(lease, &view, access, &cause) : error_no_memory(&cause))
        return lease;
    free(lease);
    return status_handle(NULL, &cause, error);
}

enum hcd_status hcd_release(struct hcd_lease *lease, struct hcd_error *error)
{
    struct error cause;

    if (!lease)
        return HCD_OK;

    bool released = close_lease(lease, &cause);
    connection_drop(lease->transfer.hcd);
    free(lease);
    return status_of(released, &cause, error);
}
