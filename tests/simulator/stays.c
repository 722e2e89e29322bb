/* A simulated worker's stays and sandboxes. It holds the scheduler to proto/errand.h. */
#include "tests/simulator/world.h"

#include <stdlib.h>

#define ASIDE_SECONDS 0.005

struct sim_stay {
    struct list link;
    struct sim_worker *worker;
    struct errand errand; /* the last */
    bool is_away, is_ended;
    bool is_void; /* its worker has died */

    /* Of an errand that is not in line. */
    struct call band;
    uint32_t *memory[LIMIT_OPERANDS];
    struct report report;
};

static struct sim_stay *find_stay(struct sim_worker *worker, uint64_t id)
{
    list_for_each (stay, &worker->stays, struct sim_stay, link)
        if (stay->errand.stay == id)
            return stay;
    return NULL;
}

/* Half of what a built-in stay is granted goes on the shelf, unless it only uses that. */
static uint64_t goods_bytes(const struct sim_stay *stay)
{
    const struct errand *errand = &stay->errand;

    return errand->is_sandboxed || errand->is_sole || stay->is_void ? 0 : errand->grant_bytes / 2;
}

static void settle(struct sim_stay *stay)
{
    if (!stay->is_ended || stay->is_away)
        return;
    stay->worker->unheld_bytes += goods_bytes(stay);
    list_remove(&stay->link);
    free(stay);
}

uint64_t stays_bytes(struct sim_worker *worker, bool with_sandboxes)
{
    uint64_t bytes = 0;

    list_for_each (stay, &worker->stays, struct sim_stay, link)
        if (!stay->is_void && (with_sandboxes || !stay->errand.is_sandboxed))
            bytes += stay->errand.grant_bytes;
    return bytes;
}

void stay_depart(struct world *world, struct sim_worker *worker, const struct errand *errand)
{
    struct sim_stay *stay = find_stay(worker, errand->stay);

    if (!stay) {
        stay = world_allocate(world, sizeof *stay);
        stay->worker = worker;
        list_append(&worker->stays, &stay->link);
    }
    world_require(world, !stay->is_away, "a stay has two errands at once");
    world_require(world, !stay->is_ended && !stay->is_void, "a stay goes on after its end");
    stay->errand = *errand;
    stay->is_away = true;
    if (errand->is_sandboxed)
        return;

    uint64_t held = stays_bytes(worker, false);
    world_require(world, held <= errand->kept_bytes, "the stays may not keep their grants");
    worker->unheld_bytes = MIN(worker->unheld_bytes, errand->kept_bytes - held);
}

void stay_return(struct sim_worker *worker, uint64_t id, struct report *report)
{
    report->shelf_bytes = worker->unheld_bytes;
    list_for_each (stay, &worker->stays, struct sim_stay, link)
        report->shelf_bytes += goods_bytes(stay);

    struct sim_stay *stay = find_stay(worker, id);
    stay->is_away = false;
    settle(stay);
}

static void answer(struct world *world, void *subject)
{
    struct sim_stay *stay = subject;
    struct sim_worker *worker = stay->worker;
    struct report report = stay->report;
    bool is_void = stay->is_void;

    if (!is_void && world->has_data && stay->errand.visit_count > 0)
        compute_call(world, &stay->band, stay->memory);
    stay_return(worker, stay->errand.stay, &report);
    if (!is_void)
        scheduler_device_report(world->scheduler, (int)(worker - world->workers), &report);
}

void stay_run_outside(struct world *world, struct sim_worker *worker,
                      const struct decision *decision)
{
    const struct errand *errand = &decision->order->errand;
    struct sim_stay *stay = find_stay(worker, errand->stay);
    double seconds = ASIDE_SECONDS * world_random(world);

    stay->report = (struct report){.id = decision->order->id};
    if (errand->brief_size > 0) {
        stay->band = *(const struct call *)decision->baggage.brief;
        seconds = stay->report.compute.seconds = call_work(&stay->band) / worker->flops;
    }
    visit_homes(world, decision, stay->memory);
    if (errand->is_sandboxed && world_random(world) < worker->refusal_rate) {
        stay->report.outcome = world_random(world) < 0.5 ? ORDER_REFUSED : ORDER_DONE;
        error_format(&stay->report.error, ERROR_KERNEL_FAILED, "the sandbox died");
    }
    world_at(world, world->now + seconds, answer, stay);
}

void stay_finish(struct world *world, struct sim_worker *worker, uint64_t id)
{
    struct sim_stay *stay = find_stay(worker, id);

    world_require(world, stay && !stay->is_ended, "a stay was ended that is not there");
    stay->is_ended = true;
    settle(stay);
}

bool stays_are_ended(struct sim_worker *worker)
{
    list_for_each (stay, &worker->stays, struct sim_stay, link)
        if (!stay->is_ended || (stay->is_away && !stay->is_void))
            return false;
    return true;
}

void stays_perish(struct sim_worker *worker)
{
    list_for_each (stay, &worker->stays, struct sim_stay, link) {
        stay->is_void |= !stay->errand.is_sandboxed;
        stay->is_away &= !errand_is_in_line(&stay->errand);
        settle(stay);
    }
    worker->unheld_bytes = 0;
}

void stays_close(struct sim_worker *worker)
{
    list_for_each (stay, &worker->stays, struct sim_stay, link)
        free(stay);
}
