/* 8×8 float32 GEMMs from plain memory through libhcd, with a number of them in flight. */
#include "tests/bench/programs/contender.h"

#include <hcd.h>
#include <stdlib.h>
#include <string.h>

#define N 8

/* Each has an output of its own, so that the jobs in flight do not depend on each other. */
struct slot {
    float a[N][N], b[N][N], c[N][N], expected[N][N];
    struct hcd_job *job;
    struct hcd_call *call;
};

struct pipeline {
    struct hcd *hcd;
    struct slot *slots;
    size_t depth;
};

/* Small integers make every product exact. */
static void fill_slot(struct slot *slot, const char *device)
{
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++) {
            slot->a[i][j] = (float)(lrand48() % 100 + 1);
            slot->b[i][j] = (float)(lrand48() % 100 + 1);
        }
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++)
            for (int k = 0; k < N; k++)
                slot->expected[i][j] += slot->a[i][k] * slot->b[k][j];

    slot->job = hcd_job_new("gemm");
    hcd_job_input(slot->job, "a", hcd_matrix(HCD_FLOAT32, N, N, slot->a));
    hcd_job_input(slot->job, "b", hcd_matrix(HCD_FLOAT32, N, N, slot->b));
    hcd_job_output(slot->job, "c", hcd_matrix(HCD_FLOAT32, N, N, slot->c));
    hcd_job_device(slot->job, device);
}

static void finish_slot(struct slot *slot)
{
    struct hcd_error error;

    require(hcd_finish(slot->call, HCD_FOREVER, NULL, &error) == HCD_OK, error.message);
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++)
            require(slot->c[i][j] == slot->expected[i][j], "a product is wrong");
    memset(slot->c, 0, sizeof slot->c);
    slot->call = NULL;
}

static void multiply(void *context, size_t count)
{
    const struct pipeline *pipeline = context;
    struct hcd_error error;

    for (size_t i = 0; i < count + pipeline->depth; i++) {
        struct slot *slot = &pipeline->slots[i % pipeline->depth];

        if (slot->call)
            finish_slot(slot);
        if (i < count) {
            slot->call = hcd_start_run(pipeline->hcd, slot->job, NULL, &error);
            require(slot->call, error.message);
        }
    }
}

int main(int argc, char **argv)
{
    require(argc == 3, "takes DEVICE DEPTH");
    struct hcd_error error;
    struct pipeline pipeline = {.hcd = hcd_connect(NULL, &error), .depth = parse_count(argv[2])};

    require(pipeline.hcd, error.message);
    pipeline.slots = calloc(pipeline.depth, sizeof *pipeline.slots);
    require(pipeline.slots, "out of memory");
    for (size_t i = 0; i < pipeline.depth; i++)
        fill_slot(&pipeline.slots[i], argv[1]);

    contender_serve("libhcd", multiply, &pipeline);

    for (size_t i = 0; i < pipeline.depth; i++)
        hcd_job_free(pipeline.slots[i].job);
    free(pipeline.slots);
    hcd_close(pipeline.hcd);
    return 0;
}
