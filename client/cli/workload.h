/*
 * The jobs that `hcd tune` times. Their operands are small integers, so a result is exact in any
 * order of summing, and is checked exactly.
 */
#pragma once

#include "client/cli/client.h"
#include "proto/tuning.h"

enum work { WORK_GEMM, WORK_DOT, WORK_GEMV, WORK_TRMM };

/* Three squares of float32 that the daemon shares. A zeroed one may be closed. */
struct workload {
    struct client *client;
    const char *device;
    int64_t order;
    struct hcd_array *arrays[3];
};

const char *work_name(enum work work);

bool workload_open(struct workload *workload, struct error *error);
void workload_close(struct workload *workload);

/* The device's time for that work. With `checks`, a wrong result is an error. */
bool workload_run(const struct workload *workload, enum work work, const struct tuning *tuning,
                  bool checks, double *seconds, struct error *error);
