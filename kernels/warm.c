#include "kernels/warm.h"

#include "kernels/runtime/program.h"

/* The most work-items along one dimension that PoCL still counts as a small grid. */
#define NARROW_ITEMS 65534

bool device_is_cpu(const struct device *device)
{
    return (device->type & ~(cl_device_type)CL_DEVICE_TYPE_DEFAULT) == CL_DEVICE_TYPE_CPU;
}

struct grid grid_folded(uint64_t groups, size_t local)
{
    uint64_t lines = CEIL_DIV(groups, NARROW_ITEMS / local);
    uint64_t planes = CEIL_DIV(lines, NARROW_ITEMS);

    return (struct grid){
        .groups = {CEIL_DIV(groups, lines), CEIL_DIV(lines, planes), planes},
        .local = {local, 1, 1},
    };
}

static cl_int run_one_group(cl_command_queue queue, cl_kernel kernel, size_t local,
                            const struct argument *arguments, size_t count)
{
    cl_int status = CL_SUCCESS;

    for (cl_uint i = 0; i < count && status == CL_SUCCESS; i++)
        status = clSetKernelArg(kernel, i, arguments[i].size, arguments[i].value);
    if (status == CL_SUCCESS)
        status = clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &local, &local, 0, NULL, NULL);
    return status == CL_SUCCESS ? clFinish(queue) : status;
}

bool kernel_warm(struct device *device, cl_kernel kernel, size_t local,
                 const struct argument *arguments, size_t count, struct error *error)
{
    if (!device_is_cpu(device))
        return true;

    cl_kernel clone = kernel_clone(kernel, error);
    cl_command_queue queue = clone ? device_new_queue(device, error) : NULL;
    bool is_warm = queue && opencl_check(run_one_group(queue, clone, local, arguments, count),
                                         "warming up a kernel", error);

    if (queue)
        clReleaseCommandQueue(queue);
    if (clone)
        clReleaseKernel(clone);
    return is_warm;
}
