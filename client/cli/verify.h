/* Checking a result on the host. An operation joins with one function in the table of verify.c. */
#pragma once

#include "proto/op.h"

/* A checked call, its inputs as they were before the job, and its outputs as they are after. */
struct evidence {
    const struct call *call;
    const char *before[LIMIT_OPERANDS]; /* what call->operands[i].view is a view of */
    struct {
        struct view view;
        const char *memory;
    } after[LIMIT_OPERANDS];
};

/* Fails if the operation has no reference. */
bool verify_supports(enum op_id op, struct error *error);

/* A mismatch is ERROR_DEVICE_FAILED. Otherwise `finding` tells what was checked. */
bool verify(const struct evidence *evidence, struct phrase *finding, struct error *error);

bool verify_gemm(const struct evidence *evidence, struct phrase *finding, struct error *error);
