/* Launches a kernel that does nothing, and waits for it. */
#include "tests/bench/programs/contender.h"
#include "tests/bench/programs/opencl.h"

struct launch {
    struct opencl opencl;
    cl_kernel kernel;
};

static void launch_and_wait(void *context, size_t count)
{
    struct launch *launch = context;
    size_t one = 1;

    while (count--) {
        require(!clEnqueueNDRangeKernel(launch->opencl.queue, launch->kernel, 1, NULL, &one, &one,
                                        0, NULL, NULL),
                "cannot launch the kernel");
        opencl_finish(&launch->opencl);
    }
}

int main(int argc, char **argv)
{
    require(argc == 2, "takes DEVICE");
    struct launch launch = {.opencl = opencl_open(argv[1])};
    const char *source = "kernel void nothing(void) {}";
    cl_program program = clCreateProgramWithSource(launch.opencl.context, 1, &source, NULL, NULL);

    require(!clBuildProgram(program, 0, NULL, "", NULL, NULL), "cannot build the kernel");
    launch.kernel = clCreateKernel(program, "nothing", NULL);
    contender_serve("a launch", launch_and_wait, &launch);
    clReleaseKernel(launch.kernel);
    clReleaseProgram(program);
    opencl_close(&launch.opencl);
    return 0;
}
