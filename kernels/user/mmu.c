#include "kernels/user/mmu.h"

#include <inttypes.h>

/* The layout is that of hcd_stray in include/hcd_memory.cl. */
struct stray {
    cl_ulong address;
    cl_uint size, fault;
    cl_uint padding[28];
    cl_ulong zeros[512], sink[512];
};

size_t mmu_array_count(const struct kernel_brief *brief)
{
    size_t count = 0;

    for (size_t i = 0; i < brief->param_count; i++)
        count += brief->params[i].has_address;
    return count;
}

cl_mem mmu_bind(struct engine_call *call, cl_kernel kernel, const cl_mem *memory,
                struct error *error)
{
    static const struct stray clean;
    const struct kernel_brief *brief = call->brief;
    cl_mem record = stay_allocate(call->stay, sizeof clean, error);
    cl_ulong8 starts = {0}, sizes = {0};
    cl_uint writable = 0;
    struct argument arguments[MMU_ARGUMENTS] = {ARG(record), ARG(starts), ARG(sizes),
                                                ARG(writable)};
    struct argument *bases = &arguments[MMU_ARGUMENTS - MMU_ARRAYS];
    size_t count = 0;

    if (!record || !engine_upload(call, record, 0, &clean, sizeof clean, error))
        return NULL;
    for (size_t i = 0; i < brief->param_count; i++) {
        const struct kernel_param *param = &brief->params[i];

        if (!param->has_address)
            continue;
        starts.s[count] = param->address;
        sizes.s[count] = param->size;
        writable |= (cl_uint)(call->visits[param->operand].access != ACCESS_READ) << count;
        bases[count++] = ARG(memory[param->operand]);
    }
    while (count < MMU_ARRAYS)
        bases[count++] = ARG(record);

    for (cl_uint i = 0; i < MMU_ARGUMENTS; i++)
        if (!opencl_check(clSetKernelArg(kernel, i, arguments[i].size, arguments[i].value),
                          "passing HCD_SHARED, which must come first", error))
            return NULL;
    return record;
}

bool mmu_check(struct engine_call *call, cl_mem record, struct error *error)
{
    static const char *const faults[] = {"are outside the job's arrays", "are not aligned",
                                         "it may only read"};
    struct stray stray;

    if (!engine_download(call, &stray, record, 0, offsetof(struct stray, padding), error))
        return false;
    return stray.fault == 0 ||
           error_set(error, ERROR_BAD_INDEX,
                     "the kernel followed a pointer to %u bytes at address 0x%" PRIx64 ", which %s",
                     stray.size, (uint64_t)stray.address,
                     faults[(stray.fault - 1) % COUNT_OF(faults)]);
}
