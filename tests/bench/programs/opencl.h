/* A queue on one device, for the contenders that use OpenCL directly. */
#pragma once

#include <CL/cl.h>

struct opencl {
    cl_context context;
    cl_command_queue queue;
};

/* Opens the first device whose name holds `name`. */
struct opencl opencl_open(const char *name);
void opencl_close(const struct opencl *opencl);

/* `values` may be NULL. */
cl_mem opencl_buffer(const struct opencl *opencl, size_t bytes, void *values);
void opencl_finish(const struct opencl *opencl);
