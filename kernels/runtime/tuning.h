/* The tile parameters that can be changed without changing a kernel. */
#pragma once

#include "proto/error.h"

enum knob {
    KNOB_GEMM_VECTOR_BYTES,
    KNOB_GEMM_UNROLL,
    KNOB_GEMM_BLOCK_KIB,
    KNOB_FETCH_BYTES,
    KNOB_REDUCE_GROUPS,
    KNOB_REDUCE_DEPTH,
    KNOB_SWEEP_LINES,
    KNOB_SWEEP_STRIP_BYTES,
    KNOB_SWEEP_TILES,
    KNOB_TRIANGLE_ROWS,
    KNOB_TRIANGLE_STEP,
    KNOB_COUNT
};

/* A value of 0 leaves the choice to the launcher. */
struct tuning {
    int32_t values[KNOB_COUNT];
};

static inline int64_t tuning_value(const struct tuning *tuning, enum knob knob, int64_t usual)
{
    return tuning->values[knob] ? tuning->values[knob] : usual;
}

/* Takes "NAME=VALUE" words between spaces. */
bool tuning_parse(struct tuning *tuning, const char *text, struct error *error);
