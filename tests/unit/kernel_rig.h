/* What the kernels' tests share: devices, guarded matrices, and launches without a daemon. */
#pragma once

#include "kernels/launch.h"

#include <complex.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/*
 * A device under test, which each test finds in `*state`. A CPU is also tested in disguise, as a
 * GPU and as one with other vectors, so that one machine runs every portable kernel. So is a
 * recent NVIDIA card, as an older one.
 *
 * A CPU's builds are slow, so most disguises and types wait for the variable HCD_TEST_FULL.
 */
struct rig {
    struct device *device;
    enum rig_scale { SCALE_SIMULATOR, SCALE_CPU, SCALE_GPU } scale;
    bool is_disguised, is_full;
    enum dtype types[4]; /* those of BLAS to test in */
    int type_count;
    unsigned short seed[3];
    uint64_t job;
};

/* Runs the tests on every device. Returns the process's exit status. */
int rig_run(const struct CMUnitTest *tests, size_t count);

/* From 0 to limit - 1. */
int64_t rig_random(struct rig *rig, int64_t limit);

/* From -1 to 1, with every bit of a double in use. */
double rig_real(struct rig *rig);

/* Runs the launch, given its call and memory, and fills in what is missing. */
void rig_launch(struct rig *rig, struct launch *launch);

enum arrangement {
    BY_ROWS, /* these two have no gaps, and begin on a cache line */
    BY_COLUMNS,
    PADDED_ROWS,
    PADDED_COLUMNS,
    STRIDED,
    REVERSED,
    WRITABLE_ARRANGEMENTS,
    REPEATED_ROW = WRITABLE_ARRANGEMENTS,
    ARRANGEMENTS
};

/* A matrix amid random bytes, on the host and on the device. */
struct sample {
    struct view view;
    unsigned char *bytes; /* mirrors `size` bytes of `memory`, from `start` */
    size_t start, size;
    cl_mem memory; /* NULL if the matrix is empty */
};

struct sample sample_new(struct rig *rig, enum dtype dtype, int64_t rows, int64_t columns,
                         enum arrangement arrangement);
void sample_free(struct sample *sample);

/* Puts 2^31 elements before it, if the device has the room. Call it before sample_upload. */
bool sample_move_far(const struct rig *rig, struct sample *sample);

/* Where an element is among the sample's bytes. */
size_t sample_place(const struct sample *sample, int64_t row, int64_t column);

/* Unlike re + im * I, this keeps a NaN or an Inf in its own part. */
double complex complex_from(double re, double im);

/* An element of any floating type, in `bytes`: the sample's own, or a download. */
double complex sample_get(const struct sample *sample, const unsigned char *bytes, int64_t row,
                          int64_t column);

/* Rounds to the nearest even value. A real type ignores the imaginary part. */
void sample_set(struct sample *sample, int64_t row, int64_t column, double complex value);

void sample_upload(const struct rig *rig, struct sample *sample);

/* What the device holds in place of `bytes`, for the caller to free. */
unsigned char *sample_download(const struct rig *rig, const struct sample *sample);

/* Fails unless the device holds exactly `bytes`. */
void sample_assert_held(const struct rig *rig, const struct sample *sample, const char *what);
