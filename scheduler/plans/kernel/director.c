/* A user's kernel: one errand builds it, and a second runs it whole. */
#include "scheduler/plans/director.h"

#include "proto/ops/kernel.h"
#include "scheduler/plans/kernel/arguments.h"

#include <inttypes.h>
#include <stdlib.h>

/* For the record of a stray address, and for arrays without elements. */
#define SPARE_BYTES (64 * KIB)

/* A device that shares the host's memory works in place on what begins at a page. */
#define PAGE_BYTES (4 * KIB)

struct run {
    const struct procedure *procedure;
    int answers;
    struct assigned_operand visited[];
};

static bool check(struct procedure *procedure, struct error *error)
{
    if (!kernel_read_arguments(procedure, error))
        return false;

    const struct kernel_brief *brief = procedure->detail;
    double items = 1;
    for (int i = 0; i < brief->rank; i++)
        items *= (double)brief->global[i];
    for (size_t i = 0; i < procedure->operand_count; i++)
        procedure->traffic += (double)view_bytes(&procedure->operands[i].view);

    /* Most kernels do much more for each work-item than touch their arrays once. */
    procedure->traffic += 256 * items;
    procedure->is_sandboxed = procedure->is_user_code = true;
    return true;
}

static bool check_param(const struct kernel_param *param, const struct device_info *device,
                        struct error *error)
{
    if (dtype_is_double(param->dtype) && !device->has_doubles)
        return error_set(error, ERROR_NO_DEVICE, "%s has no double precision", device->id);
    if (param->kind == KERNEL_ARRAY && param->size > device->max_allocation)
        return error_set(error, ERROR_TOO_LARGE,
                         "it has %" PRIu64 " bytes, and %s allocates at most %" PRIu64, param->size,
                         device->id, device->max_allocation);
    return true;
}

static bool demand(const struct procedure *procedure, const struct device_info *device,
                   struct demand *demand, struct error *error)
{
    const struct kernel_brief *brief = procedure->detail;
    uint64_t group = 1;

    for (int i = 0; i < brief->rank; i++)
        group *= brief->local[i];
    if (group > device->max_work_group)
        return error_set(error, ERROR_NO_DEVICE,
                         "%s runs work-groups of at most %" PRIu64 " work-items, not %" PRIu64,
                         device->id, device->max_work_group, group);
    for (size_t i = 0; i < brief->param_count; i++)
        if (!check_param(&brief->params[i], device, error))
            return error_context(error, "params.%zu", i);

    demand->least_bytes = SPARE_BYTES;
    for (size_t i = 0; i < procedure->operand_count; i++) {
        const struct view *view = &procedure->operands[i].view;

        if (device->memory_mode != MEMORY_ZERO_COPY ||
            view->offset * dtype_size(view->dtype) % PAGE_BYTES != 0)
            demand->least_bytes += view_bytes(view);
    }
    return true;
}

static void *start(const struct procedure *procedure, const struct post *posts, size_t count,
                   struct error *error)
{
    struct run *run = calloc(1, sizeof *run + procedure->operand_count * sizeof *run->visited);

    (void)posts, (void)count;
    if (!run) {
        error_no_memory(error);
        return NULL;
    }
    run->procedure = procedure;
    for (size_t i = 0; i < procedure->operand_count; i++)
        run->visited[i] = (struct assigned_operand){(int)i, procedure->operands[i].access,
                                                    procedure->operands[i].view};
    return run;
}

/* The build visits nothing, so that one that fails leaves the outputs as they were. */
static enum cue next(void *state, size_t post, struct assignment *assignment)
{
    const struct run *run = state;
    const struct kernel_brief *brief = run->procedure->detail;

    (void)post;
    assignment->is_aside = run->answers == 0;
    assignment->brief = brief;
    assignment->brief_size = kernel_brief_size(brief->param_count, brief->source_size);
    assignment->visited = run->visited;
    assignment->visited_count = assignment->is_aside ? 0 : run->procedure->operand_count;
    return run->answers < 2 ? CUE_ERRAND : CUE_DONE;
}

static bool take(void *state, size_t post, const void *answer, size_t size, struct error *error)
{
    (void)post, (void)answer, (void)size, (void)error;
    ((struct run *)state)->answers++;
    return true;
}

const struct director kernel_director = {
    .check = check, .demand = demand, .start = start, .next = next, .take = take, .end = free};
