/* CLBlast's float32 transpose, with the operand already on the device. */
#include "tests/bench/programs/contender.h"
#include "tests/bench/programs/opencl.h"

#include <clblast_c.h>

struct work {
    struct opencl opencl;
    size_t m, n;
    cl_mem a, b;
};

static void repeat(void *context, size_t count)
{
    struct work *work = context;

    while (count--)
        require(CLBlastSomatcopy(CLBlastLayoutRowMajor, CLBlastTransposeYes, work->m, work->n, 1,
                                 work->a, 0, work->n, work->b, 0, work->m, &work->opencl.queue,
                                 NULL) == CLBlastSuccess,
                "CLBlast failed");
    opencl_finish(&work->opencl);
}

int main(int argc, char **argv)
{
    require(argc == 6, "takes DEVICE M N A_FD B_FD");
    struct work work = {
        .opencl = opencl_open(argv[1]), .m = parse_count(argv[2]), .n = parse_count(argv[3])};
    size_t bytes = work.m * work.n * sizeof(float);

    work.a = opencl_buffer(&work.opencl, bytes, contender_map(argv[4], bytes));
    work.b = opencl_buffer(&work.opencl, bytes, NULL);
    contender_serve("CLBlast", repeat, &work);
    require(!clEnqueueReadBuffer(work.opencl.queue, work.b, CL_TRUE, 0, bytes,
                                 contender_map(argv[5], bytes), 0, NULL, NULL),
            "cannot read the result");
    opencl_close(&work.opencl);
    return 0;
}
