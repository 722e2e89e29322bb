/* Stored 8×8 float32 GEMMs through libhcd, pipelined, until they are acknowledged. */
#include "tests/bench/programs/contender.h"

#include <hcd.h>

#define N 8
#define MOST_DEPTH 4096 /* the daemon reads no further ahead */

struct pipeline {
    struct hcd *hcd;
    struct hcd_job *job;
    size_t depth;
};

static void submit(void *context, size_t count)
{
    const struct pipeline *pipeline = context;
    struct hcd_call *calls[MOST_DEPTH];
    size_t depth = pipeline->depth;
    struct hcd_error error;

    require(depth > 0 && depth <= MOST_DEPTH, "that many cannot be in flight");
    for (size_t i = 0; i < count + depth; i++) {
        if (i >= depth)
            require(hcd_finish(calls[i % depth], HCD_FOREVER, NULL, &error) == HCD_OK,
                    error.message);
        if (i >= count)
            continue;
        calls[i % depth] = hcd_start_submit(pipeline->hcd, pipeline->job, NULL, &error);
        require(calls[i % depth], error.message);
    }
}

int main(int argc, char **argv)
{
    require(argc == 2, "takes the number in flight");
    static float a[N][N], b[N][N];
    struct hcd_error error;
    struct pipeline pipeline = {hcd_connect(NULL, &error), hcd_job_new("gemm"),
                                parse_count(argv[1])};

    require(pipeline.hcd, error.message);
    for (int i = 0; i < N * N; i++) {
        a[i / N][i % N] = (float)i;
        b[i / N][i % N] = (float)(i % 7);
    }
    hcd_job_input(pipeline.job, "a", hcd_matrix(HCD_FLOAT32, N, N, a));
    hcd_job_input(pipeline.job, "b", hcd_matrix(HCD_FLOAT32, N, N, b));

    contender_serve("libhcd", submit, &pipeline);

    hcd_job_free(pipeline.job);
    hcd_close(pipeline.hcd);
    return 0;
}
