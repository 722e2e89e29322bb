#include "kernels/runtime/staging.h"
#include "kernels/stay/holdings.h"

#include <stdlib.h>

#define SHELF_LIMIT 64

struct workshop *workshop_open(struct device *device, bool keeps_goods, struct error *error)
{
    struct workshop *workshop = malloc(sizeof *workshop);

    if (!workshop) {
        (void)error_no_memory(error);
        return NULL;
    }
    *workshop = (struct workshop){.device = device,
                                  .limit_bytes = UINT64_MAX,
                                  .spares.lock = PTHREAD_MUTEX_INITIALIZER,
                                  .shelf.limit = keeps_goods ? SHELF_LIMIT : 0,
                                  .shelf.lock = PTHREAD_MUTEX_INITIALIZER,
                                  .library.lock = PTHREAD_MUTEX_INITIALIZER,
                                  .dock.lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&workshop->spares.buffers);
    list_init(&workshop->shelf.entries);
    list_init(&workshop->library.volumes);
    return workshop;
}

void workshop_close(struct workshop *workshop)
{
    if (!workshop)
        return;
    workshop_trim(workshop);
    library_close(workshop);
    free(workshop);
}

void workshop_make_room(struct workshop *workshop, uint64_t bytes)
{
    uint64_t room = workshop->limit_bytes;
    uint64_t taken = workshop->stay_bytes + bytes;

    room -= MIN(taken, room);
    shelf_shrink(&workshop->shelf, room);
    taken = workshop->shelf.bytes;
    spares_shrink(&workshop->spares, room - MIN(taken, room));
}

void workshop_set_limit(struct workshop *workshop, uint64_t bytes)
{
    workshop->limit_bytes = bytes;
    workshop_make_room(workshop, 0);
}

void workshop_trim(struct workshop *workshop)
{
    struct dock *dock = &workshop->dock;

    shelf_trim(&workshop->shelf);
    spares_shrink(&workshop->spares, 0);
    if (pthread_mutex_trylock(&dock->lock))
        return;
    staging_close(dock->staging);
    dock->staging = NULL;
    dock->is_pinned = false;
    pthread_mutex_unlock(&dock->lock);
}

void workshop_forget_segment(struct workshop *workshop, int number)
{
    shelf_forget_segment(&workshop->shelf, number);
}

struct workshop_usage workshop_usage(struct workshop *workshop)
{
    return (struct workshop_usage){.stay_bytes = workshop->stay_bytes,
                                   .shelf_bytes = workshop->shelf.bytes,
                                   .pinned_bytes = workshop->dock.is_pinned ? STAGING_BYTES : 0};
}

/* Stays */

struct lodging {
    struct stay stay;
    struct holdings holdings;
};

struct stay *stay_open(struct workshop *workshop, const struct engine *engine, uint64_t grant_bytes,
                       struct error *error)
{
    struct lodging *lodging = malloc(sizeof *lodging);

    if (!lodging) {
        (void)error_no_memory(error);
        return NULL;
    }
    struct holdings *holdings = &lodging->holdings;
    *lodging = (struct lodging){
        .stay = {.device = workshop->device, .grant_bytes = grant_bytes, .holdings = holdings},
        .holdings = {.workshop = workshop, .engine = engine}};
    list_init(&holdings->buffers);
    list_init(&holdings->holds);
    list_init(&holdings->loans);
    list_init(&holdings->wraps);
    return &lodging->stay;
}

cl_command_queue stay_side_queue(struct stay *stay, struct error *error)
{
    if (!stay->holdings->side)
        stay->holdings->side = device_new_queue(stay->device, error);
    return stay->holdings->side;
}

/* The launch's last event serves, unless commands may have gone past it. */
static bool find_final(const struct engine_call *call, cl_event *final, struct error *error)
{
    struct launch *launch = call->launch;
    cl_command_queue queue = launch_queue(launch);
    cl_int status = CL_SUCCESS;

    if (call->stay->holdings->has_lent_queue || launch->is_followed)
        status = clEnqueueMarkerWithWaitList(queue, 0, NULL, final);
    else if (launch->last && (status = clRetainEvent(launch->last)) == CL_SUCCESS)
        *final = launch->last;
    if (status == CL_SUCCESS && *final)
        status = clFlush(queue);
    return opencl_check(status, "starting commands", error);
}

bool stay_run(struct engine_call *call, cl_event *final, struct error *error)
{
    struct holdings *holdings = call->stay->holdings;

    *final = NULL;
    holdings->is_busy = true;
    holdings->has_lent_queue = false;
    shelf_note_visits(call);
    bool is_done = holdings->engine->run(call, error) && find_final(call, final, error);

    if (is_done && call->answer.size > LIMIT_ANSWER_BYTES) {
        is_done = error_set(error, ERROR_TOO_LARGE, "an engine answered with %s",
                            text_bytes(call->answer.size).text);
        call->answer.size = 0;
    }
    if (!is_done) {
        call->answer.size = MIN(call->answer.size, LIMIT_ANSWER_BYTES);
        clFinish(launch_queue(call->launch));
    }
    return is_done;
}

void stay_settle(struct stay *stay)
{
    buffers_free(&stay->holdings->wraps);
    stay->holdings->is_busy = false;
}

void stay_close(struct stay *stay)
{
    struct holdings *holdings = stay->holdings;

    if (stay->state)
        holdings->engine->end(stay);
    buffers_return(stay);
    library_return(stay);
    shelf_return(stay);
    if (holdings->side)
        clReleaseCommandQueue(holdings->side);
    free(CONTAINER_OF(stay, struct lodging, stay));
}
