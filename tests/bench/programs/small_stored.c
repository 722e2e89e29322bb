/* Stored 8×8 float32 GEMMs through libhcd, pipelined, until they are acknowledged. */
#include "tests/bench/programs/contender.h"

#include <hcd.h>

#define N 8
#define DEPTH 256

struct pipeline {
    struct hcd *hcd;
    struct hcd_job *job;
};

static void submit(void *context, size_t count)
{
    const struct pipeline *pipeline = context;
    struct hcd_call *calls[DEPTH];
    struct hcd_error error;

    for (size_t i = 0; i < count + DEPTH; i++) {
        if (i >= DEPTH)
            require(hcd_finish(calls[i % DEPTH], HCD_FOREVER, NULL, &error) == HCD_OK,
                    error.message);
        if (i >= count)
            continue;
        calls[i % DEPTH] = hcd_start_submit(pipeline->hcd, pipeline->job, NULL, &error);
        require(calls[i % DEPTH], error.message);
    }
}

int main(void)
{
    static float a[N][N], b[N][N];
    struct hcd_error error;
    struct pipeline pipeline = {hcd_connect(NULL, &error), hcd_job_new("gemm")};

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
