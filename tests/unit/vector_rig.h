/*
 * What the tests of BLAS levels 1 and 2 share.
 *
 * Most of their data are small whole numbers. Every sum is then exact in any order, so results must
 * equal the long double reference, and one element lost among a million shows.
 */
#pragma once

#include "tests/unit/kernel_rig.h"

#include <complex.h>
#include <math.h>

#define LEAST_SCRATCH_BYTES 262144

typedef long double complex number;

/* One of three sizes, by how fast the device is. */
int64_t rig_size(const struct rig *rig, int64_t simulator, int64_t cpu, int64_t gpu);

/* Each part is a whole number from -3 to 3. */
number random_whole(struct rig *rig, enum dtype dtype);

struct scalar scalar_of(number value);

number sample_at(const struct sample *sample, int64_t row, int64_t column);
void sample_fill(struct sample *sample, number value);

/* With fractions between -1 and 1, whose sums show the order that they were taken in. */
void sample_fill_fractions(struct sample *sample, unsigned short seed);

/* A column of random_whole numbers. */
struct sample vector_new(struct rig *rig, enum dtype dtype, int64_t count,
                         enum arrangement arrangement);

/* A column of those values, which begins one element past a cache line. */
struct sample vector_of(struct rig *rig, enum dtype dtype, const number *values, int64_t count);

/* Replaces the sample's bytes by the device's. */
void sample_fetch(const struct rig *rig, struct sample *sample);

/* As sample_assert_held, but an element may also hold a zero of the other sign. */
void sample_assert_equal(const struct rig *rig, struct sample *sample, const char *what);

/* Uploads the samples, which end with NULL, makes them the operands, and checks the call. */
struct launch launch_for(struct rig *rig, struct call *call, struct sample *const *samples);
