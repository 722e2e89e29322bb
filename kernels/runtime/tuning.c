#include "kernels/runtime/tuning.h"

#include "proto/text.h"

#include <stdlib.h>
#include <string.h>

/* Each takes the powers of two in its range. */
static const struct {
    const char *name;
    int32_t least, most;
} knobs[KNOB_COUNT] = {
    [KNOB_GEMM_VECTOR_BYTES] = {"gemm_vector_bytes", 16, 64},
    [KNOB_GEMM_UNROLL] = {"gemm_unroll", 1, 4},
    [KNOB_GEMM_BLOCK_KIB] = {"gemm_block_kib", 128, 2048},
    [KNOB_FETCH_BYTES] = {"fetch_bytes", 256, 16384},
    [KNOB_REDUCE_GROUPS] = {"reduce_groups", 256, 32768},
    [KNOB_REDUCE_DEPTH] = {"reduce_depth", 1, 8},
    [KNOB_SWEEP_LINES] = {"sweep_lines", 2, 8},
    [KNOB_SWEEP_STRIP_BYTES] = {"sweep_strip_bytes", 512, 16384},
    [KNOB_SWEEP_TILES] = {"sweep_tiles", 2, 256},
    [KNOB_TRIANGLE_ROWS] = {"triangle_rows", 4, 16},
    [KNOB_TRIANGLE_STEP] = {"triangle_step", 4, 16},
};

static bool parse_word(struct tuning *tuning, const char *word, size_t length, struct error *error)
{
    size_t name_length = strcspn(word, "= ");

    for (enum knob knob = 0; knob < KNOB_COUNT && name_length < length; knob++) {
        char *end;
        long value = strtol(word + name_length + 1, &end, 10);

        if (!text_equals(word, name_length, knobs[knob].name))
            continue;
        if (end != word + length || value < knobs[knob].least || value > knobs[knob].most ||
            (value & (value - 1)))
            return error_set(error, ERROR_BAD_ARGUMENT, "%.*s: not a power of two from %d to %d",
                             (int)length, word, knobs[knob].least, knobs[knob].most);
        tuning->values[knob] = (int32_t)value;
        return true;
    }
    return error_set(error, ERROR_BAD_ARGUMENT, "%.*s sets no tile parameter", (int)length, word);
}

bool tuning_parse(struct tuning *tuning, const char *text, struct error *error)
{
    for (size_t length; *(text += strspn(text, " ")); text += length) {
        length = strcspn(text, " ");
        if (!parse_word(tuning, text, length, error))
            return false;
    }
    return true;
}
