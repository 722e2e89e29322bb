#include "kernels/launch.h"

#include "kernels/runtime/pages.h"
#include "kernels/runtime/program.h"
#include "kernels/warm.h"

#include <string.h>

/* Only the first and the latest event are kept: the queue runs in order. */
void launch_keep_event(struct launch *launch, cl_event event)
{
    if (launch->last && launch->last != launch->first)
        clReleaseEvent(launch->last);
    if (!launch->first)
        launch->first = event;
    launch->last = event;
    launch->after.count = 0;
}

bool launch_kernel(struct launch *launch, cl_kernel kernel, const struct grid *grid,
                   const struct argument *arguments, size_t count, struct error *error)
{
    size_t global[3] = {0};
    cl_uint rank = 0;
    bool needs_event = !launch->first || !launch->is_followed;
    cl_event event;

    for (cl_uint i = 0; i < count; i++) {
        cl_int status = clSetKernelArg(kernel, i, arguments[i].size, arguments[i].value);
        if (!opencl_check(status, "setting it", error))
            return error_context(error, "kernel argument %u", i);
    }
    for (; rank < COUNT_OF(global) && grid->groups[rank] > 0; rank++)
        global[rank] = grid->groups[rank] * grid->local[rank];
    if (programs_note_launch(launch->device->programs, kernel, global, grid->local))
        launch->was_cold = true;

    cl_int status = clEnqueueNDRangeKernel(
        launch_queue(launch), kernel, rank, NULL, global, grid->local, launch->after.count,
        wait_list_events(&launch->after), needs_event ? &event : NULL);
    if (!opencl_check(status, "launching a kernel", error))
        return false;
    if (needs_event)
        launch_keep_event(launch, event);
    return true;
}

bool kernel_fits(const struct device *device, cl_kernel kernel, size_t items, struct error *error)
{
    size_t limit;
    cl_int status = clGetKernelWorkGroupInfo(kernel, device->id, CL_KERNEL_WORK_GROUP_SIZE,
                                             sizeof limit, &limit, NULL);

    if (!opencl_check(status, "asking for a kernel's work-group size", error))
        return false;
    return limit >= items ||
           error_set(error, ERROR_DEVICE_FAILED,
                     "a kernel needs %zu work-items, but the device runs %zu", items, limit);
}

bool launch_read(struct launch *launch, cl_mem memory, size_t offset, size_t bytes, void *into,
                 struct error *error)
{
    cl_event event;
    cl_int status =
        clEnqueueReadBuffer(launch_queue(launch), memory, CL_FALSE, offset, bytes, into,
                            launch->after.count, wait_list_events(&launch->after), &event);

    if (!opencl_check(status, "reading from the device", error))
        return false;
    launch_keep_event(launch, event);
    return true;
}

void launch_drop_scratch(struct device *device)
{
    if (!device->scratch.memory)
        return;
    clFinish(device->compute);
    clReleaseMemObject(device->scratch.memory);
    device->scratch = (struct scratch){0};
}

/* At least doubles it, since each change waits for the device. */
static bool grow_scratch(struct launch *launch, uint64_t bytes, struct error *error)
{
    struct device *device = launch->device;
    uint64_t limit = MIN(launch->scratch_bytes, device->info.max_allocation);
    uint64_t size = MAX(MAX(bytes, 1), MIN(2 * device->scratch.bytes, limit));
    cl_int status;

    launch_drop_scratch(device);
    cl_mem memory = device_is_cpu(device) && size >= HUGE_PAGE_BYTES / 2
                        ? pages_buffer(device, size, &status)
                        : clCreateBuffer(device->context, CL_MEM_READ_WRITE, size, NULL, &status);
    if (!opencl_check(status, "allocating it", error))
        return error_context(error, "%s of working memory", text_bytes(size).text);
    device->scratch = (struct scratch){.memory = memory, .bytes = size};
    launch->was_cold = true;
    return true;
}

void scratch_forget(struct scratch *scratch)
{
    memset(scratch->note, 0, sizeof scratch->note);
}

struct scratch *launch_scratch(struct launch *launch, uint64_t bytes, struct error *error)
{
    struct scratch *scratch = &launch->device->scratch;

    if (bytes > launch->scratch_bytes) {
        error_format(error, ERROR_OUT_OF_MEMORY, "the task needs %s of working memory, but has %s",
                     text_bytes(bytes).text, text_bytes(launch->scratch_bytes).text);
        return NULL;
    }
    if ((!scratch->memory || scratch->bytes < bytes) && !grow_scratch(launch, bytes, error))
        return NULL;
    if (scratch->job != launch->job)
        scratch_forget(scratch);
    scratch->job = launch->job;
    return scratch;
}

bool launch_reserve(struct launch *launch, struct error *error)
{
    return launch_scratch(launch, MIN(launch->scratch_bytes, launch->device->info.max_allocation),
                          error);
}

void launch_name_path(const struct launch *launch, char path[PATH_NAME_BYTES])
{
    if (launch->path)
        text_append(path, PATH_NAME_BYTES, "%s", launch->path);
    for (int i = 0; launch->fell_back && launch->fallback_paths[i]; i++)
        if (*launch->fell_back >> i & 1)
            text_append(path, PATH_NAME_BYTES, "+%s", launch->fallback_paths[i]);
}

bool launch_finish(struct launch *launch, double *seconds, struct error *error)
{
    *seconds = 0;
    if (!launch->first)
        return true;
    bool is_done = opencl_check(clWaitForEvents(1, &launch->last), "running a kernel", error);
    if (is_done)
        *seconds = opencl_seconds(launch->first, launch->last);
    if (launch->last != launch->first)
        clReleaseEvent(launch->last);
    clReleaseEvent(launch->first);
    launch->first = launch->last = NULL;
    return is_done;
}
