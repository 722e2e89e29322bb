/* CLBlast's float32 GEMM, with the operands and its scratch memory already on the device. */
#include "tests/bench/programs/contender.h"
#include "tests/bench/programs/opencl.h"

#include <clblast_c.h>

struct product {
    struct opencl opencl;
    size_t n;
    cl_mem a, b, c, scratch;
};

static void multiply(void *context, size_t count)
{
    struct product *product = context;
    size_t n = product->n;

    while (count--)
        require(CLBlastSgemmWithTempBuffer(
                    CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, n, n, n, 1,
                    product->a, 0, n, product->b, 0, n, 0, product->c, 0, n, &product->opencl.queue,
                    NULL, product->scratch) == CLBlastSuccess,
                "CLBlast failed");
    opencl_finish(&product->opencl);
}

int main(int argc, char **argv)
{
    require(argc == 6, "takes DEVICE N A_FD B_FD C_FD");
    struct opencl opencl = opencl_open(argv[1]);
    size_t n = parse_count(argv[2]);
    size_t bytes = n * n * sizeof(float);
    size_t scratch_bytes = 0;
    void *c = contender_map(argv[5], bytes);

    CLBlastSGemmTempBufferSize(CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, n, n,
                               n, 0, n, 0, n, 0, n, &opencl.queue, &scratch_bytes);
    struct product product = {
        .opencl = opencl,
        .n = n,
        .a = opencl_buffer(&opencl, bytes, contender_map(argv[3], bytes)),
        .b = opencl_buffer(&opencl, bytes, contender_map(argv[4], bytes)),
        .c = opencl_buffer(&opencl, bytes, c),
        .scratch = scratch_bytes ? opencl_buffer(&opencl, scratch_bytes, NULL) : NULL,
    };

    contender_serve("CLBlast", multiply, &product);
    require(!clEnqueueReadBuffer(opencl.queue, product.c, CL_TRUE, 0, bytes, c, 0, NULL, NULL),
            "cannot read the product");
    opencl_close(&opencl);
    return 0;
}
