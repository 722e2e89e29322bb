/*
 * What the drop-in adds to a call. Run under hcd exec, this calls a float32 routine by turns
 * through its public name and straight in the system's BLAS, on the same arrays.
 *
 * For each ROUTINE N among its arguments, it prints the median seconds of a call in those two ways.
 */
#include "tests/bench/programs/contender.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TURN_SECONDS 20e-6 /* at least, so that reading the clock is lost in a turn */
#define SIZE_SECONDS 0.2
#define FEWEST_TURNS 21
#define MOST_TURNS 2001

enum { COLUMN_MAJOR = 102, NO_TRANS = 111 };
enum { INTERPOSED, PLAIN, WAYS };

typedef float dot_function(int, const float *, int, const float *, int);
typedef void gemv_function(int, int, int, int, float, const float *, int, const float *, int, float,
                           float *, int);
typedef void gemm_function(int, int, int, int, int, int, float, const float *, int, const float *,
                           int, float, float *, int);

struct work {
    int level, n;
    float *a, *b, *c;
};

static double take_turn(const struct work *work, void *function, size_t count)
{
    int n = work->n;
    double start = contender_now();

    for (size_t i = 0; i < count; i++) {
        if (work->level == 1)
            work->c[0] = ((dot_function *)function)(n, work->a, 1, work->b, 1);
        else if (work->level == 2)
            ((gemv_function *)function)(COLUMN_MAJOR, NO_TRANS, n, n, 1, work->a, n, work->b, 1, 0,
                                        work->c, 1);
        else
            ((gemm_function *)function)(COLUMN_MAJOR, NO_TRANS, NO_TRANS, n, n, n, 1, work->a, n,
                                        work->b, n, 0, work->c, n);
    }
    return (contender_now() - start) / (double)count;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void compare(const struct work *work, void *const functions[WAYS])
{
    double times[WAYS][MOST_TURNS];
    size_t count = 1, turns = 0;

    take_turn(work, functions[PLAIN], 1);
    while (take_turn(work, functions[PLAIN], count) * (double)count < TURN_SECONDS)
        count *= 2;
    for (double end = contender_now() + SIZE_SECONDS;
         turns < FEWEST_TURNS || (turns < MOST_TURNS && contender_now() < end); turns++) {
        size_t first = turns % WAYS;

        times[first][turns] = take_turn(work, functions[first], count);
        times[!first][turns] = take_turn(work, functions[!first], count);
    }
    for (int way = 0; way < WAYS; way++)
        qsort(times[way], turns, sizeof times[way][0], ascending);
    printf("%.9g %.9g\n", times[INTERPOSED][turns / 2], times[PLAIN][turns / 2]);
}

static float *filled(size_t count)
{
    float *values = malloc(count * sizeof *values);

    require(values, "out of memory");
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(i % 7) - 3;
    return values;
}

static void measure(void *blas, const char *routine, size_t n)
{
    int level = strstr(routine, "dot") ? 1 : strstr(routine, "gemv") ? 2 : 3;
    size_t count = level == 1 ? n : n * n;
    struct work work = {level, (int)n, filled(count), filled(count), filled(count)};
    void *functions[WAYS] = {dlsym(RTLD_DEFAULT, routine), dlsym(blas, routine)};

    require(functions[INTERPOSED] && functions[PLAIN], "this must run under hcd exec");
    compare(&work, functions);
    free(work.a);
    free(work.b);
    free(work.c);
}

int main(int argc, char **argv)
{
    void *blas = dlopen("libblas.so.3", RTLD_NOW);

    if (!blas)
        blas = dlopen("libopenblas.so.0", RTLD_NOW);
    require(blas, "the system has no BLAS");
    require(argc % 2 == 1, "takes pairs of ROUTINE N");
    for (int i = 1; i < argc; i += 2)
        measure(blas, argv[i], parse_count(argv[i + 1]));
    return 0;
}
