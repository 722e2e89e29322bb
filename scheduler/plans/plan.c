#include "scheduler/plans/plan.h"

#include "scheduler/plans/bands.h"
#include "scheduler/plans/fit.h"
#include "scheduler/plans/steps.h"
#include "scheduler/region.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

bool plan_fits(const struct call *call, const struct device_info *device, struct error *error)
{
    uint64_t size = dtype_size(call->dtype);
    uint64_t line_bytes = (uint64_t)call->extents[GEMM_K] * size;

    if (!dtype_is_half(call->operands[call_output(call)].view.dtype) ||
        device->memory_mode == MEMORY_ZERO_COPY ||
        (line_bytes <= device->max_allocation &&
         2 * line_bytes + size <= fit_copy_budget(device->memory_bytes)))
        return true;
    return error_set(error, ERROR_TOO_LARGE,
                     "%s has no room for a sum of %" PRId64
                     " products, which a %s result needs in one piece; pass a float32 c",
                     device->id, call->extents[GEMM_K], dtype_name(call->dtype));
}

static void choose_planner(struct pass *pass)
{
    const struct call *call = &pass->call;

    if (call->params.in_place)
        pass->planner = &mirror_planner;
    else if (call_family(call) == FAMILY_REDUCE)
        pass->planner = &sum_planner;
    else if (call->form.structure != STRUCTURE_GENERAL || call->form.storage != STORAGE_FULL)
        pass->planner = &blocks_planner;
    else
        pass->planner = &tiles_planner;
    pass->extent = pass->planner->extent ? pass->planner->extent(call) : 1;
}

/* Overlaps */

/* An output that may share memory with the operand, other than itself, or -1. */
static int overlapping_output(const struct call *call, int operand)
{
    const struct operand *used = &call->operands[operand];

    for (int i = 0; i <= call_output(call); i++) {
        const struct operand *written = &call->operands[i];

        if (i != operand && (written->access & ACCESS_WRITE) && written->array == used->array &&
            region_overlaps(region_of_view(&used->view), region_of_view(&written->view)))
            return i;
    }
    return -1;
}

/* A matrix is copied by a transpose into a transposed view. */
static bool make_copy(struct call *call, const struct view *from, const struct view *to,
                      struct error *error)
{
    call_init(call, from->rank == 1 ? OP_COPY : OP_TRANSPOSE);
    call->operands[0] = (struct operand){.view = *from, .array = 1};
    call->operands[1] = (struct operand){.view = view_transposed(to), .array = 2};
    return call_check(call, error);
}

/* Has the main pass read an input from a temporary. */
static bool add_copy(struct plan *plan, int input, struct error *error)
{
    struct view *view = &plan->main.call.operands[input].view;
    int temporary = LIMIT_OPERANDS + (int)plan->copy_count;
    enum array_order order = view_is_dense(view, ORDER_F) ? ORDER_F : ORDER_C;
    struct view dense;

    if (!view_dense(&dense, view->dtype, view->rank, view->shape, order, error))
        return false;
    struct pass *copies = realloc(plan->copies, (plan->copy_count + 1) * sizeof *copies);
    if (!copies)
        return error_no_memory(error);
    plan->copies = copies;

    struct pass *copy = &copies[plan->copy_count++];
    *copy = (struct pass){.arrays = {input, temporary}};
    if (!make_copy(&copy->call, view, &dense, error))
        return false;
    choose_planner(copy);
    *view = dense;
    plan->main.arrays[input] = temporary;
    return true;
}

static bool separate(struct plan *plan, const struct call *call, int operand, struct error *error)
{
    const struct op *op = op_get(call->op);
    int output = overlapping_output(call, operand);

    if (output < 0)
        return true;
    if (call->operands[operand].access == ACCESS_READ && call->operands[operand].view.rank <= 2)
        return add_copy(plan, operand, error);
    return error_set(error, ERROR_BAD_SHAPE,
                     "%s: %s may overlap %s, which is written; pass a copy of one of them",
                     op->name, op->operands[operand].name, op->operands[output].name);
}

/* Opening */

/* With a zero alpha, what is left of symm, trmm and trsm is to scale the output. */
static void simplify(struct pass *pass)
{
    struct call *call = &pass->call;
    int output = call_output(call);
    struct operand c = call->operands[output];
    struct params params = {.beta = call->params.beta, .precision = call->params.precision};

    if (!call_is_level3(call) || call_matrix(call) != GEMM_A || !scalar_is(call->params.alpha, 0))
        return;
    *call = (struct call){.op = OP_GEMM, .params = params, .dtype = c.view.dtype};
    call->operands[GEMM_A] =
        (struct operand){{c.view.dtype, 2, .shape = {c.view.shape[0], 0}}, .access = ACCESS_READ};
    call->operands[GEMM_B] =
        (struct operand){{c.view.dtype, 2, .shape = {0, c.view.shape[1]}}, .access = ACCESS_READ};
    call->operands[GEMM_C] = c;
    call_measure(call, call->extents);
    pass->arrays[GEMM_C] = output;
}

bool plan_open(struct plan *plan, const struct call *call, struct error *error)
{
    *plan = (struct plan){.main = {.call = *call}};
    for (int i = 0; i < LIMIT_OPERANDS; i++)
        plan->main.arrays[i] = i;
    if (call->is_idle)
        return true;

    plan->main.call.params.in_place &= call->extents[0] == call->extents[1];
    for (int i = 0; i <= call_output(call) && !plan->main.call.params.in_place; i++) {
        if (!separate(plan, call, i, error)) {
            plan_close(plan);
            return false;
        }
    }
    simplify(&plan->main);
    choose_planner(&plan->main);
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
    return view_bytes(&plan->copies[copy].call.operands[1].view);
}

bool plan_is_empty(const struct plan *plan)
{
    return plan->main.call.is_idle;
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
    return plan->copy_count == 0 && plan->main.extent > 1;
}

bool plan_replicates(const struct plan *plan, int operand)
{
    const struct call *call = &plan->main.call;
    const struct op *op = op_get(call->op);

    if (plan->main.planner == &blocks_planner)
        return call_matrix(call) == call_output(call)
                   ? operand != call_output(call)
                   : call_is_level3(call) && operand == call_matrix(call);
    return operand != call_matrix(call) &&
           !strchr(op->operands[operand].axes, op->axes[axes_of(call).order[0]]);
}

static struct pass *current_pass(struct plan *plan)
{
    return plan->current < plan->copy_count ? &plan->copies[plan->current] : &plan->main;
}

static void start_pass(struct pass *pass, struct lane *const *lanes, const double *shares,
                       size_t count)
{
    for (size_t i = 0; i < count; i++)
        *lanes[i] = (struct lane){0};
    bands_split(pass, lanes, shares, count);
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

    memcpy(task->arrays, pass->arrays, sizeof task->arrays);
    pass->planner->next(pass, lane, offer, task);
    task->scratch_bytes = fit_scratch(&task->call, offer);
    if (pass == &plan->main)
        return;

    task->is_final = false;
    if (!pass->planner->has_next(pass, lane)) {
        plan->current++;
        start_pass(current_pass(plan), &lane, (double[]){1}, 1);
    }
}

bool plan_companion(const struct plan *plan, const struct lane *lane, struct call *call)
{
    const struct call *whole = &plan->main.call;

    if (lane->descent.side == 0 || lane->descent.side >= whole->form.rows)
        return false;
    *call = steps_general_call(whole);
    return true;
}
