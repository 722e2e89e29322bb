/* A procedure that does a product by bands of rows, each in an errand, after a build aside. */
#include "tests/simulator/procedure.h"

#include <stdlib.h>
#include <string.h>

struct run {
    const struct sim_procedure *sim;
    int64_t frontier;
    size_t built_count, post_count;
    struct run_post {
        bool has_built;
        struct call band;
        struct assigned_operand visited[GEMM_C + 1];
    } posts[];
};

static const struct sim_procedure *sim_of(const struct procedure *procedure)
{
    return procedure->detail;
}

static bool demand(const struct procedure *procedure, const struct device_info *device,
                   struct demand *demand, struct error *error)
{
    const struct sim_procedure *sim = sim_of(procedure);

    (void)error;
    demand->least_bytes = (uint64_t)(sim->least_share * (double)device->memory_bytes);
    demand->wanted_bytes = 2 * demand->least_bytes;
    for (int i = 0; i <= GEMM_C && sim->is_placed; i++)
        demand->placed_bytes += region_bytes(region_of_view(&procedure->operands[i].view));
    return true;
}

static bool is_one_errand(const struct procedure *procedure, const struct device_info *device)
{
    const struct sim_procedure *sim = sim_of(procedure);

    (void)device;
    return sim->is_placed && sim->band_rows >= sim->call.extents[GEMM_M];
}

static void *start(const struct procedure *procedure, const struct post *posts, size_t count,
                   struct error *error)
{
    struct run *run = calloc(1, sizeof *run + count * sizeof *run->posts);

    if (!run) {
        error_no_memory(error);
        return NULL;
    }
    run->sim = sim_of(procedure);
    run->post_count = count;
    if (count == 1 && posts->has_shelved && is_one_errand(procedure, posts->device))
        run->built_count = run->posts->has_built = true;
    return run;
}

static void assign_band(struct run *run, struct run_post *post, struct assignment *assignment)
{
    struct operand *operands = post->band.operands;
    int64_t rows = MIN(run->sim->band_rows, run->sim->call.extents[GEMM_M] - run->frontier);

    post->band = run->sim->call;
    view_narrow(&operands[GEMM_A].view, 0, run->frontier, rows);
    view_narrow(&operands[GEMM_C].view, 0, run->frontier, rows);
    run->frontier += rows;

    struct assigned_operand *assigned = run->sim->is_placed ? assignment->placed : post->visited;
    for (int i = 0; i <= GEMM_C; i++)
        assigned[i] = (struct assigned_operand){i, operands[i].access, operands[i].view};
    assignment->visited = post->visited;
    assignment->visited_count = run->sim->is_placed ? 0 : GEMM_C + 1;
    assignment->traffic = call_traffic(&post->band);
    assignment->brief = &post->band;
    assignment->brief_size = sizeof post->band;
}

/* No post begins before all have built, so that they depend on each other. */
static enum cue next(void *state, size_t index, struct assignment *assignment)
{
    struct run *run = state;

    if (!run->posts[index].has_built) {
        assignment->is_aside = true;
        return CUE_ERRAND;
    }
    if (run->built_count < run->post_count)
        return CUE_WAIT;
    if (run->frontier == run->sim->call.extents[GEMM_M])
        return CUE_DONE;
    assign_band(run, &run->posts[index], assignment);
    return CUE_ERRAND;
}

static bool take(void *state, size_t index, const void *answer, size_t size, struct error *error)
{
    struct run *run = state;

    (void)answer, (void)size, (void)error;
    run->built_count += !run->posts[index].has_built;
    run->posts[index].has_built = true;
    return true;
}

void sim_procedure_fill(struct sim_procedure *sim, struct job_spec *spec)
{
    static const struct director director = {.demand = demand,
                                             .start = start,
                                             .next = next,
                                             .take = take,
                                             .end = free,
                                             .is_one_errand = is_one_errand};

    sim->call = *spec->call;
    for (int i = 0; i <= GEMM_C; i++) {
        sim->operands[i] = (struct procedure_operand){.view = sim->call.operands[i].view,
                                                      .access = sim->call.operands[i].access};
        sim->arrays[i] = spec->arrays[i];
    }
    sim->procedure = (struct procedure){.operands = sim->operands,
                                        .operand_count = GEMM_C + 1,
                                        .is_sandboxed = sim->is_sandboxed,
                                        .spread = SPREAD_IF_FASTER,
                                        .traffic = call_traffic(&sim->call),
                                        .detail = sim};
    spec->call = NULL;
    spec->procedure = &sim->procedure;
    spec->procedure_arrays = sim->arrays;
    spec->director = &director;
}
