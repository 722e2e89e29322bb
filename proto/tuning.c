#include "proto/tuning.h"

#include "proto/value.h"

#include <inttypes.h>

static const char *const names[KNOB_COUNT + 1] = {
    [KNOB_GEMM_VECTOR_BYTES] = "gemm_vector_bytes",
    [KNOB_GEMM_UNROLL] = "gemm_unroll",
    [KNOB_GEMM_BLOCK_KIB] = "gemm_block_kib",
    [KNOB_GEMM_SIDE] = "gemm_side",
    [KNOB_FETCH_BYTES] = "fetch_bytes",
    [KNOB_REDUCE_GROUPS] = "reduce_groups",
    [KNOB_REDUCE_DEPTH] = "reduce_depth",
    [KNOB_SWEEP_LINES] = "sweep_lines",
    [KNOB_SWEEP_STRIP_BYTES] = "sweep_strip_bytes",
    [KNOB_SWEEP_TILES] = "sweep_tiles",
    [KNOB_TRIANGLE_ROWS] = "triangle_rows",
    [KNOB_TRIANGLE_STEP] = "triangle_step",
};

/* Each takes the powers of two in its range. */
static const struct {
    int least, most;
} ranges[KNOB_COUNT] = {
    [KNOB_GEMM_VECTOR_BYTES] = {16, 64},
    [KNOB_GEMM_UNROLL] = {1, 4},
    [KNOB_GEMM_BLOCK_KIB] = {128, 2048},
    [KNOB_GEMM_SIDE] = {16, 128},
    [KNOB_FETCH_BYTES] = {256, 16384},
    [KNOB_REDUCE_GROUPS] = {256, 32768},
    [KNOB_REDUCE_DEPTH] = {1, 8},
    [KNOB_SWEEP_LINES] = {2, 8},
    [KNOB_SWEEP_STRIP_BYTES] = {512, 16384},
    [KNOB_SWEEP_TILES] = {2, 256},
    [KNOB_TRIANGLE_ROWS] = {4, 16},
    [KNOB_TRIANGLE_STEP] = {4, 16},
};

const char *knob_name(enum knob knob)
{
    return names[knob];
}

bool tuning_read(struct tuning *tuning, const msgpack_object *map, struct error *error)
{
    struct tuning read = {.is_given = true};

    if (!value_map(map, "tuning", names, error))
        return false;
    for (enum knob knob = 0; knob < KNOB_COUNT; knob++) {
        const msgpack_object *given = value_get(map, names[knob]);
        int64_t value;

        if (!given)
            continue;
        if (!value_int(given, names[knob], &value, error))
            return false;
        if (value < ranges[knob].least || value > ranges[knob].most || (value & (value - 1)))
            return error_set(error, ERROR_BAD_ARGUMENT,
                             "%s must be a power of two from %d to %d, not %" PRId64, names[knob],
                             ranges[knob].least, ranges[knob].most, value);
        read.values[knob] = (uint16_t)value;
    }
    *tuning = read;
    return true;
}

void tuning_pack(const struct tuning *tuning, msgpack_packer *packer)
{
    size_t count = 0;

    for (enum knob knob = 0; knob < KNOB_COUNT; knob++)
        count += tuning->values[knob] != 0;
    msgpack_pack_map(packer, count);
    for (enum knob knob = 0; knob < KNOB_COUNT; knob++)
        if (tuning->values[knob])
            pack_uint_field(packer, names[knob], tuning->values[knob]);
}
