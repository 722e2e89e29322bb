/* A float32 transpose as two nested loops, on one core or with OpenMP on all. */
#include "tests/bench/programs/contender.h"

struct work {
    bool is_parallel;
    size_t m, n;
    const float *a;
    float *b;
};

static void repeat(void *context, size_t count)
{
    const struct work work = *(const struct work *)context;

    while (count--) {
#pragma omp parallel for if (work.is_parallel)
        for (size_t j = 0; j < work.n; j++)
            for (size_t i = 0; i < work.m; i++)
                work.b[j * work.m + i] = work.a[i * work.n + j];
    }
}

int main(int argc, char **argv)
{
    require(argc == 6, "takes IS_PARALLEL M N A_FD B_FD");
    struct work work = {
        .is_parallel = argv[1][0] == '1', .m = parse_count(argv[2]), .n = parse_count(argv[3])};
    size_t bytes = work.m * work.n * sizeof(float);

    work.a = contender_map(argv[4], bytes);
    work.b = contender_map(argv[5], bytes);
    contender_serve("loops", repeat, &work);
    return 0;
}
