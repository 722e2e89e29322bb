/*
 * Tile parameters that can be changed without changing a kernel. Plain data.
 *
 * Every value in a knob's range gives right results on every device, and a device ignores the knobs
 * of kernels that it does not run.
 */
#pragma once

#include "proto/error.h"

#include <msgpack.h>

enum knob {
    KNOB_GEMM_VECTOR_BYTES,
    KNOB_GEMM_UNROLL,
    KNOB_GEMM_BLOCK_KIB,
    KNOB_GEMM_SIDE,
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

struct tuning {
    bool is_given;               /* a call without one gets its device's */
    uint16_t values[KNOB_COUNT]; /* 0 leaves the choice to the launcher */
};

static inline int64_t tuning_value(const struct tuning *tuning, enum knob knob, int64_t usual)
{
    return tuning->values[knob] ? tuning->values[knob] : usual;
}

const char *knob_name(enum knob knob);

/* A map from the names of knobs to their values. */
bool tuning_read(struct tuning *tuning, const msgpack_object *map, struct error *error);
void tuning_pack(const struct tuning *tuning, msgpack_packer *packer);
