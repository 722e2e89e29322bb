/* Runs a user's kernel, in a sandbox: an errand aside builds it, and the next one launches it. */
#include "kernels/engine.h"

#include "kernels/runtime/segment.h"
#include "kernels/user/build.h"
#include "kernels/user/mmu.h"
#include "kernels/user/signature.h"

#include <stdlib.h>

struct state {
    cl_kernel kernel;
    cl_uint first; /* of its arguments, the one for the first parameter */
    cl_mem memory[LIMIT_PROCEDURE_OPERANDS];
};

static bool build(struct engine_call *call, struct error *error)
{
    const struct kernel_brief *brief = call->brief;
    struct state *state = call->stay->state = calloc(1, sizeof *state);

    if (!state)
        return error_no_memory(error);

    cl_program program = kernel_build(call, error);
    return program && (state->kernel = stay_kernel(call->stay, program, brief->entry, error)) &&
           signature_check(call->stay->device, state->kernel, brief, &state->first, error);
}

static char *first_byte(const struct host_operand *operand)
{
    return operand->bytes + operand->view.offset * (int64_t)dtype_size(operand->view.dtype);
}

static bool is_used_in_place(const struct engine_call *call, const struct host_operand *operand)
{
    return call->stay->device->info.memory_mode == MEMORY_ZERO_COPY &&
           (uintptr_t)first_byte(operand) % SEGMENT_PAGE_BYTES == 0;
}

/* An output is uploaded too, so that what the kernel leaves alone is the same on every device. */
static cl_mem bring(struct engine_call *call, const struct host_operand *operand,
                    struct error *error)
{
    uint64_t bytes = view_bytes(&operand->view);
    uint64_t offset;

    if (bytes > 0 && is_used_in_place(call, operand))
        return engine_wrap(call, first_byte(operand), bytes, &offset, error);

    cl_mem memory = stay_allocate(call->stay, MAX(bytes, 1), error);
    if (!memory || bytes == 0 || engine_upload(call, memory, 0, first_byte(operand), bytes, error))
        return memory;
    return NULL;
}

static bool send_home(struct engine_call *call, const struct host_operand *operand, cl_mem memory,
                      struct error *error)
{
    uint64_t bytes = view_bytes(&operand->view);

    return operand->access == ACCESS_READ || bytes == 0 || is_used_in_place(call, operand) ||
           engine_download(call, first_byte(operand), memory, 0, bytes, error);
}

static bool set_arguments(const struct state *state, const struct kernel_brief *brief,
                          struct error *error)
{
    for (cl_uint i = 0; i < brief->param_count; i++) {
        const struct kernel_param *param = &brief->params[i];
        struct argument argument = {param->size, param->kind == KERNEL_VALUE ? param->value : NULL};

        if (param->kind == KERNEL_ARRAY)
            argument = ARG(state->memory[param->operand]);

        cl_int status =
            clSetKernelArg(state->kernel, state->first + i, argument.size, argument.value);
        if (!opencl_check(status, "it does not suit the kernel", error)) {
            error->code = ERROR_BAD_ARGUMENT;
            return error_context(error, "params.%u", i);
        }
    }
    return true;
}

static bool launch(struct engine_call *call, cl_kernel kernel, struct error *error)
{
    const struct kernel_brief *brief = call->brief;
    cl_command_queue queue = engine_queue(call, error);
    size_t required[KERNEL_MOST_DIMENSIONS] = {0};
    cl_event event;

    for (int i = 0; i < brief->rank; i++)
        if (brief->global[i] == 0)
            return true;
    if (!queue)
        return false;
    clGetKernelWorkGroupInfo(kernel, call->stay->device->id, CL_KERNEL_COMPILE_WORK_GROUP_SIZE,
                             sizeof required, required, NULL);

    const size_t *local = brief->local[0] ? brief->local : required[0] ? required : NULL;
    cl_int status = clEnqueueNDRangeKernel(queue, kernel, (cl_uint)brief->rank, NULL, brief->global,
                                           local, 0, NULL, &event);
    if (opencl_check(status, "launching the kernel", error)) {
        launch_keep_event(call->launch, event);
        if (engine_wait(call, error))
            return true;
    }
    error->code = ERROR_KERNEL_FAILED;
    return false;
}

static bool execute(struct engine_call *call, struct error *error)
{
    struct state *state = call->stay->state;
    cl_mem record = NULL;

    for (size_t i = 0; i < call->visit_count; i++)
        if (!(state->memory[i] = bring(call, &call->visits[i], error)))
            return false;
    if (state->first > 0 && !(record = mmu_bind(call, state->kernel, state->memory, error)))
        return false;
    if (!set_arguments(state, call->brief, error) || !launch(call, state->kernel, error) ||
        (record && !mmu_check(call, record, error)))
        return false;
    for (size_t i = 0; i < call->visit_count; i++)
        if (!send_home(call, &call->visits[i], state->memory[i], error))
            return false;
    return true;
}

static bool run(struct engine_call *call, struct error *error)
{
    return call->is_aside ? build(call, error) : execute(call, error);
}

static void end(struct stay *stay)
{
    free(stay->state);
}

const struct engine kernel_engine = {run, end};
