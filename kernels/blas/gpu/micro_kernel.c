#include "kernels/blas/gpu/micro_kernel.h"

#include "kernels/runtime/mailbox.h"

bool micro_kernel_enqueue(struct launch *launch, cl_kernel kernel, int64_t groups,
                          const struct argument *arguments, size_t count, struct error *error)
{
    struct grid grid = {.groups = {groups}, .local = {CREW}};

    return launch_kernel(launch, kernel, &grid, arguments, count, error);
}

bool micro_kernel_clear(struct launch *launch, const struct micro_kernel *kernel,
                        cl_ulong first_byte, cl_ulong words, struct error *error)
{
    struct argument arguments[] = {ARG(launch->device->scratch.memory), ARG(first_byte),
                                   ARG(words)};

    return micro_kernel_enqueue(launch, kernel->roles[ROLE_CLEAR], CEIL_DIV((int64_t)words, CREW),
                                arguments, COUNT_OF(arguments), error);
}

bool fallbacks_open(struct launch *launch, const struct micro_kernel *kernel, struct error *error)
{
    static const char *const paths[] = {"tf32x3", "ieee", "fp64-mma", NULL}; /* as in parts.cl */

    if (!kernel->falls_back || launch->fallback_paths)
        return true;
    launch->fallback_paths = paths;
    return micro_kernel_clear(launch, kernel, 0, 1, error);
}

bool fallbacks_read(struct launch *launch, struct error *error)
{
    if (!launch->fallback_paths)
        return true;

    cl_uint *word = mailbox_take(launch->device, error);
    launch->fell_back = word;
    return word &&
           launch_read(launch, launch->device->scratch.memory, 0, sizeof *word, word, error);
}

uint64_t scratch_room(const struct launch *launch)
{
    return MIN(launch->scratch_bytes, launch->device->info.max_allocation);
}
