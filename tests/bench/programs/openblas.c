/* OpenBLAS's GEMM at its best: on private copies of the operands, in huge pages where allowed. */
#include "tests/bench/programs/contender.h"

#include <cblas.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

struct product {
    bool is_double;
    int n;
    void *a, *b, *c;
};

static void multiply(void *context, size_t count)
{
    const struct product *product = context;
    int n = product->n;

    while (count--) {
        if (product->is_double)
            cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, n, n, n, 1, product->a, n,
                        product->b, n, 0, product->c, n);
        else
            cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, n, n, n, 1, product->a, n,
                        product->b, n, 0, product->c, n);
    }
}

static void *private_copy(const void *values, size_t bytes)
{
    void *copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    require(copy != MAP_FAILED, "out of memory");
    madvise(copy, bytes, MADV_HUGEPAGE);
    return memcpy(copy, values, bytes);
}

int main(int argc, char **argv)
{
    require(argc == 6, "takes ELEMENT_BYTES N A_FD B_FD C_FD");
    size_t element_bytes = parse_count(argv[1]);
    size_t n = parse_count(argv[2]);
    size_t bytes = n * n * element_bytes;
    void *c = contender_map(argv[5], bytes);
    struct product product = {
        .is_double = element_bytes == sizeof(double),
        .n = (int)n,
        .a = private_copy(contender_map(argv[3], bytes), bytes),
        .b = private_copy(contender_map(argv[4], bytes), bytes),
        .c = private_copy(c, bytes),
    };
    char version[32] = "";
    char description[128];

    sscanf(openblas_get_config(), "OpenBLAS %31s", version);
    snprintf(description, sizeof description, "OpenBLAS %s (%s, %d threads)", version,
             openblas_get_corename(), openblas_get_num_threads());
    contender_serve(description, multiply, &product);
    memcpy(c, product.c, bytes);
    return 0;
}
