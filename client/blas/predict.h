/*
 * Predicts whether a call is faster here or in the daemon.
 *
 * Each side's time is a nominal figure times a factor, which is learned for each routine, type and
 * size. The factor is the least of the last three, so one slow call changes nothing, and the first
 * guess counts as one of them. Learning and preparing are paid for out of what has gone before:
 *
 * - The side that seems slower is tried again only once its whole cost is a fiftieth of the time
 *   that such calls took since the last trial. So no estimate stays wrong for good.
 * - Staging memory is made only once the calls that could have used it would have repaid it.
 *
 * It sees no clock and no daemon. Its caller serializes access.
 */
#pragma once

#include "client/blas/arguments.h"

#define PREDICT_SIZES 16 /* each four times the last */
#define PREDICT_MEMORY 3

enum place { PLACE_LOCAL, PLACE_DAEMON, PLACE_COUNT };

/* Of calls of one kind and size. Zeroed, it knows nothing. */
struct experience {
    float factors[PLACE_COUNT][PREDICT_MEMORY]; /* the newest first; 0 where there is none */
    float trial_credit, forgone_gain;           /* seconds */
};

struct predictor {
    size_t cores;
    double seconds_seen; /* in all the calls that it learned from */
    struct experience experiences[KIND_COUNT][PREDICT_SIZES];
};

/* What the daemon could do for a call just now. */
struct offer {
    double flops;         /* nominal, of its best device, in single precision */
    uint64_t fresh_bytes; /* of staging memory that would have to be made */
};

struct prediction {
    struct experience *experience;
    double flops;                /* as in single precision */
    double moving;               /* the seconds of offloading to a device of infinite speed */
    double nominal[PLACE_COUNT]; /* seconds */
    double patience;             /* seconds to wait for the daemon before giving up on it */
};

/* The nominal rate of a device of that class. */
double predict_device_flops(const char *class, uint64_t compute_units);

/* Begins a prediction for `size` multiply-adds. False if it is not worth asking for an offer. */
bool predict_has_hope(struct predictor *predictor, const struct blas_arguments *given,
                      const struct blocks *blocks, uint64_t size, struct prediction *prediction);

/* Completes it: whether to offload the call. */
bool predict_accepts(struct prediction *prediction, struct offer offer);

void predict_learn(struct predictor *predictor, const struct prediction *prediction,
                   enum place place, double seconds);
