#include "daemon/worker/outing.h"

#include "kernels/runtime/program.h"
#include "proto/clock.h"

#include <stdlib.h>
#include <string.h>

struct guest {
    struct list link;
    uint64_t id;
    struct stay *stay;
    bool is_out;
};

void guests_init(struct guests *guests, struct workshop *workshop, struct memory *memory)
{
    *guests = (struct guests){.workshop = workshop, .memory = memory};
    list_init(&guests->stays);
}

static struct guest *find_guest(struct guests *guests, uint64_t id)
{
    list_for_each (guest, &guests->stays, struct guest, link)
        if (guest->id == id)
            return guest;
    return NULL;
}

static struct guest *add_guest(struct guests *guests, const struct errand *errand,
                               struct error *error)
{
    struct guest *guest = malloc(sizeof *guest);

    if (!guest) {
        (void)error_no_memory(error);
        return NULL;
    }
    *guest = (struct guest){.id = errand->stay,
                            .stay = stay_open(guests->workshop, engine_get(errand->procedure),
                                              errand->grant_bytes, error)};
    if (!guest->stay) {
        free(guest);
        return NULL;
    }
    list_append(&guests->stays, &guest->link);
    guests->granted_bytes += errand->grant_bytes;
    memory_make_room(guests->memory,
                     guests->granted_bytes + workshop_usage(guests->workshop).shelf_bytes);
    return guest;
}

static void remove_guest(struct guests *guests, struct guest *guest)
{
    guests->granted_bytes -= guest->stay->grant_bytes;
    guests->departures++;
    stay_close(guest->stay);
    list_remove(&guest->link);
    free(guest);
}

void guests_end_stay(struct guests *guests, uint64_t stay)
{
    struct guest *guest = find_guest(guests, stay);

    if (guest && guest->is_out)
        guest->stay->is_abandoned = true;
    else if (guest)
        remove_guest(guests, guest);
}

/* Running */

static bool assess_failure(struct outing *outing, struct launch *launch, struct error *error)
{
    if (outing->failure.code == ERROR_NONE)
        error_format(&outing->failure, ERROR_SYSTEM, "an engine failed without saying why");
    programs_forgive(launch->device->programs);
    if (device_is_sound(launch->device, launch_queue(launch)))
        return true;
    outing->has_broken_device = true;
    *error = outing->failure;
    return false;
}

bool outing_run(struct outing *outing, struct launch *launch, cl_event *final, struct error *error)
{
    *final = NULL;
    outing->call.launch = launch;
    if (outing->failure.code != ERROR_NONE)
        return true;
    if (!stay_run(&outing->call, final, &outing->failure))
        return assess_failure(outing, launch, error);
    outing->failure.code = ERROR_NONE; /* it may have got over one */
    return true;
}

static void await(struct outing *outing, struct launch *launch, cl_event final)
{
    struct error error;
    bool is_done = !final || opencl_check(clWaitForEvents(1, &final), "running a kernel", &error);

    if (final)
        clReleaseEvent(final);
    is_done &= launch_finish(launch, &outing->report.compute.seconds, &error);
    if (is_done || outing->failure.code != ERROR_NONE)
        return;
    outing->failure = error;
    outing->call.answer.size = 0;
    assess_failure(outing, launch, &error);
}

static void run_as_chore(struct chore *chore)
{
    static const struct call no_operands;
    static _Thread_local cl_command_queue queue;
    struct outing *outing = CONTAINER_OF(chore, struct outing, chore);
    struct device *device = outing->call.stay->device;
    struct report *report = &outing->report;
    struct error ignored;
    cl_event final;

    if (!queue && !(queue = device_new_queue(device, &outing->failure)))
        return;
    struct launch launch = {.device = device, .queue = queue, .call = &no_operands};
    report->compute.start = clock_seconds();
    if (outing_run(outing, &launch, &final, &ignored))
        await(outing, &launch, final);
    report->was_cold = launch.was_cold;
    launch_name_path(&launch, report->path);
}

/* Opening and finishing */

static void outing_free(struct outing *outing)
{
    msgpack_sbuffer_destroy(&outing->call.answer);
    free(outing->transfers);
    free((void *)outing->call.visits);
    free((void *)outing->call.brief);
    free(outing);
}

/* Never NULL for lack of bytes. */
static void *copy_of(const char *bytes, size_t size)
{
    void *copy = malloc(size + 1);

    return copy && size > 0 ? memcpy(copy, bytes, size) : copy;
}

static bool unpack(struct outing *outing, struct memory *memory,
                   const struct link_message *received, struct error *error)
{
    const struct order *order = &received->body.order;
    const struct errand *errand = &order->errand;
    size_t transfer_bytes = order->transfer_count * sizeof(struct transfer);
    size_t visit_bytes = errand->visit_count * sizeof(struct visit);

    if (received->tail_size != transfer_bytes + visit_bytes + errand->brief_size)
        return error_set(error, ERROR_BAD_MESSAGE, "an errand came without its baggage");
    const char *packed_visits = received->tail + transfer_bytes;
    struct host_operand *visits = calloc(errand->visit_count + 1, sizeof *visits);
    outing->transfers = copy_of(received->tail, transfer_bytes);
    outing->call = (struct engine_call){
        .procedure = errand->procedure,
        .is_aside = errand->is_aside,
        .seconds = errand->seconds,
        .brief = copy_of(packed_visits + visit_bytes, errand->brief_size),
        .brief_size = errand->brief_size,
        .visits = visits,
        .visit_count = errand->visit_count,
    };
    if (!visits || !outing->transfers || !outing->call.brief)
        return error_no_memory(error);

    for (size_t i = 0; i < errand->visit_count; i++) {
        struct visit visit;

        memcpy(&visit, packed_visits + i * sizeof visit, sizeof visit);
        if (!memory_visit(memory, &visit, &visits[i], &outing->failure))
            break;
    }
    return true;
}

static bool lodge(struct outing *outing, struct guests *guests, const struct errand *errand,
                  struct error *error)
{
    struct guest *guest = find_guest(guests, errand->stay);

    if (guest && guest->is_out)
        return error_set(error, ERROR_BAD_MESSAGE, "two errands of one stay came at once");
    if (!guest && !(guest = add_guest(guests, errand, error)))
        return false;
    if (!errand->is_sandboxed)
        workshop_set_limit(guests->workshop, errand->kept_bytes);
    guest->is_out = true;
    outing->guest = guest;
    outing->call.stay = guest->stay;
    return true;
}

struct outing *outing_open(struct guests *guests, const struct link_message *received,
                           struct error *error)
{
    struct outing *outing = calloc(1, sizeof *outing);

    if (!outing) {
        (void)error_no_memory(error);
        return NULL;
    }
    outing->chore.run = run_as_chore;
    outing->is_in_line = errand_is_in_line(&received->body.order.errand);
    outing->report.id = received->body.order.id;
    if (unpack(outing, guests->memory, received, error) &&
        lodge(outing, guests, &received->body.order.errand, error))
        return outing;
    outing_free(outing);
    return NULL;
}

void outing_finish(struct guests *guests, struct outing *outing, struct report report,
                   struct channel *channel)
{
    struct guest *guest = outing->guest;

    stay_settle(guest->stay);
    guest->is_out = false;
    if (guest->stay->is_abandoned)
        remove_guest(guests, guest);
    if (report.outcome == ORDER_DONE)
        report.error = outing->failure;
    report.shelf_bytes = workshop_usage(guests->workshop).shelf_bytes;
    link_send_answer(channel, outing->is_in_line ? LINK_ANSWER : LINK_ASIDE, &report,
                     outing->call.answer.data, outing->call.answer.size);
    outing_free(outing);
}
