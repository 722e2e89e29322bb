/* OpenBLAS at its best: on private copies of the operands, in huge pages where allowed. */
#include "tests/bench/programs/routine.h"

#include <cblas.h>
#include <stdio.h>
#include <sys/mman.h>

struct work {
    enum routine routine;
    bool is_double, is_complex; /* only gemm takes complex elements */
    int n;
    void *a, *b, *c;
};

#define BLAS(work, name, ...) \
    ((work)->is_double ? cblas_d##name(__VA_ARGS__) : cblas_s##name(__VA_ARGS__))

static void put_scalar(const struct work *work, double value)
{
    if (work->is_double)
        *(double *)work->c = value;
    else
        *(float *)work->c = (float)value;
}

static void multiply_complex(const struct work *work)
{
    static const double doubles[2][2] = {{1, 0}, {0, 0}};
    static const float floats[2][2] = {{1, 0}, {0, 0}};
    const CBLAS_TRANSPOSE plain = CblasNoTrans;
    int n = work->n;

    if (work->is_double)
        cblas_zgemm(CblasRowMajor, plain, plain, n, n, n, doubles[0], work->a, n, work->b, n,
                    doubles[1], work->c, n);
    else
        cblas_cgemm(CblasRowMajor, plain, plain, n, n, n, floats[0], work->a, n, work->b, n,
                    floats[1], work->c, n);
}

static void call(const struct work *work)
{
    const CBLAS_ORDER rows = CblasRowMajor;
    const CBLAS_TRANSPOSE plain = CblasNoTrans;
    void *a = work->a, *b = work->b, *c = work->c;
    int n = work->n;

    switch (work->routine) {
    case AXPY:
        BLAS(work, axpy, n * n, AXPY_ALPHA, a, 1, c, 1);
        break;
    case DOT:
        put_scalar(work, BLAS(work, dot, n * n, a, 1, b, 1));
        break;
    case NRM2:
        put_scalar(work, BLAS(work, nrm2, n * n, a, 1));
        break;
    case GEMV_N:
    case GEMV_T:
        BLAS(work, gemv, rows, work->routine == GEMV_T ? CblasTrans : plain, n, n, 1, a, n, b, 1, 0,
             c, 1);
        break;
    case SYRK:
        BLAS(work, syrk, rows, CblasLower, plain, n, n, 1, a, n, 0, c, n);
        break;
    case SYMM:
        BLAS(work, symm, rows, CblasLeft, CblasLower, n, n, 1, a, n, b, n, 0, c, n);
        break;
    case TRMM:
        BLAS(work, trmm, rows, CblasLeft, CblasLower, plain, CblasNonUnit, n, n, 1, a, n, c, n);
        break;
    case TRSM:
        BLAS(work, trsm, rows, CblasLeft, CblasLower, plain, CblasNonUnit, n, n, 1, a, n, c, n);
        break;
    default:
        if (work->is_complex)
            multiply_complex(work);
        else
            BLAS(work, gemm, rows, plain, plain, n, n, n, 1, a, n, b, n, 0, c, n);
    }
}

static void repeat(void *context, size_t count)
{
    while (count--)
        call(context);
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
    require(argc == 7, "takes ROUTINE DTYPE N A_FD B_FD C_FD");
    bool is_complex = strncmp(argv[2], "complex", strlen("complex")) == 0;
    size_t element_bytes = parse_count(argv[2] + strcspn(argv[2], "0123456789")) / 8;
    size_t n = parse_count(argv[3]);
    size_t bytes = n * n * element_bytes;
    const void *b = contender_map(argv[5], bytes);
    struct work work = {
        .routine = parse_routine(argv[1]),
        .is_double = element_bytes == (is_complex ? 2 : 1) * sizeof(double),
        .is_complex = is_complex,
        .n = (int)n,
        .a = private_copy(contender_map(argv[4], bytes), bytes),
        .b = private_copy(b, bytes),
        .c = private_copy(b, bytes),
    };
    size_t result_bytes = routine_outputs(work.routine, n) * element_bytes;
    char version[32] = "";
    char description[128];

    sscanf(openblas_get_config(), "OpenBLAS %31s", version);
    snprintf(description, sizeof description, "OpenBLAS %s (%s, %d threads)", version,
             openblas_get_corename(), openblas_get_num_threads());
    contender_serve(description, repeat, &work);

    memcpy(work.c, work.b, result_bytes);
    call(&work);
    memcpy(contender_map(argv[6], result_bytes), work.c, result_bytes);
    return 0;
}
