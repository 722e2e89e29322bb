/* A simulated worker. It holds the scheduler to its side of proto/order.h. */
#include "tests/simulator/world.h"

#include "scheduler/region.h"

#include <stdlib.h>
#include <string.h>

#define MISS_RATE 0.2

#define HOP_SECONDS 10e-6
#define LAUNCH_SECONDS 8e-6
#define BUILD_SECONDS 0.01
#define RESTART_SECONDS 0.02
#define FAILING_DEATHS 3
#define GARBAGE 0xa5

enum stage { STAGE_UPLOAD, STAGE_COMPUTE, STAGE_DOWNLOAD, STAGE_REPORT };

/* An order, or else a build. It has one event pending, and stays listed until that has come. */
struct sim_order {
    struct list link;
    struct sim_worker *worker;
    bool is_void; /* its worker has died */
    bool is_build;
    enum stage stage;
    double ends[STAGE_REPORT + 1];
    struct order order;
    uint32_t *visited[LIMIT_OPERANDS];
    struct report report;
    struct transfer transfers[];
};

static int index_of(const struct world *world, const struct sim_worker *worker)
{
    return (int)(worker - world->workers);
}

/* Memory */

static uint32_t *home_elements(const struct world *world, struct home home, uint64_t end)
{
    const struct sim_array *array = world->segments[home.segment];

    world_require(world, array, "an order uses an array that was closed");
    world_require(world, end <= view_bytes(&array->view), "an order overruns its array");
    return array->elements;
}

static uint32_t *block_elements(const struct world *world, const struct sim_worker *worker,
                                struct block block, uint64_t end)
{
    world_require(world, worker->blocks[block.id].bytes == block.bytes,
                  "block %u was freed under an order", block.id);
    world_require(world, end <= block.bytes, "an order overruns block %u", block.id);
    return worker->blocks[block.id].elements;
}

static void make_block(struct world *world, struct sim_worker *worker, struct block block)
{
    if (block.id >= worker->block_capacity) {
        struct sim_block *blocks = world_allocate(world, (2 * block.id + 1) * sizeof *blocks);

        if (worker->blocks)
            memcpy(blocks, worker->blocks, worker->block_capacity * sizeof *blocks);
        free(worker->blocks);
        worker->blocks = blocks;
        worker->block_capacity = 2 * block.id + 1;
    }
    if (block.id == 0 || worker->blocks[block.id].bytes > 0)
        return;
    world_require(world, block.bytes <= worker->info.max_allocation, "a block is too large");
    worker->blocks[block.id].bytes = block.bytes;
    worker->block_bytes += block.bytes;
    if (world->has_data)
        worker->blocks[block.id].elements =
            memset(world_allocate(world, block.bytes), GARBAGE, block.bytes);
}

static void free_block(struct sim_worker *worker, size_t id)
{
    if (id >= worker->block_capacity)
        return;
    worker->block_bytes -= worker->blocks[id].bytes;
    free(worker->blocks[id].elements);
    worker->blocks[id] = (struct sim_block){0};
}

static void check_memory(const struct world *world, struct sim_worker *worker)
{
    world_require(world,
                  worker->block_bytes + worker->scratch_bytes + worker->unheld_bytes +
                          stays_bytes(worker, true) <=
                      worker->info.memory_bytes,
                  "the memory of %s is overdrawn", worker->info.id);
}

void visit_homes(const struct world *world, const struct decision *decision, uint32_t **memory)
{
    for (size_t i = 0; i < decision->order->errand.visit_count; i++) {
        const struct visit *visit = &decision->baggage.visits[i];
        struct region region = region_of_view(&visit->view);

        if (view_count(&visit->view) > 0)
            memory[visit->operand] =
                home_elements(world, visit->home, region.offset + region_span(region));
    }
}

static void allocate(struct world *world, struct sim_worker *worker, const struct sim_order *sim)
{
    for (int i = 0; i < LIMIT_OPERANDS; i++)
        make_block(world, worker, sim->order.bindings[i].block);
    for (size_t i = 0; i < sim->order.transfer_count; i++)
        make_block(world, worker, sim->transfers[i].block);
    worker->scratch_bytes = MAX(worker->scratch_bytes, sim->order.scratch_bytes);
    check_memory(world, worker);
}

/* Stages */

static void move(const struct world *world, const struct sim_order *sim, bool uploads)
{
    for (size_t i = 0; i < sim->order.transfer_count; i++) {
        const struct transfer *transfer = &sim->transfers[i];
        struct region at_home = transfer->region;
        uint64_t block_end =
            transfer->block_offset + (at_home.rows - 1) * transfer->block_pitch + at_home.width;

        if (transfer->is_upload != uploads)
            continue;

        char *home =
            (char *)home_elements(world, transfer->home, at_home.offset + region_span(at_home));
        char *block = (char *)block_elements(world, sim->worker, transfer->block, block_end);
        for (uint64_t row = 0; row < at_home.rows && world->has_data; row++) {
            char *here = home + at_home.offset + row * at_home.pitch;
            char *there = block + transfer->block_offset + row * transfer->block_pitch;

            memcpy(uploads ? there : here, uploads ? here : there, at_home.width);
        }
    }
}

void compute_call(const struct world *world, const struct call *call, uint32_t *const *memory)
{
    int output = op_get(call->op)->operand_count - 1;
    const struct view *a = &call->operands[0].view;
    const struct view *b = &call->operands[1].view;
    const struct view *out = &call->operands[output].view;
    int64_t columns = out->shape[1];
    uint32_t *results = world_allocate(world, view_bytes(out));

    for (int64_t at = 0; at < view_count(out); at++) {
        int64_t i = at / columns;
        int64_t j = at % columns;

        if (call->op == OP_TRANSPOSE)
            results[at] = memory[0][element_index(a, j, i)];
        if (call->op == OP_GEMM && call->params.beta.re != 0)
            results[at] = (uint32_t)call->params.beta.re * memory[output][element_index(out, i, j)];
        for (int64_t k = 0; call->op == OP_GEMM && k < a->shape[1]; k++)
            results[at] +=
                (memory[0][element_index(a, i, k)] | 1) * (memory[1][element_index(b, k, j)] >> 1);
    }
    for (int64_t at = 0; at < view_count(out); at++) {
        uint32_t *element = &memory[output][element_index(out, at / columns, at % columns)];

        if (call->operands[0].access == ACCESS_UPDATE) /* an exchange of two tiles */
            memory[0][element_index(a, at % columns, at / columns)] = *element;
        *element = results[at];
    }
    free(results);
}

static void compute(const struct world *world, const struct sim_order *sim)
{
    uint32_t unused = 0;
    uint32_t *memory[LIMIT_OPERANDS] = {&unused, &unused, &unused, &unused};

    for (int i = 0; i < op_get(sim->order.call.op)->operand_count; i++) {
        const struct binding *binding = &sim->order.bindings[i];
        struct region region = region_of_view(&sim->order.call.operands[i].view);
        uint64_t end = region.offset + region_span(region);

        if (end > 0 && sim->order.errand.visit_count > 0)
            memory[i] = sim->visited[i];
        else if (end > 0)
            memory[i] = binding->block.id ? block_elements(world, sim->worker, binding->block, end)
                                          : home_elements(world, binding->home, end);
    }
    if (world->has_data)
        compute_call(world, &sim->order.call, memory);
}

static void advance(struct world *world, void *subject)
{
    struct sim_order *sim = subject;
    int device = index_of(world, sim->worker);

    if (!sim->is_void && sim->stage < STAGE_REPORT) {
        if (sim->stage != STAGE_COMPUTE)
            move(world, sim, sim->stage == STAGE_UPLOAD);
        else if (sim->order.has_task)
            compute(world, sim);
        sim->stage++;
        world_at(world, sim->ends[sim->stage], advance, sim);
        return;
    }

    if (!sim->is_void && sim->is_build) {
        scheduler_device_prepared(world->scheduler, device, call_kind(&sim->order.call), NULL);
    } else if (!sim->is_void) {
        sim->worker->deaths_in_a_row = 0;
        if (sim->order.errand.stay)
            stay_return(sim->worker, sim->order.errand.stay, &sim->report);
        scheduler_device_report(world->scheduler, device, &sim->report);
    }
    list_remove(&sim->link);
    free(sim);
}

/* Orders */

static double vary(struct world *world, const struct sim_worker *worker, double seconds)
{
    return (LAUNCH_SECONDS + seconds) * (1 + worker->jitter * (2 * world_random(world) - 1));
}

static void time_stages(struct world *world, struct sim_order *sim)
{
    struct sim_worker *worker = sim->worker;
    struct report *report = &sim->report;
    double bytes[2] = {0};

    for (size_t i = 0; i < sim->order.transfer_count; i++)
        bytes[sim->transfers[i].is_upload] += (double)region_bytes(sim->transfers[i].region);
    if (bytes[true] > 0)
        report->upload.seconds = vary(world, worker, bytes[true] / worker->transfer_rate);
    if (bytes[false] > 0)
        report->download.seconds = vary(world, worker, bytes[false] / worker->transfer_rate);
    if (!sim->order.has_task)
        return;
    report->compute.seconds = vary(world, worker, call_work(&sim->order.call) / worker->flops);
    if (worker->slow_tasks > 0) {
        worker->slow_tasks--;
        report->compute.seconds *= 500;
    }
    worker->busy_seconds += report->compute.seconds;
    worker->longest_task = MAX(worker->longest_task, report->compute.seconds);
}

/* Each stage ends a tick after what it waits for, which fixes the order of their events. */
static void queue_stages(const struct world *world, struct sim_order *sim)
{
    const double tick = 1e-9;
    struct sim_worker *worker = sim->worker;
    const struct report *report = &sim->report;
    double ready = MAX(world->now + HOP_SECONDS, worker->upload_free) + report->upload.seconds;

    sim->ends[STAGE_UPLOAD] = worker->upload_free = ready + tick;
    ready = MAX(worker->upload_free, sim->order.after_downloads ? worker->download_free : 0);
    sim->ends[STAGE_COMPUTE] = worker->compute_free =
        MAX(ready, worker->compute_free) + report->compute.seconds + tick;
    sim->ends[STAGE_DOWNLOAD] = worker->download_free =
        MAX(worker->compute_free, worker->download_free) + report->download.seconds + tick;
    sim->ends[STAGE_REPORT] = worker->download_free + HOP_SECONDS;
}

static struct sim_order *add_order(struct world *world, struct sim_worker *worker, size_t transfers)
{
    struct sim_order *sim =
        world_allocate(world, sizeof *sim + transfers * sizeof(struct transfer));

    world_require(world, worker->is_up, "%s got work while it was down", worker->info.id);
    sim->worker = worker;
    sim->stage = STAGE_REPORT;
    list_append(&worker->orders, &sim->link);
    return sim;
}

static void die(struct world *world, void *worker)
{
    world_kill_worker(world, index_of(world, worker));
}

/* The call is in the brief, but the views of placed operands are in the order. */
static void read_brief(const struct world *world, struct sim_order *sim,
                       const struct decision *decision)
{
    sim->order.call = *(const struct call *)decision->baggage.brief;
    visit_homes(world, decision, sim->visited);
    if (sim->order.errand.visit_count == 0)
        memcpy(sim->order.call.operands, decision->order->call.operands,
               sizeof sim->order.call.operands);
}

static void take_order(struct world *world, struct sim_worker *worker,
                       const struct decision *decision)
{
    const struct order *order = decision->order;
    struct sim_order *sim = add_order(world, worker, order->transfer_count);

    sim->order = *order;
    sim->report.id = order->id;
    if (order->errand.stay)
        read_brief(world, sim, decision);
    for (size_t i = 0; i < order->transfer_count; i++)
        sim->transfers[i] = decision->transfers[i];
    if (worker->dies_on_every_order)
        world_at(world, world->now, die, worker);

    if (worker->is_skipping && order->epoch == worker->skipped_epoch) {
        sim->report.outcome = ORDER_SKIPPED;
    } else if (world_random(world) < worker->refusal_rate) {
        worker->is_skipping = true;
        worker->skipped_epoch = order->epoch;
        sim->report.outcome = ORDER_REFUSED;
        error_no_memory(&sim->report.error);
    } else if (order->errand.is_sole && world_random(world) < MISS_RATE) {
        worker->is_skipping = true;
        worker->skipped_epoch = order->epoch;
        sim->report.outcome = ORDER_MISSED;
    } else {
        allocate(world, worker, sim);
        time_stages(world, sim);
        sim->stage = STAGE_UPLOAD;
    }
    queue_stages(world, sim);
    world_at(world, sim->ends[sim->stage], advance, sim);
}

/* Life and death */

static void end_process(struct sim_worker *worker)
{
    list_for_each (sim, &worker->orders, struct sim_order, link)
        sim->is_void = true;
    for (size_t id = 0; id < worker->block_capacity; id++)
        free_block(worker, id);
    stays_perish(worker);
    worker->scratch_bytes = 0;
    worker->upload_free = worker->compute_free = worker->download_free = 0;
    worker->is_up = worker->is_skipping = false;
}

void worker_start(struct world *world, void *subject)
{
    struct sim_worker *worker = subject;
    int device = index_of(world, worker);

    if (worker->is_up || scheduler_device_facts(world->scheduler, device).state == DEVICE_DRAINED)
        return;
    worker->is_up = true;
    scheduler_device_up(world->scheduler, device, &worker->info);
}

/* The orders that were cut off have left whatever they had written so far. */
void world_kill_worker(struct world *world, int device)
{
    struct sim_worker *worker = &world->workers[device];
    struct error reason = {ERROR_DEVICE_FAILED, "the worker was killed"};

    if (!worker->is_up)
        return;
    end_process(worker);
    worker->deaths_in_a_row++;
    scheduler_device_down(world->scheduler, device, &reason,
                          worker->deaths_in_a_row >= FAILING_DEATHS);
    world_at(world, world->now + RESTART_SECONDS * (1 << MIN(worker->deaths_in_a_row - 1, 10)),
             worker_start, worker);
}

void worker_obey(struct world *world, const struct decision *decision)
{
    struct sim_worker *worker = &world->workers[decision->device];

    if (decision->kind == DECIDE_ORDER && decision->order->errand.stay)
        stay_depart(world, worker, &decision->order->errand);

    if (decision->kind == DECIDE_ORDER && errand_is_in_line(&decision->order->errand)) {
        take_order(world, worker, decision);
    } else if (decision->kind == DECIDE_ORDER) {
        check_memory(world, worker);
        stay_run_outside(world, worker, decision);
    } else if (decision->kind == DECIDE_END_STAY) {
        stay_finish(world, worker, decision->stay);
    } else if (decision->kind == DECIDE_PREPARE) {
        struct sim_order *sim = add_order(world, worker, 0);

        sim->is_build = true;
        sim->order.call = *decision->call;
        world_at(world, world->now + BUILD_SECONDS, advance, sim);
    } else if (decision->kind == DECIDE_FREE_BLOCK) {
        free_block(worker, decision->block);
    } else if (decision->kind == DECIDE_TRIM) {
        worker->scratch_bytes = worker->unheld_bytes = 0;
    } else {
        world_require(world, stays_are_ended(worker), "a drained device has stays");
        world_require(world, worker->block_bytes == 0, "a drained device holds blocks");
        end_process(worker);
        scheduler_device_down(world->scheduler, decision->device, NULL, false);
    }
}

void worker_close(struct world *world, int device)
{
    struct sim_worker *worker = &world->workers[device];

    end_process(worker);
    list_for_each (sim, &worker->orders, struct sim_order, link)
        free(sim);
    stays_close(worker);
    free(worker->blocks);
}
