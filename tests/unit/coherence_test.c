/*
 * Seeded random workloads through the real scheduler, on simulated devices that compute real
 * values.
 *
 * Afterwards the jobs are replayed one by one in the order of submission, and whatever a client
 * read must match. The world itself checks memory limits and the lifetimes of blocks and homes.
 * HCD_SEEDS sets how many workloads run.
 */
#include "tests/simulator/procedure.h"
#include "tests/simulator/world.h"

#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define ARRAYS 4
#define CLIENTS 3
#define STEPS 120
#define SIDE 24
#define ELEMENTS (SIDE * SIDE)

/* A job, or a host access through operand 0. */
struct step {
    struct sim_job job;
    bool is_access;
    struct call call;
    int arrays[LIMIT_OPERANDS];
    struct sim_procedure procedure;
    struct step *after;
    uint32_t values[ELEMENTS]; /* that an access read or wrote */
};

struct trial {
    struct world world;
    bool has_faults;
    struct sim_array *arrays[ARRAYS];
    struct sched_client *clients[CLIENTS];
    struct step steps[STEPS + ARRAYS];
    int step_count;
    uint32_t expected[ARRAYS][ELEMENTS];
    bool is_undefined[ARRAYS][ELEMENTS];
};

static struct trial *trial_of(struct world *world)
{
    return CONTAINER_OF(world, struct trial, world);
}

static bool chance(struct world *world, double probability)
{
    return world_random(world) < probability;
}

static int64_t random_size(struct world *world)
{
    return chance(world, 0.3) ? SIDE : chance(world, 0.03) ? 0 : 1 + world_below(world, SIDE);
}

/* Mostly a block of the array; sometimes with another pitch, with gaps, mirrored or transposed. */
static struct view random_view(struct world *world, int64_t rows, int64_t columns)
{
    if (chance(world, 0.15)) {
        struct view view = random_view(world, columns, rows);
        return view_transposed(&view);
    }

    int64_t step = 2 * columns <= SIDE && chance(world, 0.2) ? 2 : 1;
    int64_t pitch =
        chance(world, 0.8) ? SIDE : columns * step + world_below(world, SIDE - columns * step + 1);
    int64_t slack = ELEMENTS - MAX(rows - 1, 0) * pitch - MAX(columns - 1, 0) * step;
    struct view view = {
        DTYPE_FLOAT32, 2, world_below(world, slack), {rows, columns}, {pitch, step}};

    for (int i = 0; i < 2; i++) {
        if (view.shape[i] > 0 && chance(world, 0.1)) {
            view.offset += (view.shape[i] - 1) * view.strides[i];
            view.strides[i] = -view.strides[i];
        }
    }
    return view;
}

static void set_operand(struct world *world, struct step *step, int operand, int64_t rows,
                        int64_t columns)
{
    step->arrays[operand] = (int)world_below(world, ARRAYS);
    step->call.operands[operand] =
        (struct operand){random_view(world, rows, columns), .array = step->arrays[operand] + 1};
}

static void random_call(struct world *world, struct step *step)
{
    int64_t m = random_size(world);
    int64_t n = chance(world, 0.3) ? m : random_size(world);
    int64_t k = random_size(world);
    struct error error;

    call_init(&step->call, chance(world, 0.6) ? OP_GEMM : OP_TRANSPOSE);
    if (step->call.op == OP_GEMM) {
        step->call.params.beta.re = chance(world, 0.3) ? 3 : 0;
        set_operand(world, step, GEMM_A, m, k);
        set_operand(world, step, GEMM_B, k, n);
        set_operand(world, step, GEMM_C, m, n);
    } else {
        set_operand(world, step, TRANSPOSE_A, m, n);
        set_operand(world, step, TRANSPOSE_B, n, m);
        if ((m == n || view_is_dense(&step->call.operands[0].view, ORDER_C)) &&
            chance(world, 0.5)) {
            step->arrays[TRANSPOSE_B] = step->arrays[TRANSPOSE_A];
            step->call.operands[TRANSPOSE_B] = step->call.operands[TRANSPOSE_A];
        }
    }
    world_require(world, call_check(&step->call, &error), "%s", error.message);
}

static void make_procedure(struct world *world, struct step *step, struct job_spec *spec)
{
    struct sim_procedure *procedure = &step->procedure;
    bool has_room = true;

    if (step->call.op != OP_GEMM || step->call.is_idle ||
        step->arrays[GEMM_C] == step->arrays[GEMM_A] ||
        step->arrays[GEMM_C] == step->arrays[GEMM_B])
        return;
    for (int i = 0; i < world->worker_count; i++)
        has_room &= world->workers[i].info.memory_bytes >= 16 * KIB || !(spec->devices >> i & 1);
    procedure->is_sandboxed = chance(world, 0.4);
    procedure->is_placed = has_room && !procedure->is_sandboxed && chance(world, 0.8);
    procedure->least_share = world_random(world) * (procedure->is_placed ? 0.5 : 0.9);
    procedure->band_rows = chance(world, 0.3) ? SIDE : 1 + world_below(world, SIDE);
    sim_procedure_fill(procedure, spec);
}

static void submit_job(struct trial *trial, struct step *step)
{
    struct world *world = &trial->world;
    struct step *earlier = &trial->steps[world_below(world, trial->step_count)];
    struct job_spec spec = {.call = &step->call};

    random_call(world, step);
    for (int i = 0; i < op_get(step->call.op)->operand_count; i++)
        spec.arrays[i] = trial->arrays[step->arrays[i]]->handle;
    spec.client = trial->clients[world_below(world, CLIENTS)];
    spec.devices = 1 + world_below(world, (1 << world->worker_count) - 1);
    spec.force_split = chance(world, 0.3);
    spec.priority = (enum priority)world_below(world, PRIORITY_COUNT);
    spec.keep = chance(world, 0.5);
    spec.is_durable = spec.is_gated = chance(world, 0.1);
    if (earlier->job.handle && !earlier->is_access) {
        step->after = earlier;
        spec.after = &earlier->job.handle;
        spec.after_count = 1;
    }
    if (chance(world, 0.5))
        make_procedure(world, step, &spec);
    world_submit(world, &step->job, spec);
}

/* The client takes its time, so that a job that does not wait for it is caught. */
static void use_and_release(struct world *world, void *subject)
{
    struct step *step = subject;
    const struct operand *operand = &step->call.operands[0];
    uint32_t *home = trial_of(world)->arrays[step->arrays[0]]->elements;
    int64_t columns = operand->view.shape[1];

    for (int64_t at = 0; at < view_count(&operand->view); at++) {
        uint32_t *element = &home[element_index(&operand->view, at / columns, at % columns)];

        if (operand->access == ACCESS_WRITE)
            *element = (uint32_t)world_below(world, UINT32_MAX);
        step->values[at] = *element;
    }
    world_close_job(world, &step->job);
}

static void hold(struct world *world, struct sim_job *job)
{
    world_at(world, world->now + 2e-3 * world_random(world), use_and_release,
             CONTAINER_OF(job, struct step, job));
}

static void submit_access(struct trial *trial, struct step *step, enum access access)
{
    step->is_access = true;
    step->job.on_granted = hold;
    step->call.operands[0].access = access;
    world_access(&trial->world, &step->job, trial->arrays[step->arrays[0]],
                 &step->call.operands[0].view, access);
}

static void resume(struct world *world, void *worker)
{
    world_resume(world, (int)((struct sim_worker *)worker - world->workers));
}

static void disturb(struct trial *trial)
{
    static const struct error cancelled = {ERROR_CANCELLED, "cancelled"};
    struct world *world = &trial->world;
    int device = (int)world_below(world, world->worker_count);
    int64_t age = world_below(world, MIN(trial->step_count, 8));
    struct step *recent = &trial->steps[trial->step_count - 1 - age];

    if (chance(world, 0.03)) {
        scheduler_device_drain(world->scheduler, device);
        world_at(world, world->now + 0.05 * world_random(world), resume, &world->workers[device]);
    }
    if (trial->has_faults && chance(world, 0.04))
        world_kill_worker(world, device);
    if (trial->has_faults && recent->job.handle && !recent->is_access && chance(world, 0.08))
        scheduler_job_stop(world->scheduler, recent->job.handle, &cancelled);
}

static void take_step(struct world *world, void *subject)
{
    struct trial *trial = subject;
    struct step *step = &trial->steps[trial->step_count++];

    if (chance(world, 0.7)) {
        submit_job(trial, step);
    } else {
        set_operand(world, step, 0, random_size(world), random_size(world));
        submit_access(trial, step, chance(world, 0.5) ? ACCESS_READ : ACCESS_WRITE);
    }
    disturb(trial);
    if (trial->step_count < STEPS)
        world_at(world, world->now + (chance(world, 0.6) ? 0 : 0.03 * world_random(world)),
                 take_step, trial);
}

static void set_up(struct trial *trial)
{
    struct world *world = &trial->world;

    for (int64_t left = 1 + world_below(world, 4); left > 0; left--) {
        enum memory_mode mode = chance(world, 0.25) ? MEMORY_ZERO_COPY : MEMORY_BUFFER;
        enum device_class class = chance(world, 0.7) ? CLASS_DSP : CLASS_GPU;
        uint64_t memory_bytes = KIB << world_below(world, 7);
        struct sim_worker *worker =
            world_add_worker(world, class, mode, memory_bytes, 1e6 * pow(100, world_random(world)));

        worker->transfer_rate = 1e6 * pow(100, world_random(world));
        worker->jitter = 0.9;
        worker->refusal_rate = trial->has_faults && chance(world, 0.5) ? 0.02 : 0;
    }
    for (int i = 0; i < CLIENTS; i++)
        trial->clients[i] = world_add_client(world, i / 2, 1);
    for (int i = 0; i < ARRAYS; i++) {
        trial->arrays[i] = world_add_array(world, SIDE, SIDE);
        memcpy(trial->expected[i], trial->arrays[i]->elements, sizeof trial->expected[i]);
    }
}

/* The replay */

static void check_reads(struct trial *trial, const struct step *step, int operand)
{
    const struct view *view = &step->call.operands[operand].view;
    int array = step->arrays[operand];

    for (int64_t at = 0; at < view_count(view); at++) {
        int64_t index = element_index(view, at / view->shape[1], at % view->shape[1]);

        world_require(&trial->world, !trial->is_undefined[array][index],
                      "step %td read what a failed job left half written", step - trial->steps);
        world_require(
            &trial->world, !step->is_access || step->values[at] == trial->expected[array][index],
            "step %td read a stale or wrong element %td", step - trial->steps, (ptrdiff_t)index);
    }
}

static void note_writes(struct trial *trial, const struct step *step, int operand, bool succeeded)
{
    const struct view *view = &step->call.operands[operand].view;

    for (int64_t at = 0; at < view_count(view); at++) {
        int64_t index = element_index(view, at / view->shape[1], at % view->shape[1]);

        trial->is_undefined[step->arrays[operand]][index] = !succeeded;
        if (step->is_access)
            trial->expected[step->arrays[operand]][index] = step->values[at];
    }
}

static bool replay(struct trial *trial, const struct step *step)
{
    const struct job_facts *facts = &step->job.facts;
    bool succeeded = facts->error.code == ERROR_NONE;
    uint32_t *memory[LIMIT_OPERANDS];

    world_require(&trial->world, succeeded || trial->has_faults, "step %td failed: %s",
                  step - trial->steps, facts->error.message);
    if (succeeded && step->after)
        world_require(&trial->world,
                      !step->after->job.facts.error.code &&
                          step->after->job.facts.finished <= facts->finished,
                      "step %td did not wait for the job that it comes after", step - trial->steps);
    for (int i = 0; i < LIMIT_OPERANDS; i++) {
        memory[i] = trial->expected[step->arrays[i]];
        if (succeeded && (step->call.operands[i].access & ACCESS_READ))
            check_reads(trial, step, i);
    }
    for (int i = 0; i < LIMIT_OPERANDS; i++)
        if ((succeeded || facts->has_written) && (step->call.operands[i].access & ACCESS_WRITE))
            note_writes(trial, step, i, succeeded);
    if (succeeded && !step->is_access)
        compute_call(&trial->world, &step->call, memory);
    return succeeded;
}

/* Returns how many steps succeeded. */
static int run_trial(struct trial *trial)
{
    struct world *world = &trial->world;
    int successes = 0;

    set_up(trial);
    world_at(world, world->now, take_step, trial);
    world_run(world, INFINITY);
    world_require(world, world->open_jobs == 0, "deadlock: %zu jobs never finished",
                  world->open_jobs);
    for (int i = 0; i < world->worker_count; i++) {
        const struct sim_worker *worker = &world->workers[i];

        world_require(world, list_empty(&worker->stays), "a stay was never ended");
        world_require(world,
                      worker->block_bytes + worker->scratch_bytes + worker->unheld_bytes == 0,
                      "an idle device kept its memory");
    }

    for (int i = 0; i < ARRAYS; i++) {
        struct step *step = &trial->steps[trial->step_count++];

        step->arrays[0] = i;
        step->call.operands[0].view = trial->arrays[i]->view;
        submit_access(trial, step, ACCESS_READ);
        scheduler_array_close(world->scheduler, trial->arrays[i]->handle);
    }
    world_run(world, INFINITY);
    world_require(world, world->open_arrays == 0, "an array was never let go");
    for (int i = 0; i < trial->step_count; i++)
        successes += replay(trial, &trial->steps[i]);
    return successes;
}

/* The fraction of steps that succeeded. */
static double run_trials(bool has_faults)
{
    const char *setting = getenv("HCD_SEEDS");
    uint64_t seeds = setting ? strtoull(setting, NULL, 10) : 300;
    double successes = 0;

    for (uint64_t seed = 1; seed <= seeds; seed++) {
        struct trial *trial = test_calloc(1, sizeof *trial);

        trial->has_faults = has_faults;
        world_open(&trial->world, seed, true);
        successes += run_trial(trial);
        world_close(&trial->world);
        test_free(trial);
    }
    return successes / (double)(seeds * (STEPS + ARRAYS));
}

static void every_job_gives_the_sequential_result(void **state)
{
    (void)state;
    assert_true(run_trials(false) == 1);
}

static void faults_never_give_a_wrong_result(void **state)
{
    double succeeded = run_trials(true);

    (void)state;
    print_message("%.0f%% of the steps succeeded\n", 100 * succeeded);
    assert_true(succeeded > 0.2 && succeeded < 0.95); /* both outcomes were put to the test */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(faults_never_give_a_wrong_result),
        cmocka_unit_test(every_job_gives_the_sequential_result),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
