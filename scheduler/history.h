/*
 * Measured speed: a curve of real over nominal time, for one kind of work on one device.
 *
 * A curve has a bucket for each doubling of the nominal time, which holds the last few ratios.
 * Their median shrugs off outliers. An empty bucket borrows from the nearest full one.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CURVE_BUCKETS 24 /* from a microsecond to eight seconds */
#define CURVE_SAMPLES 5

struct bucket {
    float samples[CURVE_SAMPLES]; /* newest first */
    float median;
    int count;
    int trials;         /* jobs that were sent here only to find out */
    double passed_over; /* seconds that such jobs have spent elsewhere since the last trial */
};

/* Zeroed, it knows nothing and takes nominal times at their word. */
struct curve {
    struct bucket buckets[CURVE_BUCKETS];
    bool has_changed;
};

/* Real over nominal time, for work that is cut into tasks if it is long. */
double curve_ratio(const struct curve *curve, double nominal);

void curve_record(struct curve *curve, double nominal, double seconds);

/*
 * Notes that work goes elsewhere for `seconds`, and says whether it should come here instead, to
 * refresh the curve. `hoped` and `predicted` are the best and the likely time here. A curve's
 * first few trials come at once, unless the work is `reluctant` to move.
 */
bool curve_wants_trial(struct curve *curve, double nominal, double seconds, double hoped,
                       double predicted, bool reluctant);

/* The stored form: a version byte, then each bucket's samples as float32, with 0 for none. */
#define CURVE_STORED_BYTES (1 + CURVE_BUCKETS * CURVE_SAMPLES * sizeof(float))
void curve_store(const struct curve *curve, unsigned char bytes[CURVE_STORED_BYTES]);
void curve_restore(struct curve *curve, const unsigned char *bytes, size_t size);
