/*
 * Stands between a worker and OpenCL, and makes the nth call go wrong.
 *
 * All the workers of a test share the file `faults` beside their program, which is a struct plan.
 * Calls that only release or retain are left alone: nothing can be done about their failure.
 */
#include <CL/cl.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum fault {
    FAULT_ONCE,
    FAULT_PROCESS, /* and all the process's later calls, as after a stray write on a GPU */
    FAULT_DEVICE,  /* and all later calls of any process, until the plan changes */
    FAULT_SLEEP,   /* it never returns */
    FAULT_SPIN,    /* it works for `amount` milliseconds first */
};

struct plan {
    _Atomic int64_t countdown;     /* the call that takes it to 0 goes wrong */
    _Atomic int64_t fault, amount; /* for a failure, the amount is its status */
    char victim[64];
};

static struct plan *plan;
static atomic_bool is_broken;

__attribute__((constructor)) static void find_plan(void)
{
    char path[PATH_MAX + sizeof "faults"];

    if (!realpath("/proc/self/exe", path))
        abort();
    memcpy(strrchr(path, '/'), "/faults", sizeof "/faults");
    int fd = open(path, O_RDWR | O_CLOEXEC);
    plan = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (plan == MAP_FAILED)
        abort();
    close(fd);
}

static int64_t milliseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static bool should_fail(const char *name)
{
    int64_t left = --plan->countdown;

    if (left != 0)
        return is_broken || (left < 0 && plan->fault == FAULT_DEVICE);
    snprintf(plan->victim, sizeof plan->victim, "%s", name);
    is_broken = plan->fault == FAULT_PROCESS;
    while (plan->fault == FAULT_SLEEP)
        pause();
    if (plan->fault != FAULT_SPIN)
        return true;
    for (int64_t end = milliseconds() + plan->amount; milliseconds() < end;)
        continue;
    return false;
}

/* Every argument of these calls travels as one word, so one signature can pass them all on. */
#define WORDS                                                                                 \
    void *a, void *b, void *c, void *d, void *e, void *f, void *g, void *h, void *i, void *j, \
        void *k, void *l, void *m, void *n

#define INTERPOSE(name, failure)                               \
    intptr_t faulty_##name(WORDS) __asm__(#name);              \
    intptr_t faulty_##name(WORDS)                              \
    {                                                          \
        intptr_t (*real)(WORDS);                               \
                                                               \
        if (should_fail(#name))                                \
            return failure;                                    \
        *(void **)&real = dlsym(RTLD_NEXT, #name);             \
        return real(a, b, c, d, e, f, g, h, i, j, k, l, m, n); \
    }

static intptr_t no_object(cl_int *status)
{
    if (status)
        *status = (cl_int)plan->amount;
    return 0;
}

#define GIVES_STATUS(name) INTERPOSE(name, plan->amount)
#define GIVES_OBJECT(name, status) INTERPOSE(name, no_object(status))

GIVES_OBJECT(clCreateBuffer, e)
GIVES_OBJECT(clCreateCommandQueue, d)
GIVES_OBJECT(clCreateContext, f)
GIVES_OBJECT(clCreateKernel, c)
GIVES_OBJECT(clCreateProgramWithBinary, g)
GIVES_OBJECT(clCreateProgramWithSource, e)
GIVES_OBJECT(clEnqueueMapBuffer, j)
GIVES_OBJECT(clSVMAlloc, NULL)
GIVES_STATUS(clBuildProgram)
GIVES_STATUS(clEnqueueBarrierWithWaitList)
GIVES_STATUS(clEnqueueCopyBuffer)
GIVES_STATUS(clEnqueueFillBuffer)
GIVES_STATUS(clEnqueueMarkerWithWaitList)
GIVES_STATUS(clEnqueueMigrateMemObjects)
GIVES_STATUS(clEnqueueNDRangeKernel)
GIVES_STATUS(clEnqueueReadBuffer)
GIVES_STATUS(clEnqueueReadBufferRect)
GIVES_STATUS(clEnqueueSVMMemcpy)
GIVES_STATUS(clEnqueueUnmapMemObject)
GIVES_STATUS(clEnqueueWriteBuffer)
GIVES_STATUS(clEnqueueWriteBufferRect)
GIVES_STATUS(clFinish)
GIVES_STATUS(clFlush)
GIVES_STATUS(clGetDeviceIDs)
GIVES_STATUS(clGetDeviceInfo)
GIVES_STATUS(clGetEventInfo)
GIVES_STATUS(clGetEventProfilingInfo)
GIVES_STATUS(clGetKernelInfo)
GIVES_STATUS(clGetKernelWorkGroupInfo)
GIVES_STATUS(clGetPlatformIDs)
GIVES_STATUS(clGetPlatformInfo)
GIVES_STATUS(clGetProgramInfo)
GIVES_STATUS(clSetEventCallback)
GIVES_STATUS(clSetKernelArg)
GIVES_STATUS(clSetMemObjectDestructorCallback)
GIVES_STATUS(clWaitForEvents)
