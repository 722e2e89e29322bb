/* CLBlast in float32, with the operands, and GEMM's scratch memory, already on the device. */
#include "tests/bench/programs/opencl.h"
#include "tests/bench/programs/routine.h"

#include <clblast_c.h>

#define ROWS CLBlastLayoutRowMajor
#define PLAIN CLBlastTransposeNo

struct work {
    struct opencl opencl;
    enum routine routine;
    size_t n;
    cl_mem a, b, c, scratch;
};

static CLBlastStatusCode call(struct work *work)
{
    cl_command_queue *queue = &work->opencl.queue;
    cl_mem a = work->a, b = work->b, c = work->c;
    size_t n = work->n;

    switch (work->routine) {
    case AXPY:
        return CLBlastSaxpy(n * n, AXPY_ALPHA, a, 0, 1, c, 0, 1, queue, NULL);
    case DOT:
        return CLBlastSdot(n * n, c, 0, a, 0, 1, b, 0, 1, queue, NULL);
    case NRM2:
        return CLBlastSnrm2(n * n, c, 0, a, 0, 1, queue, NULL);
    case GEMV_N:
    case GEMV_T:
        return CLBlastSgemv(ROWS, work->routine == GEMV_T ? CLBlastTransposeYes : PLAIN, n, n, 1, a,
                            0, n, b, 0, 1, 0, c, 0, 1, queue, NULL);
    case GEMM:
        return CLBlastSgemmWithTempBuffer(ROWS, PLAIN, PLAIN, n, n, n, 1, a, 0, n, b, 0, n, 0, c, 0,
                                          n, queue, NULL, work->scratch);
    default:
        return CLBlastNotImplemented;
    }
}

static void repeat(void *context, size_t count)
{
    struct work *work = context;

    while (count--)
        require(call(work) == CLBlastSuccess, "CLBlast failed");
    opencl_finish(&work->opencl);
}

static void reset_output(const struct work *work, size_t bytes)
{
    require(!clEnqueueCopyBuffer(work->opencl.queue, work->b, work->c, 0, 0, bytes, 0, NULL, NULL),
            "cannot copy a buffer");
}

int main(int argc, char **argv)
{
    require(argc == 7, "takes ROUTINE DEVICE N A_FD B_FD C_FD");
    enum routine routine = parse_routine(argv[1]);
    struct opencl opencl = opencl_open(argv[2]);
    size_t n = parse_count(argv[3]);
    size_t bytes = n * n * sizeof(float);
    size_t result_bytes = routine_outputs(routine, n) * sizeof(float);
    size_t scratch_bytes = 0;

    if (routine == GEMM)
        CLBlastSGemmTempBufferSize(ROWS, PLAIN, PLAIN, n, n, n, 0, n, 0, n, 0, n, &opencl.queue,
                                   &scratch_bytes);
    struct work work = {
        .opencl = opencl,
        .routine = routine,
        .n = n,
        .a = opencl_buffer(&opencl, bytes, contender_map(argv[4], bytes)),
        .b = opencl_buffer(&opencl, bytes, contender_map(argv[5], bytes)),
        .c = opencl_buffer(&opencl, result_bytes, NULL),
        .scratch = scratch_bytes ? opencl_buffer(&opencl, scratch_bytes, NULL) : NULL,
    };

    reset_output(&work, result_bytes);
    contender_serve("CLBlast", repeat, &work);

    reset_output(&work, result_bytes);
    repeat(&work, 1);
    require(!clEnqueueReadBuffer(opencl.queue, work.c, CL_TRUE, 0, result_bytes,
                                 contender_map(argv[6], result_bytes), 0, NULL, NULL),
            "cannot read the result");
    opencl_close(&opencl);
    return 0;
}
