#include "tests/bench/programs/opencl.h"

#include "tests/bench/programs/contender.h"

#include <string.h>

#define LIST_LIMIT 64

static cl_device_id find_device(const char *name)
{
    cl_platform_id platforms[LIST_LIMIT] = {0};

    clGetPlatformIDs(LIST_LIMIT, platforms, NULL);
    for (int p = 0; p < LIST_LIMIT && platforms[p]; p++) {
        cl_device_id devices[LIST_LIMIT] = {0};

        clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, LIST_LIMIT, devices, NULL);
        for (int d = 0; d < LIST_LIMIT && devices[d]; d++) {
            char text[1024] = "";

            clGetDeviceInfo(devices[d], CL_DEVICE_NAME, sizeof text - 1, text, NULL);
            if (strstr(text, name))
                return devices[d];
        }
    }
    fail("no OpenCL device has that name");
}

struct opencl opencl_open(const char *name)
{
    cl_device_id device = find_device(name);
    struct opencl opencl = {.context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL)};

    require(opencl.context, "cannot make an OpenCL context");
    opencl.queue = clCreateCommandQueue(opencl.context, device, 0, NULL);
    require(opencl.queue, "cannot make an OpenCL queue");
    return opencl;
}

void opencl_close(const struct opencl *opencl)
{
    clReleaseCommandQueue(opencl->queue);
    clReleaseContext(opencl->context);
}

cl_mem opencl_buffer(const struct opencl *opencl, size_t bytes, void *values)
{
    cl_mem_flags flags = CL_MEM_READ_WRITE | (values ? CL_MEM_COPY_HOST_PTR : 0);
    cl_mem buffer = clCreateBuffer(opencl->context, flags, bytes, values, NULL);

    require(buffer, "cannot make an OpenCL buffer");
    return buffer;
}

void opencl_finish(const struct opencl *opencl)
{
    require(clFinish(opencl->queue) == CL_SUCCESS, "an OpenCL command failed");
}
