#include "scheduler/plans/plan.h"

#include "scheduler/plans/fit.h"
#include "scheduler/region.h"

#include <stdlib.h>
#include <string.h>

static bool is_overwritten(const struct call *call, int input)
{
    const struct operand *read = &call->operands[input];

    for (int i = 0; i < op_get(call->op)->operand_count; i++) {
        const struct operand *written = &call->operands[i];

        if (read->access == ACCESS_READ && (written->access & ACCESS_WRITE) &&
            written->array == read->array &&
            region_overlaps(region_of_view(&read->view), region_of_view(&written->view)))
            return true;
    }
    return false;
}

/* Has the main pass read an input from a temporary. A copy is a transpose into a transposed view.
 */
static bool add_copy(struct plan *plan, int input, struct error *error)
{
    struct operand *operand = &plan->main.call.operands[input];
    int temporary = LIMIT_OPERANDS + (int)plan->copy_count;
    enum array_order order = view_is_dense(&operand->view, ORDER_F) ? ORDER_F : ORDER_C;
    struct view dense;

    if (!view_dense(&dense, operand->view.dtype, 2, operand->view.shape, order, error))
        return false;
    struct pass *copies = realloc(plan->copies, (plan->copy_count + 1) * sizeof *copies);
    if (!copies)
        return error_no_memory(error);
    plan->copies = copies;

    struct pass *copy = &copies[plan->copy_count++];
    *copy = (struct pass){.planner = &tiles_planner,
                          .arrays = {[TRANSPOSE_A] = input, [TRANSPOSE_B] = temporary}};
    call_init(&copy->call, OP_TRANSPOSE);
    copy->call.operands[TRANSPOSE_A] = (struct operand){.view = operand->view, .array = 1};
    copy->call.operands[TRANSPOSE_B] =
        (struct operand){.view = view_transposed(&dense), .array = 2};

    operand->view = dense;
    plan->main.arrays[input] = temporary;
    return call_check(&copy->call, error);
}

static bool is_square_in_place(const struct call *call)
{
    return call->params.in_place && call->extents[0] == call->extents[1];
}

bool plan_open(struct plan *plan, const struct call *call, struct error *error)
{
    *plan = (struct plan){.main = {.call = *call, .planner = &tiles_planner}};
    for (int i = 0; i < LIMIT_OPERANDS; i++)
        plan->main.arrays[i] = i;
    if (is_square_in_place(call)) {
        plan->main.planner = &mirror_planner;
        return true;
    }

    plan->main.call.params.in_place = false;
    for (int i = 0; i < op_get(call->op)->operand_count; i++) {
        if (is_overwritten(call, i) && !add_copy(plan, i, error)) {
            plan_close(plan);
            return false;
        }
    }
    return true;
}

void plan_close(struct plan *plan)
{
    free(plan->copies);
    plan->copies = NULL;
    plan->copy_count = 0;
}

uint64_t plan_temporary_bytes(const struct plan *plan, size_t copy)
{
    return view_bytes(&plan->copies[copy].call.operands[TRANSPOSE_B].view);
}

bool plan_is_empty(const struct plan *plan)
{
    const struct call *call = &plan->main.call;

    for (int i = 0; i < op_get(call->op)->operand_count; i++)
        if ((call->operands[i].access & ACCESS_WRITE) && view_count(&call->operands[i].view) > 0)
            return false;
    return true;
}

bool plan_is_repeatable(const struct plan *plan)
{
    const struct call *call = &plan->main.call;

    if (plan->copy_count > 0 || call->params.in_place)
        return false;

    /* What lies in an output's gaps goes to the device and back, so it is updated too. */
    for (int i = 0; i < op_get(call->op)->operand_count; i++) {
        const struct operand *operand = &call->operands[i];

        if (operand->access == ACCESS_UPDATE ||
            (operand->access == ACCESS_WRITE && !view_fills_region(&operand->view)))
            return false;
    }
    return true;
}

bool plan_can_split(const struct plan *plan)
{
    return plan->copy_count == 0 && plan->main.planner->split;
}

bool plan_replicates(const struct plan *plan, int operand)
{
    const struct op *op = op_get(plan->main.call.op);

    return !strchr(op->operands[operand].axes, op->axes[axes_of(&plan->main.call).order[0]]);
}

static struct pass *current_pass(struct plan *plan)
{
    return plan->current < plan->copy_count ? &plan->copies[plan->current] : &plan->main;
}

static void start_pass(struct pass *pass, struct lane *const *lanes, const double *shares,
                       size_t count)
{
    pass->frontier = pass->reserved = 0;
    for (size_t i = 0; i < count; i++)
        *lanes[i] = (struct lane){0};
    if (pass->planner->split)
        pass->planner->split(pass, lanes, shares, count);
}

void plan_start(struct plan *plan, struct lane *const *lanes, const double *shares, size_t count)
{
    plan->current = 0;
    start_pass(current_pass(plan), lanes, shares, count);
}

bool plan_has_next(const struct plan *plan, const struct lane *lane)
{
    return plan->current < plan->copy_count || plan->main.planner->has_next(&plan->main, lane);
}

void plan_next(struct plan *plan, struct lane *lane, const struct offer *offer, struct task *task)
{
    struct pass *pass = current_pass(plan);

    pass->planner->next(pass, lane, offer, task);
    memcpy(task->arrays, pass->arrays, sizeof task->arrays);
    task->scratch_bytes = fit_scratch(&task->call, offer);
    if (pass == &plan->main)
        return;

    task->is_final = false;
    if (!pass->planner->has_next(pass, lane)) {
        plan->current++;
        start_pass(current_pass(plan), &lane, (double[]){1}, 1);
    }
}
