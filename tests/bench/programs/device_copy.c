/* The driver's copy from one buffer on a device to another. */
#include "tests/bench/programs/contender.h"
#include "tests/bench/programs/opencl.h"

struct copy {
    struct opencl opencl;
    size_t bytes;
    cl_mem from, to;
};

static void copy_buffer(void *context, size_t count)
{
    struct copy *copy = context;

    while (count--)
        require(!clEnqueueCopyBuffer(copy->opencl.queue, copy->from, copy->to, 0, 0, copy->bytes, 0,
                                     NULL, NULL),
                "cannot copy a buffer");
    opencl_finish(&copy->opencl);
}

int main(int argc, char **argv)
{
    require(argc == 4, "takes DEVICE BYTES FROM_FD");
    struct copy copy = {.opencl = opencl_open(argv[1]), .bytes = parse_count(argv[2])};

    copy.from = opencl_buffer(&copy.opencl, copy.bytes, contender_map(argv[3], copy.bytes));
    copy.to = opencl_buffer(&copy.opencl, copy.bytes, NULL);
    contender_serve("clEnqueueCopyBuffer", copy_buffer, &copy);
    opencl_close(&copy.opencl);
    return 0;
}
