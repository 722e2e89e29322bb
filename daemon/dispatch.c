#include "daemon/dispatch.h"

#include "daemon/connection.h"
#include "daemon/durable/durable.h"
#include "daemon/durable/loader.h"
#include "daemon/lease.h"
#include "daemon/server.h"
#include "daemon/sharing.h"

#include <math.h>

#define SWEEP_MS 1000

static void tune(const struct server *server, int device, struct call *call)
{
    if (!call->tuning.is_given)
        call->tuning = server->devices.all[device].tuning;
}

static void send_prepare(struct server *server, int device, struct call call)
{
    tune(server, device, &call);
    fleet_prepare(server->fleet, device, &call);
}

static void keep_vigil(uv_idle_t *watchman)
{
    if (!vigil_holds(&CONTAINER_OF(watchman, struct dispatcher, watchman)->vigil))
        uv_idle_stop(watchman);
}

static void send_order(struct server *server, const struct decision *decision)
{
    struct order order = *decision->order;

    tune(server, decision->device, &order.call);
    fleet_send(server->fleet, decision->device, &order, decision->transfers);
    if (vigil_renew(&server->dispatcher.vigil))
        uv_idle_start(&server->dispatcher.watchman, keep_vigil);
}

static void tell_worker(struct server *server, const struct decision *decision)
{
    struct fleet *fleet = server->fleet;

    if (!fleet)
        return;
    if (decision->kind == DECIDE_PREPARE)
        send_prepare(server, decision->device, *decision->call);
    else if (decision->kind == DECIDE_ORDER && decision->order->errand.stay)
        fleet_send_errand(fleet, decision->device, decision->order, decision->transfers,
                          &decision->baggage);
    else if (decision->kind == DECIDE_ORDER)
        send_order(server, decision);
    else if (decision->kind == DECIDE_FREE_BLOCK)
        fleet_free_block(fleet, decision->device, decision->block);
    else if (decision->kind == DECIDE_END_STAY)
        fleet_end_stay(fleet, decision->device, decision->stay);
    else if (decision->kind == DECIDE_TRIM)
        fleet_trim(fleet, decision->device);
    else
        devices_on_drained(server, decision->device);
}

static void carry_out(struct server *server, const struct decision *decision)
{
    struct ticket *ticket = decision->owner;

    switch (decision->kind) {
    case DECIDE_PREPARE:
    case DECIDE_ORDER:
    case DECIDE_FREE_BLOCK:
    case DECIDE_END_STAY:
    case DECIDE_TRIM:
    case DECIDE_DRAINED:
        tell_worker(server, decision);
        break;
    case DECIDE_JOB_LOAD:
        durable_on_due(CONTAINER_OF(ticket, struct job, ticket));
        break;
    case DECIDE_JOB_STARTED:
        if (!ticket->is_lease)
            job_on_started(CONTAINER_OF(ticket, struct job, ticket));
        break;
    case DECIDE_JOB_GRANTED:
        lease_on_granted(CONTAINER_OF(ticket, struct lease, ticket));
        break;
    case DECIDE_JOB_FINISHED:
        if (ticket->is_lease)
            lease_on_failed(CONTAINER_OF(ticket, struct lease, ticket));
        else
            job_on_finished(CONTAINER_OF(ticket, struct job, ticket));
        break;
    case DECIDE_ARRAY_CLOSED:
        backing_free(decision->owner);
        break;
    }
}

void dispatcher_decide(struct dispatcher *dispatcher)
{
    struct decision decision;

    while (scheduler_next(dispatcher->server->scheduler, &decision))
        carry_out(dispatcher->server, &decision);
}

/* The turn that the alarm causes does the rest. */
static void on_alarm(uv_timer_t *alarm)
{
    CONTAINER_OF(alarm, struct dispatcher, alarm)->alarm_time = INFINITY;
}

/* A deadline that recedes with every job is left to ring early, once, rather than moved. */
static void set_alarm(struct dispatcher *dispatcher, double now)
{
    const double longest = 3600;
    double deadline = scheduler_deadline(dispatcher->server->scheduler);

    if (deadline >= dispatcher->alarm_time)
        return;

    double delay = fmin(fmax(deadline - now, 0), longest);
    dispatcher->alarm_time = now + delay;
    uv_timer_start(&dispatcher->alarm, on_alarm, (uint64_t)ceil(delay * 1000), 0);
}

static void end_turn(struct dispatcher *dispatcher)
{
    struct server *server = dispatcher->server;
    double now = server_now(server);

    do {
        dispatcher_decide(dispatcher);
    } while (loaders_run(server) || connections_serve(server));
    if (server->discard.out.unsent > 0)
        channel_close(&server->discard);
    set_alarm(dispatcher, now);
    server_advance(server);
}

static void after_polling(uv_check_t *check)
{
    end_turn(CONTAINER_OF(check, struct dispatcher, after_polling));
}

static void before_polling(uv_prepare_t *prepare)
{
    end_turn(CONTAINER_OF(prepare, struct dispatcher, before_polling));
}

static void sweep(uv_timer_t *sweeper)
{
    struct server *server = CONTAINER_OF(sweeper, struct dispatcher, sweeper)->server;
    double now = server_now(server);
    bool has_more = sharing_sweep(server, now);

    has_more |= memory_sweep(server, now);
    has_more |= durables_sweep(server);
    has_more |= devices_sweep(server, now);
    if (!has_more)
        uv_timer_stop(sweeper);
}

void dispatcher_sweep_soon(struct dispatcher *dispatcher)
{
    if (dispatcher->server->phase != SERVER_STOPPED &&
        !uv_is_active((uv_handle_t *)&dispatcher->sweeper))
        uv_timer_start(&dispatcher->sweeper, sweep, SWEEP_MS, SWEEP_MS);
}

void dispatcher_init(struct dispatcher *dispatcher, struct server *server)
{
    *dispatcher = (struct dispatcher){.server = server, .alarm_time = INFINITY};
    uv_check_init(&server->loop, &dispatcher->after_polling);
    uv_prepare_init(&server->loop, &dispatcher->before_polling);
    uv_timer_init(&server->loop, &dispatcher->alarm);
    uv_timer_init(&server->loop, &dispatcher->sweeper);
    uv_idle_init(&server->loop, &dispatcher->watchman);
}

void dispatcher_start(struct dispatcher *dispatcher)
{
    uv_check_start(&dispatcher->after_polling, after_polling);
    uv_prepare_start(&dispatcher->before_polling, before_polling);
}

void dispatcher_close(struct dispatcher *dispatcher)
{
    uv_close((uv_handle_t *)&dispatcher->after_polling, NULL);
    uv_close((uv_handle_t *)&dispatcher->before_polling, NULL);
    uv_close((uv_handle_t *)&dispatcher->alarm, NULL);
    uv_close((uv_handle_t *)&dispatcher->sweeper, NULL);
    uv_close((uv_handle_t *)&dispatcher->watchman, NULL);
}
