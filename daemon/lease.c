#include "daemon/lease.h"

#include "daemon/connection.h"
#include "daemon/server.h"
#include "daemon/user.h"

struct lease *lease_open(struct request *request, struct array *array, const struct view *view,
                         enum access access, lease_answered *answered, struct error *error)
{
    if (!request_is_wanted(request, error) ||
        ((access & ACCESS_WRITE) && !array_check_writable(array, error)))
        return NULL;

    struct lease *lease = malloc(sizeof *lease);
    if (!lease) {
        (void)error_no_memory(error);
        return NULL;
    }
    *lease = (struct lease){.ticket.is_lease = true,
                            .request = request,
                            .array = array,
                            .backing = array->backing,
                            .view = *view,
                            .access = access,
                            .answered = answered};
    lease->ticket.sched = scheduler_access(request->server->scheduler, array->sched, view, access,
                                           &lease->ticket, error);
    if (!lease->ticket.sched) {
        free(lease);
        return NULL;
    }
    array_hold(array);
    list_append(&request->connection->waiting_leases, &lease->link);
    return lease;
}

static void end_if_unused(struct lease *lease)
{
    if (!lease->is_closed || lease->pins > 0)
        return;
    if (lease->is_granted && (lease->access & ACCESS_WRITE))
        lease->array->version++;
    scheduler_job_close(lease->array->user->server->scheduler, lease->ticket.sched, NULL);
    array_drop(lease->array);
    free(lease);
}

void lease_close(void *opened)
{
    struct lease *lease = opened;

    if (!lease)
        return;
    list_remove(&lease->link);
    lease->is_closed = true;
    end_if_unused(lease);
}

void lease_pin(struct lease *lease)
{
    lease->pins++;
}

void lease_unpin(void *pinned)
{
    struct lease *lease = pinned;

    lease->pins--;
    end_if_unused(lease);
}

static void answer(struct lease *lease, const struct error *error)
{
    list_remove(&lease->link);
    lease->is_granted = !error;
    lease->answered(lease, error);
}

void lease_on_granted(struct lease *lease)
{
    answer(lease, NULL);
}

void lease_on_failed(struct lease *lease)
{
    struct error error = scheduler_job_facts(lease->ticket.sched)->error;

    error_format_context(&error, "%s", array_title(lease->array).text);
    answer(lease, &error);
}

void leases_fail_waiting(struct connection *connection, const struct error *reason)
{
    struct lease *lease;

    /* Failing one may close others of the same request. */
    while ((lease = list_first(&connection->waiting_leases, struct lease, link)))
        answer(lease, reason);
}

void leases_release_held(struct connection *connection)
{
    list_for_each (lease, &connection->held_leases, struct lease, link)
        lease_close(lease);
}
