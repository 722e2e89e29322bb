#include "tests/unit/vector_rig.h"

#include <stdlib.h>
#include <string.h>

int64_t rig_size(const struct rig *rig, int64_t simulator, int64_t cpu, int64_t gpu)
{
    return rig->scale == SCALE_SIMULATOR ? simulator : rig->scale == SCALE_CPU ? cpu : gpu;
}

number random_whole(struct rig *rig, enum dtype dtype)
{
    double re = (double)rig_random(rig, 7) - 3;

    return complex_from(re, dtype_is_complex(dtype) ? (double)rig_random(rig, 7) - 3 : 0);
}

struct scalar scalar_of(number value)
{
    return (struct scalar){(double)creall(value), (double)cimagl(value)};
}

number sample_at(const struct sample *sample, int64_t row, int64_t column)
{
    int64_t index;

    if (sample->view.dtype != DTYPE_INT64)
        return sample_get(sample, sample->bytes, row, column);
    memcpy(&index, sample->bytes + sample_place(sample, row, column), sizeof index);
    return index;
}

void sample_fill(struct sample *sample, number value)
{
    for (int64_t i = 0; i < sample->view.shape[0]; i++)
        for (int64_t j = 0; j < sample->view.shape[1]; j++)
            sample_set(sample, i, j, value);
}

void sample_fill_fractions(struct sample *sample, unsigned short seed)
{
    unsigned short state[3] = {seed, seed, seed};

    for (int64_t i = 0; i < sample->view.shape[0]; i++) {
        for (int64_t j = 0; j < sample->view.shape[1]; j++) {
            double re = 2 * erand48(state) - 1;

            sample_set(sample, i, j, complex_from(re, 2 * erand48(state) - 1));
        }
    }
}

struct sample vector_new(struct rig *rig, enum dtype dtype, int64_t count,
                         enum arrangement arrangement)
{
    struct sample sample = sample_new(rig, dtype, count, 1, arrangement);

    for (int64_t i = 0; i < count; i++)
        sample_set(&sample, i, 0, random_whole(rig, dtype));
    return sample;
}

struct sample vector_of(struct rig *rig, enum dtype dtype, const number *values, int64_t count)
{
    struct sample sample = sample_new(rig, dtype, count + 1, 1, BY_COLUMNS);

    view_narrow(&sample.view, 0, 1, count);
    for (int64_t i = 0; i < count; i++)
        sample_set(&sample, i, 0, values[i]);
    return sample;
}

void sample_fetch(const struct rig *rig, struct sample *sample)
{
    unsigned char *held = sample_download(rig, sample);

    free(sample->bytes);
    sample->bytes = held;
}

void sample_assert_equal(const struct rig *rig, struct sample *sample, const char *what)
{
    enum dtype dtype = sample->view.dtype;
    unsigned char *held;

    if (!sample->memory)
        return;
    held = sample_download(rig, sample);
    for (int64_t i = 0; i < sample->view.shape[0]; i++) {
        for (int64_t j = 0; j < sample->view.shape[1]; j++) {
            size_t place = sample_place(sample, i, j);

            if (memcmp(held + place, sample->bytes + place, dtype_size(dtype)) != 0 &&
                sample_get(sample, held, i, j) == sample_at(sample, i, j))
                memcpy(sample->bytes + place, held + place, dtype_size(dtype));
        }
    }
    free(held);
    sample_assert_held(rig, sample, what);
}

struct launch launch_for(struct rig *rig, struct call *call, struct sample *const *samples)
{
    struct launch launch = {.call = call};
    struct error error;

    for (int i = 0; samples[i]; i++) {
        sample_upload(rig, samples[i]);
        call->operands[i] = (struct operand){.view = samples[i]->view, .array = (uint64_t)i + 1};
        launch.memory[i] = samples[i]->memory;
    }
    if (!call_check(call, &error))
        fail_msg("%s: %s", op_get(call->op)->name, error.message);
    return launch;
}
