/* Checking a result on the host, by the family of its operation. */
#pragma once

#include "proto/op.h"

/* A checked call, its inputs as they were before the job, and its outputs as they are after. */
struct evidence {
    const struct call *call;
    const char *before[LIMIT_OPERANDS]; /* what call->operands[i].view is a view of */
    struct {
        struct view view; /* as the result gives it */
        const char *memory;
    } after[LIMIT_OPERANDS];
};

/* A mismatch is ERROR_DEVICE_FAILED. Otherwise `finding` tells what was checked. */
bool verify(const struct evidence *evidence, struct phrase *finding, struct error *error);
