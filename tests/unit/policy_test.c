/* The scheduler's policies, in simulated time: shares, latency, placement and recovery. */
#include "scheduler/state.h"
#include "tests/simulator/campaign.h"
#include "tests/simulator/procedure.h"
#include "tests/simulator/world.h"

#include <math.h>
#include <setjmp.h>
#include <stdlib.h>

#include <cmocka.h>

#define MOST_STREAMS 4
#define MOST_DEPTH 64
#define CPU_FLOPS 200e9
#define GPU_FLOPS 40e12
#define THINK_SECONDS 100e-6

#define assert_between(value, low, high) assert_in_range(1e6 * (value), 1e6 * (low), 1e6 * (high))

/* A client that keeps `depth` products of one size under way, or sends them at random. */
struct stream {
    struct job_spec spec;
    int64_t n;
    int depth;
    double rate;
    bool reconnects; /* it is a new client for each job */
    struct sim_array *a;
    struct sim_array *c; /* the output of all its jobs, or NULL for a new one each time */
    struct sim_job jobs[MOST_DEPTH];
    struct sim_procedure procedures[MOST_DEPTH];
    struct {
        int done, failed, late; /* late is past 50 ms */
        int on_device[2];
        double compute_seconds;
    } tally;
};

struct scene {
    struct world world;
    struct stream streams[MOST_STREAMS];
    int stream_count;
};

static int open_scene(void **state)
{
    struct scene *scene = *state = test_calloc(1, sizeof *scene);

    world_open(&scene->world, 1, false);
    return 0;
}

static int close_scene(void **state)
{
    world_close(*state);
    test_free(*state);
    return 0;
}

static void send_job(struct world *world, void *subject)
{
    struct stream *stream = subject;
    struct sim_array *c = stream->c ? stream->c : world_add_array(world, stream->n, stream->n);
    struct sim_job *job = stream->jobs;

    while (job->handle)
        assert_true(++job < stream->jobs + MOST_DEPTH);
    if (stream->reconnects) {
        scheduler_client_close(world->scheduler, stream->spec.client);
        stream->spec.client = world_add_client(world, 0, 1);
    }
    scheduler_array_touched(stream->a->handle, &stream->a->view);
    world_submit_gemm(world, job, stream->spec, stream->a, stream->a, c);
    if (!stream->c)
        scheduler_array_close(world->scheduler, c->handle);
    if (stream->rate > 0)
        world_at(world, world->now - log(1 - world_random(world)) / stream->rate, send_job, stream);
}

static void count_job(struct world *world, struct sim_job *job)
{
    struct stream *stream = job->context;

    *(job->facts.error.code ? &stream->tally.failed : &stream->tally.done) += 1;
    stream->tally.late += job->facts.finished - job->facts.submitted > 0.050;
    stream->tally.compute_seconds += job->facts.compute_seconds;
    for (int i = 0; i < 2; i++)
        stream->tally.on_device[i] += (int)(job->facts.devices >> i & 1);
    if (stream->rate == 0)
        world_at(world, world->now + THINK_SECONDS, send_job, stream);
}

static struct stream *add_stream(struct scene *scene, int64_t n, int depth, uint32_t user,
                                 double user_weight)
{
    struct stream *stream = &scene->streams[scene->stream_count++];

    *stream = (struct stream){.n = n, .depth = depth, .a = world_add_array(&scene->world, n, n)};
    stream->spec.client = world_add_client(&scene->world, user, user_weight);
    stream->spec.priority = PRIORITY_NORMAL;
    for (int i = 0; i < MOST_DEPTH; i++)
        stream->jobs[i] = (struct sim_job){.on_finished = count_job, .context = stream};
    for (int i = 0; i < depth; i++)
        world_at(&scene->world, scene->world.now + 1e-3, send_job, stream);
    return stream;
}

static struct sim_worker *add_cpu(struct scene *scene)
{
    return world_add_worker(&scene->world, CLASS_CPU, MEMORY_ZERO_COPY, 64 * GIB, CPU_FLOPS);
}

/* Warms up, and then counts for as long again. */
static void measure(struct scene *scene, double seconds)
{
    world_run(&scene->world, scene->world.now + seconds);
    for (int i = 0; i < scene->stream_count; i++)
        scene->streams[i].tally = (struct stream){0}.tally;
    world_run(&scene->world, scene->world.now + seconds);
}

static double share_ratio(const struct stream *a, const struct stream *b)
{
    return a->tally.compute_seconds / b->tally.compute_seconds;
}

static void check_unequal_sizes_share_equally(struct scene *scene, int depth, bool chains)
{
    double sum = 0;
    double squares = 0;

    add_cpu(scene);
    for (int i = 0; i < 4; i++) {
        struct stream *stream = add_stream(scene, 256 << i, depth, 0, 1);

        stream->c = chains ? world_add_array(&scene->world, stream->n, stream->n) : NULL;
    }
    measure(scene, 5);
    for (int i = 0; i < 4; i++) {
        sum += scene->streams[i].tally.compute_seconds;
        squares += pow(scene->streams[i].tally.compute_seconds, 2);
    }
    assert_between(sum * sum / (4 * squares), 0.98, 1); /* Jain's index */
    assert_between(sum / 5, 0.8, 1.05);
}

static void pipelining_clients_share_equally(void **state)
{
    check_unequal_sizes_share_equally(*state, 4, false);
}

static void clients_with_chains_share_equally(void **state)
{
    check_unequal_sizes_share_equally(*state, 32, true);
}

static void clients_that_wait_for_each_result_share_equally(void **state)
{
    check_unequal_sizes_share_equally(*state, 1, false);
}

static void users_share_by_weight_whatever_their_connections(void **state)
{
    add_cpu(*state);
    struct stream *heavy = add_stream(*state, 1024, 3, 1, 2);
    struct stream *first = add_stream(*state, 512, 3, 2, 1);
    struct stream *second = add_stream(*state, 1024, 3, 2, 1);

    scheduler_client_set_weight(second->spec.client, 3);
    measure(*state, 10);
    assert_between(share_ratio(heavy, first), 8 * 0.9, 8 * 1.1);
    assert_between(share_ratio(second, first), 3 * 0.9, 3 * 1.1);
}

static void only_the_ratio_of_weights_matters(void **state)
{
    add_cpu(*state);
    struct stream *early = add_stream(*state, 2048, 2, 1, 100);
    struct stream *patient = add_stream(*state, 512, 1, 2, 100);

    measure(*state, 2);
    assert_between(share_ratio(patient, early), 0.8, 1.1);

    struct stream *late = add_stream(*state, 2048, 2, 3, 100);
    measure(*state, 1);
    assert_between(share_ratio(late, early), 0.8, 1.25);
}

/* Submits a long job as a new client of the stream's user, and cancels it once it is in line. */
static void submit_and_cancel(struct world *world, const struct stream *stream)
{
    struct job_spec spec = {.client = world_add_client(world, 0, 1), .priority = PRIORITY_NORMAL};
    struct sim_array *c = world_add_array(world, stream->n, stream->n);
    struct sim_job job = {0};

    world_submit_gemm(world, &job, spec, stream->a, stream->a, c);
    world_run(world, world->now);
    scheduler_job_stop(world->scheduler, job.handle, &(struct error){.code = ERROR_CANCELLED});
    world_run(world, world->now);
    assert_true(job.is_finished);
    scheduler_array_close(world->scheduler, c->handle);
    scheduler_client_close(world->scheduler, spec.client);
}

static void cancelled_jobs_hold_up_no_newcomer(void **state)
{
    add_cpu(*state);
    struct stream *early = add_stream(*state, 4096, 2, 0, 1);

    measure(*state, 1);
    for (int i = 0; i < 1000; i++)
        submit_and_cancel(*state, early);

    struct stream *small = add_stream(*state, 8, 0, 0, 1);
    send_job(*state, small);
    world_run(*state, ((struct world *)*state)->now + 0.050);
    assert_true(small->tally.done > 0);
}

static void a_client_pays_only_for_as_long_as_it_was_waited_for(void **state)
{
    struct world *world = *state;

    add_cpu(*state);
    struct stream *large = add_stream(*state, 16384, 1, 0, 1);
    struct stream *patient = add_stream(*state, 512, 1, 0, 1);
    const struct sched_device *device = world->scheduler->devices[0];

    /* Both stop while the device waits for the patient one, and come back much later. */
    double start = world->now;
    for (int step = 0; !device->held_for || !patient->jobs[0].handle; step++)
        world_run(world, start + step * 1e-4);
    large->jobs[0].on_finished = patient->jobs[0].on_finished = NULL;
    scheduler_job_stop(world->scheduler, large->jobs[0].handle,
                       &(struct error){.code = ERROR_CANCELLED});
    world_run(world, INFINITY);
    send_job(world, large);
    send_job(world, patient);
    world_run(world, world->now + 0.1);
    assert_true(patient->jobs[0].is_finished);
}

static void priorities_starve_nobody(void **state)
{
    add_cpu(*state);
    struct stream *high = add_stream(*state, 1024, 8, 0, 1);
    struct stream *low = add_stream(*state, 1024, 8, 0, 1);

    high->spec.priority = PRIORITY_HIGH;
    low->spec.priority = PRIORITY_LOW;
    measure(*state, 10);
    assert_between(share_ratio(high, low), 14, 18);
}

static void endless_newcomers_starve_nobody(void **state)
{
    add_cpu(*state);
    struct stream *steady = add_stream(*state, 2048, 2, 0, 1);

    add_stream(*state, 512, 8, 0, 1)->reconnects = true;
    measure(*state, 10);
    assert_between(steady->tally.compute_seconds / 10, 0.05, 0.6);
}

static void small_jobs_get_past_large_ones(void **state)
{
    struct sim_worker *cpu = add_cpu(*state);
    struct stream *large = add_stream(*state, 4096, 2, 0, 1);
    struct stream *small = add_stream(*state, 8, 1, 0, 1);

    small->rate = 100;
    measure(*state, 30);
    assert_in_range(small->tally.done, 2700, 3300);
    assert_int_equal(small->tally.late, 0);
    assert_between(large->tally.compute_seconds / 30, 0.95, 1.03);
    assert_between(cpu->longest_task, 0.005, 0.020);
}

static void a_large_job_is_split_by_speed(void **state)
{
    struct sim_worker *slow = add_cpu(*state);
    struct stream *stream = add_stream(*state, 4096, 1, 0, 1);

    add_cpu(*state)->flops = 3 * slow->flops;
    measure(*state, 10);
    assert_between(stream->tally.done * 2 * pow(4096, 3) / 10 / (4 * CPU_FLOPS), 0.9, 1.03);
}

static int jobs_done_on(int64_t n, uint64_t devices, double seconds)
{
    void *state;

    open_scene(&state);
    add_cpu(state)->flops *= 2;
    world_add_worker(state, CLASS_GPU, MEMORY_BUFFER, 16 * GIB, GPU_FLOPS)->transfer_rate = 10e9;

    struct stream *stream = add_stream(state, n, 1, 0, 1);
    stream->spec.devices = devices;
    measure(state, seconds);

    int done = stream->tally.done;
    close_scene(&state);
    return done;
}

static void placement_matches_the_best_device_at_every_size(void **state)
{
    (void)state;
    for (int64_t n = 16; n <= 8192; n += n / 2) {
        double seconds = n < 1024 ? 0.2 : 5;
        int on_cpu = jobs_done_on(n, 1, seconds);
        int on_gpu = jobs_done_on(n, 2, seconds);

        assert_between(jobs_done_on(n, 3, seconds) / (double)MAX(on_cpu, on_gpu), 0.93, 2);
    }
}

static void a_device_with_wrong_first_timings_regains_its_share(void **state)
{
    add_cpu(*state);
    add_cpu(*state)->slow_tasks = 10;
    struct stream *stream = add_stream(*state, 512, 4, 0, 1);

    measure(*state, 15);
    assert_between(stream->tally.on_device[1] / (double)stream->tally.done, 0.45, 0.55);
}

static void a_fast_device_with_wrong_first_timings_is_tried_again(void **state)
{
    add_cpu(*state);
    world_add_worker(*state, CLASS_GPU, MEMORY_BUFFER, 16 * GIB, GPU_FLOPS)->slow_tasks = 10;
    struct stream *stream = add_stream(*state, 1024, 1, 0, 1);

    measure(*state, 10);
    assert_between(stream->tally.on_device[1] / (double)stream->tally.done, 0.95, 1);
}

static void jobs_avoid_a_failing_device_until_it_is_well(void **state)
{
    struct scene *scene = *state;
    struct sim_worker *sick = add_cpu(scene);
    struct stream *stream = add_stream(scene, 512, 4, 0, 1);

    add_cpu(scene);
    sick->dies_on_every_order = true;
    world_run(&scene->world, scene->world.now + 3);
    assert_int_equal(scheduler_device_facts(scene->world.scheduler, 0).state, DEVICE_FAILING);
    assert_int_equal(stream->tally.failed, 0);
    assert_in_range(stream->tally.on_device[1], 1500, 3000);

    sick->dies_on_every_order = false;
    measure(scene, 10);
    assert_between(stream->tally.on_device[0] / (double)stream->tally.done, 0.45, 0.55);
}

static void jobs_fail_when_their_only_device_does(void **state)
{
    add_cpu(*state)->dies_on_every_order = true;
    struct stream *stream = add_stream(*state, 512, 4, 0, 1);

    measure(*state, 5);
    assert_int_equal(stream->tally.done, 0);
    assert_true(stream->tally.failed > 0);
}

static void a_chain_stays_with_its_data_and_leaves_no_gaps(void **state)
{
    struct world *world = *state;
    struct sim_job jobs[40] = {0};
    struct job_spec spec = {.client = world_add_client(world, 0, 1), .keep = true};
    struct sim_array *weights = world_add_array(world, 2048, 2048);
    struct sim_array *x = weights;
    double computing = 0;

    for (int i = 0; i < 2; i++)
        world_add_worker(world, CLASS_GPU, MEMORY_BUFFER, 16 * GIB, GPU_FLOPS);
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        struct sim_array *product = world_add_array(world, 2048, 2048);

        world_submit_gemm(world, &jobs[i], spec, x, weights, product);
        x = product;
    }
    world_run(world, world->now + 1);
    for (size_t i = 1; i < COUNT_OF(jobs); i++) {
        assert_int_equal(jobs[i].facts.devices, jobs[0].facts.devices);
        assert_int_equal(jobs[i].facts.uploaded_bytes + jobs[i].facts.downloaded_bytes, 0);
        computing += jobs[i].facts.compute_seconds;
    }
    assert_between(computing / (jobs[COUNT_OF(jobs) - 1].facts.finished - jobs[0].facts.finished),
                   0.99, 1.01);
}

static void no_early_trial_takes_a_chain_from_its_data(void **state)
{
    struct world *world = *state;
    struct sim_job jobs[20] = {0};
    struct job_spec spec = {.client = world_add_client(world, 0, 1), .keep = true};
    struct sim_array *weights = world_add_array(world, 256, 256);
    struct sim_array *x = weights;

    for (int i = 0; i < 2; i++)
        world_add_worker(world, CLASS_CPU, MEMORY_BUFFER, 16 * GIB, CPU_FLOPS);
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        struct sim_array *product = world_add_array(world, 256, 256);

        world_submit_gemm(world, &jobs[i], spec, x, weights, product);
        world_run(world, world->now + 1);
        assert_int_equal(jobs[i].facts.devices, jobs[0].facts.devices);
        x = product;
    }
}

static void submit_over(struct world *world, struct sim_job *job, struct job_spec spec,
                        struct sim_array *a, struct view view, struct sim_array *b)
{
    struct call call;
    struct error error;

    call_init(&call, OP_TRANSPOSE);
    call.operands[TRANSPOSE_A] = (struct operand){view_transposed(&view), .array = 1};
    call.operands[TRANSPOSE_B] = (struct operand){view, .array = 2};
    assert_true(call_check(&call, &error));
    spec.arrays[TRANSPOSE_A] = a->handle;
    spec.arrays[TRANSPOSE_B] = b->handle;
    spec.call = &call;
    world_submit(world, job, spec);
}

static void a_job_waits_only_for_the_last_writer_of_each_block(void **state)
{
    struct world *world = *state;
    struct sim_job jobs[201] = {0};
    struct job_spec spec = {.client = world_add_client(world, 0, 1), .devices = 1};
    struct sim_array *source = world_add_array(world, 8, 8);
    struct sim_array *blocks = world_add_array(world, 8, 8);
    int prerequisites = 0;

    add_cpu(*state);
    for (int i = 0; i < 200; i++) {
        struct view half = blocks->view;

        view_narrow(&half, 0, i % 2 ? 4 : 0, 4);
        submit_over(world, &jobs[i], spec, source, half, blocks);
    }
    world_submit_gemm(world, &jobs[200], spec, blocks, blocks, world_add_array(world, 8, 8));
    list_for_each (edge, &jobs[200].handle->prerequisites, struct edge, to_link)
        prerequisites++;
    assert_int_equal(prerequisites, 2);
}

static void many_clients_finish_near_the_lower_bound(void **state)
{
    struct campaign campaign = {.seed = 2, .clients = 100, .jobs_each = 100};
    struct campaign_outcome outcome = campaign_run(campaign);

    (void)state;
    assert_between(outcome.makespan / outcome.lower_bound, 1, 1.15);
    campaign.is_round_robin = true;
    assert_true(campaign_run(campaign).makespan > 1.15 * outcome.lower_bound);
}

static struct stream *add_procedures(struct scene *scene, int64_t n, int depth, uint32_t user,
                                     struct sim_procedure procedure)
{
    struct stream *stream = add_stream(scene, n, depth, user, 1);

    for (int i = 0; i < MOST_DEPTH; i++) {
        stream->procedures[i] = procedure;
        stream->jobs[i].procedure = &stream->procedures[i];
    }
    return stream;
}

static void procedures_share_equally_with_calls(void **state)
{
    add_cpu(*state);
    struct stream *calls = add_stream(*state, 2048, 2, 0, 1);
    struct stream *built_in =
        add_procedures(*state, 4096, 1, 1, (struct sim_procedure){.band_rows = 32});
    struct stream *sandboxed = add_procedures(
        *state, 4096, 3, 2, (struct sim_procedure){.is_sandboxed = true, .band_rows = 64});

    measure(*state, 100);
    assert_between(share_ratio(built_in, calls), 0.85, 1.15);
    assert_between(share_ratio(sandboxed, calls), 0.85, 1.15);
}

static void a_sandbox_that_never_answers_holds_up_nobody(void **state)
{
    add_cpu(*state);
    struct stream *endless = add_procedures(
        *state, 32768, 1, 0, (struct sim_procedure){.is_sandboxed = true, .band_rows = 32768});
    struct stream *calls = add_stream(*state, 512, 1, 0, 1);
    struct stream *sandboxed = add_procedures(
        *state, 512, 1, 0, (struct sim_procedure){.is_sandboxed = true, .band_rows = 512});

    measure(*state, 1);
    assert_int_equal(endless->tally.done, 0);
    assert_true(calls->tally.done > 100 && sandboxed->tally.done > 100);
}

static void small_grants_do_not_starve_a_large_one(void **state)
{
    add_cpu(*state);
    struct stream *small = add_procedures(
        *state, 1024, 8, 0, (struct sim_procedure){.least_share = 0.05, .band_rows = 256});
    struct stream *large = add_procedures(
        *state, 1024, 1, 1, (struct sim_procedure){.least_share = 0.9, .band_rows = 256});

    measure(*state, 5);
    assert_true(small->tally.done > 30 && large->tally.done > 30);
}

#define scene_test(test) cmocka_unit_test_setup_teardown(test, open_scene, close_scene)

int main(void)
{
    const struct CMUnitTest tests[] = {
        scene_test(pipelining_clients_share_equally),
        scene_test(clients_with_chains_share_equally),
        scene_test(clients_that_wait_for_each_result_share_equally),
        scene_test(users_share_by_weight_whatever_their_connections),
        scene_test(only_the_ratio_of_weights_matters),
        scene_test(cancelled_jobs_hold_up_no_newcomer),
        scene_test(a_client_pays_only_for_as_long_as_it_was_waited_for),
        scene_test(priorities_starve_nobody),
        scene_test(endless_newcomers_starve_nobody),
        scene_test(small_jobs_get_past_large_ones),
        scene_test(a_large_job_is_split_by_speed),
        cmocka_unit_test(placement_matches_the_best_device_at_every_size),
        scene_test(a_device_with_wrong_first_timings_regains_its_share),
        scene_test(a_fast_device_with_wrong_first_timings_is_tried_again),
        scene_test(jobs_avoid_a_failing_device_until_it_is_well),
        scene_test(jobs_fail_when_their_only_device_does),
        scene_test(a_chain_stays_with_its_data_and_leaves_no_gaps),
        scene_test(no_early_trial_takes_a_chain_from_its_data),
        scene_test(a_job_waits_only_for_the_last_writer_of_each_block),
        scene_test(procedures_share_equally_with_calls),
        scene_test(a_sandbox_that_never_answers_holds_up_nobody),
        scene_test(small_grants_do_not_starve_a_large_one),
        cmocka_unit_test(many_clients_finish_near_the_lower_bound),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
