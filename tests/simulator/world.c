#include "tests/simulator/world.h"

#include "tests/simulator/procedure.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define IDLE_SECONDS 30

struct event {
    struct heap_node node;
    void (*act)(struct world *world, void *subject);
    void *subject;
};

void world_fail(const struct world *world, const char *format, ...)
{
    va_list arguments;

    fprintf(stderr, "seed %" PRIu64 " at %.6f s: ", world->seed, world->now);
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    abort();
}

void *world_allocate(const struct world *world, size_t bytes)
{
    void *memory = calloc(1, MAX(bytes, 1));

    world_require(world, memory, "out of memory");
    return memory;
}

double world_random(struct world *world)
{
    world->random_state = world->random_state * 6364136223846793005U + 1442695040888963407U;
    return (double)(world->random_state >> 24) * 0x1p-40;
}

int64_t world_below(struct world *world, int64_t bound)
{
    return (int64_t)(world_random(world) * (double)bound);
}

void world_at(struct world *world, double time, void (*act)(struct world *world, void *subject),
              void *subject)
{
    struct event *event = world_allocate(world, sizeof *event);

    *event = (struct event){.node.key = time, .act = act, .subject = subject};
    heap_insert(&world->events, &event->node);
}

/* Arrays */

static struct sim_array *make_array(struct world *world, int64_t rows, int64_t columns)
{
    struct sim_array *array = world_allocate(world, sizeof *array);
    struct error error;

    world_require(
        world,
        view_dense(&array->view, DTYPE_FLOAT32, 2, (int64_t[]){rows, columns}, ORDER_C, &error),
        "%s", error.message);
    if (world->has_data) {
        array->elements = world_allocate(world, view_bytes(&array->view));
        for (int64_t i = 0; i < rows * columns; i++)
            array->elements[i] = (uint32_t)world_below(world, UINT32_MAX);
    }
    if ((world->segment_count & (world->segment_count + 1)) == 0) {
        world->segments = realloc(world->segments, 2 * (world->segment_count + 1) * sizeof(void *));
        world_require(world, world->segments, "out of memory");
    }
    array->segment = (int)world->segment_count;
    world->segments[world->segment_count++] = array;
    world->open_arrays++;
    return array;
}

static void free_array(struct world *world, struct sim_array *array)
{
    world->segments[array->segment] = NULL;
    world->open_arrays--;
    free(array->elements);
    free(array);
}

static void *make_temporary(void *context, void *job_owner, uint64_t bytes, struct home *home,
                            struct error *error)
{
    struct sim_array *array = make_array(context, 1, (int64_t)(bytes / sizeof(uint32_t)));

    (void)job_owner, (void)error;
    *home = (struct home){.segment = array->segment};
    return array;
}

struct sim_array *world_add_array(struct world *world, int64_t rows, int64_t columns)
{
    struct sim_array *array = make_array(world, rows, columns);
    struct error error;

    array->handle = scheduler_array_open(world->scheduler, view_bytes(&array->view), array, &error);
    world_require(world, array->handle, "%s", error.message);
    scheduler_array_set_home(array->handle, (struct home){.segment = array->segment});
    return array;
}

/* Devices and clients */

struct sim_worker *world_add_worker(struct world *world, enum device_class class,
                                    enum memory_mode mode, uint64_t memory_bytes, double flops)
{
    struct sim_worker *worker = &world->workers[world->worker_count];
    double unit_flops = class == CLASS_CPU ? 50e9 : 200e9;
    struct error error;

    *worker = (struct sim_worker){.flops = flops, .transfer_rate = 25e9, .jitter = 0.05};
    worker->info = (struct device_info){.class = class,
                                        .memory_mode = mode,
                                        .memory_bytes = memory_bytes,
                                        .max_allocation = memory_bytes / 2,
                                        .compute_units = (int)ceil(flops / unit_flops),
                                        .clock_mhz = 1500,
                                        .vector_floats = 8};
    snprintf(worker->info.id, sizeof worker->info.id, "%s%d", device_class_name(class),
             world->worker_count++);
    list_init(&worker->orders);
    list_init(&worker->stays);
    world_require(world, scheduler_device_add(world->scheduler, &worker->info, &error), "%s",
                  error.message);
    world_at(world, world->now, worker_start, worker);
    return worker;
}

void world_resume(struct world *world, int device)
{
    scheduler_device_resume(world->scheduler, device);
    world_at(world, world->now + 1e-3, worker_start, &world->workers[device]);
}

struct sched_client *world_add_client(struct world *world, uint32_t user, double user_weight)
{
    struct error error;
    struct sched_client *client =
        scheduler_client_open(world->scheduler, user, user_weight, &error);

    world_require(world, client, "%s", error.message);
    return client;
}

/* Jobs */

static void adopt(struct world *world, struct sim_job *job, struct sched_job *handle,
                  const struct error *error)
{
    world_require(world, handle, "a job was refused: %s", error->message);
    job->handle = handle;
    job->is_finished = job->is_granted = false;
    world->open_jobs++;
}

void world_submit(struct world *world, struct sim_job *job, struct job_spec spec)
{
    struct error error;

    spec.id = ++world->last_job_id;
    spec.owner = job;
    adopt(world, job, scheduler_submit(world->scheduler, &spec, &error), &error);
}

void world_access(struct world *world, struct sim_job *job, struct sim_array *array,
                  const struct view *view, enum access access)
{
    struct error error;

    adopt(world, job, scheduler_access(world->scheduler, array->handle, view, access, job, &error),
          &error);
}

void world_submit_gemm(struct world *world, struct sim_job *job, struct job_spec spec,
                       struct sim_array *a, struct sim_array *b, struct sim_array *c)
{
    struct sim_array *arrays[] = {[GEMM_A] = a, [GEMM_B] = b, [GEMM_C] = c};
    struct call call;
    struct error error;

    call_init(&call, OP_GEMM);
    for (size_t i = 0; i < COUNT_OF(arrays); i++) {
        call.operands[i] = (struct operand){arrays[i]->view, .array = arrays[i]->segment + 1};
        spec.arrays[i] = arrays[i]->handle;
    }
    world_require(world, call_check(&call, &error), "%s", error.message);
    spec.call = &call;
    if (job->procedure)
        sim_procedure_fill(job->procedure, &spec);
    spec.devices = spec.devices ? spec.devices : UINT64_MAX;
    world_submit(world, job, spec);
}

void world_close_job(struct world *world, struct sim_job *job)
{
    scheduler_job_close(world->scheduler, job->handle, NULL);
    job->handle = NULL;
    world->open_jobs--;
}

static void finish_job(struct world *world, struct sim_job *job)
{
    world_require(world, job->handle && !job->is_finished, "a job finished twice");
    job->is_finished = true;
    job->facts = *scheduler_job_facts(job->handle);
    world_close_job(world, job);
    if (job->on_finished)
        job->on_finished(world, job);
}

/* There is no store here from which to put back what a job has written. */
static void load_job(struct world *world, void *subject)
{
    static const struct error unreadable = {ERROR_DATA_LOST, "its arrays cannot be loaded again"};
    struct sim_job *job = subject;

    if (job->handle && scheduler_job_facts(job->handle)->has_written)
        scheduler_job_stop(world->scheduler, job->handle, &unreadable);
    else if (job->handle)
        scheduler_job_loaded(world->scheduler, job->handle);
}

/* Running */

static void obey(struct world *world, const struct decision *decision)
{
    struct sim_job *job = decision->owner;

    switch (decision->kind) {
    case DECIDE_JOB_LOAD:
        world_at(world, world->now + 1e-3, load_job, job);
        break;
    case DECIDE_JOB_STARTED:
        world_require(world, !job->is_finished, "a job started after it finished");
        break;
    case DECIDE_JOB_GRANTED:
        job->is_granted = true;
        job->on_granted(world, job);
        break;
    case DECIDE_JOB_FINISHED:
        finish_job(world, job);
        break;
    case DECIDE_ARRAY_CLOSED:
        free_array(world, decision->owner);
        break;
    default:
        worker_obey(world, decision);
    }
}

void world_run(struct world *world, double until)
{
    for (;;) {
        struct decision decision;

        for (; scheduler_next(world->scheduler, &decision); world->decisions++)
            obey(world, &decision);

        struct heap_node *node = world->events.least;
        double deadline = scheduler_deadline(world->scheduler);
        double next = MIN(node ? node->key : INFINITY, deadline);
        if (isinf(next) || next > until)
            return;

        world_require(world, deadline > world->now, "the scheduler's deadline has passed");
        scheduler_set_time(world->scheduler, world->now = next);
        if (node && node->key == next) {
            struct event event = *CONTAINER_OF(node, struct event, node);

            heap_remove(&world->events, node);
            free(node);
            event.act(world, event.subject);
        }
    }
}

void world_open(struct world *world, uint64_t seed, bool has_data)
{
    struct scheduler_options options = {
        .idle_seconds = IDLE_SECONDS, .context = world, .make_temporary = make_temporary};
    struct error error;

    *world = (struct world){
        .seed = seed, .random_state = seed * 0x9e3779b97f4a7c15U, .now = 1, .has_data = has_data};
    world->scheduler = scheduler_open(&options, &error);
    world_require(world, world->scheduler, "%s", error.message);
    scheduler_set_time(world->scheduler, world->now);
}

void world_close(struct world *world)
{
    scheduler_close(world->scheduler);
    for (struct heap_node *node; (node = world->events.least);) {
        heap_remove(&world->events, node);
        free(node);
    }
    for (int i = 0; i < world->worker_count; i++)
        worker_close(world, i);
    for (size_t i = 0; i < world->segment_count; i++)
        if (world->segments[i])
            free_array(world, world->segments[i]);
    free(world->segments);
}
