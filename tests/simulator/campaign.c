#include "tests/simulator/campaign.h"

#include "tests/simulator/world.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

#define DEVICES 16
#define USERS 10
#define LONGEST_CHAIN 6

static double processor_seconds(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

/* Two CPUs and fourteen GPUs over a 30-fold range, each up to twice off its claimed speed. */
static double add_devices(struct world *world)
{
    double total_flops = 0;

    for (int i = 0; i < DEVICES; i++) {
        double flops = 0.25e12 * pow(30, i / (DEVICES - 1.0));
        struct sim_worker *worker =
            i < 2 ? world_add_worker(world, CLASS_CPU, MEMORY_ZERO_COPY, 64 * GIB, flops)
                  : world_add_worker(world, CLASS_GPU, MEMORY_BUFFER, 4 * GIB, flops);

        worker->flops *= pow(2, 2 * world_random(world) - 1);
        total_flops += worker->flops;
    }
    return total_flops;
}

static void note_finish(struct world *world, struct sim_job *job)
{
    world_require(world, !job->facts.error.code, "a job failed: %s", job->facts.error.message);
    *(double *)job->context = world->now;
}

/* x = x * w, several times over. Only the last product comes home. Returns the chain's work. */
static double submit_chain(struct world *world, const struct campaign *campaign,
                           struct job_spec spec, struct sim_job *jobs, int length)
{
    int64_t n = 256 * (2 + world_below(world, 7));
    struct sim_array *weights = world_add_array(world, n, n);
    struct sim_array *x = world_add_array(world, n, n);

    for (int i = 0; i < length; i++) {
        struct sim_array *product = world_add_array(world, n, n);

        spec.keep = i < length - 1;
        if (campaign->is_round_robin)
            spec.devices = (uint64_t)1 << world->last_job_id % DEVICES;
        world_submit_gemm(world, &jobs[i], spec, x, weights, product);
        scheduler_array_close(world->scheduler, x->handle);
        x = product;
    }
    scheduler_array_close(world->scheduler, x->handle);
    scheduler_array_close(world->scheduler, weights->handle);
    return 2 * pow((double)n, 3) * length;
}

struct campaign_outcome campaign_run(struct campaign campaign)
{
    struct world world;
    int count = campaign.clients * campaign.jobs_each;
    double last_finish = 0;
    double work = 0;

    world_open(&world, campaign.seed, false);
    double flops = add_devices(&world);
    world_run(&world, world.now);

    struct sim_job *jobs = world_allocate(&world, count * sizeof *jobs);
    for (int i = 0; i < count; i++)
        jobs[i] = (struct sim_job){.on_finished = note_finish, .context = &last_finish};

    double start = world.now;
    double processor_start = processor_seconds();
    for (int client = 0; client < campaign.clients; client++) {
        struct job_spec spec = {.client = world_add_client(&world, client % USERS, 1),
                                .priority = PRIORITY_NORMAL};

        for (int done = 0, length; done < campaign.jobs_each; done += length) {
            length = 1 + (int)world_below(&world, MIN(LONGEST_CHAIN, campaign.jobs_each - done));
            work += submit_chain(&world, &campaign, spec, jobs + client * campaign.jobs_each + done,
                                 length);
        }
    }
    world_run(&world, INFINITY);
    world_require(&world, world.open_jobs == 0, "deadlock: %zu jobs are left", world.open_jobs);

    struct campaign_outcome outcome = {
        .makespan = last_finish - start,
        .lower_bound = work / flops,
        .decision_seconds = (processor_seconds() - processor_start) / (double)world.decisions,
    };
    world_close(&world);
    free(jobs);
    return outcome;
}
