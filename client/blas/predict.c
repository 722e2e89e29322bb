#include "client/blas/predict.h"

#include "proto/macros.h"

#include <math.h>
#include <string.h>

/* Nominal rates. A CPU device is underrated, since it can only beat a poor or throttled BLAS. */
#define CORE_FLOPS 80e9
#define CPU_UNIT_FLOPS 20e9
#define GPU_UNIT_FLOPS 128e9
#define OTHER_UNIT_FLOPS 1e6 /* accelerators range from emulators up */
#define CORE_BYTES 6e9       /* a second */
#define CORES_TO_FILL_MEMORY 4
#define LINK_BYTES 25e9
#define FRESH_BYTES 3e9
#define EXCHANGE_SECONDS 200e-6 /* a job and its leases */

#define SMALLEST_SECONDS 10e-6 /* the bound of the first size */
#define DOUBT 2.0              /* the daemon's factor until it has been measured */
#define LEAST_HOPE 1.25        /* the gain that a device of infinite speed must offer */
#define CONNECT_AFTER 20e-3    /* seconds of calls, against which connecting is not noticed */
#define TRIAL_SHARE 0.02
#define TRIAL_RISK 50e-3  /* seconds that a trial of the daemon may cost beside its estimate */
#define NOISE_SECONDS 0.1 /* that a busy machine may add to any call */

double predict_device_flops(const char *class, uint64_t compute_units)
{
    double unit = strcmp(class, "gpu") == 0   ? GPU_UNIT_FLOPS
                  : strcmp(class, "cpu") == 0 ? CPU_UNIT_FLOPS
                                              : OTHER_UNIT_FLOPS;

    return unit * (double)MAX(compute_units, 1);
}

static double estimate(const struct prediction *prediction, enum place place)
{
    const float *factors = prediction->experience->factors[place];
    float least = factors[0];

    for (int i = 1; i < PREDICT_MEMORY; i++)
        if (factors[i] > 0 && factors[i] < least)
            least = factors[i];
    return least * prediction->nominal[place];
}

static double bytes_moved(const struct blocks *blocks)
{
    double bytes = 0;

    for (int i = 0; i < blocks->count; i++) {
        const struct block *block = &blocks->items[i];

        bytes += (double)block_bytes(block) * (block->is_read + block->is_written);
    }
    return bytes;
}

bool predict_has_hope(struct predictor *predictor, const struct blas_arguments *given,
                      const struct blocks *blocks, uint64_t size, struct prediction *prediction)
{
    double flops = 2.0 * (double)size * (type_is_complex(given->dtype) ? 4 : 1) *
                   (type_is_double(given->dtype) ? 2 : 1);
    double bytes = bytes_moved(blocks);
    double copying = bytes / (CORE_BYTES * (double)MIN(predictor->cores, CORES_TO_FILL_MEMORY));
    double local = fmax(flops / (CORE_FLOPS * (double)predictor->cores), copying / 2);
    int step = ilogb(1 + local / SMALLEST_SECONDS) / 2;
    struct experience *experience =
        &predictor->experiences[arguments_kind(given)][MIN(step, PREDICT_SIZES - 1)];

    if (experience->factors[PLACE_LOCAL][0] == 0) {
        experience->factors[PLACE_LOCAL][0] = 1;
        experience->factors[PLACE_DAEMON][0] = DOUBT;
    }
    *prediction = (struct prediction){.experience = experience,
                                      .flops = flops,
                                      .moving = EXCHANGE_SECONDS + copying + bytes / LINK_BYTES,
                                      .nominal[PLACE_LOCAL] = fmax(local, SMALLEST_SECONDS)};
    local = estimate(prediction, PLACE_LOCAL);
    return local > LEAST_HOPE * prediction->moving &&
           predictor->seconds_seen + local > CONNECT_AFTER;
}

/* Spends the whole of an account, if that covers the price. */
static bool spend(float *account, double price)
{
    if (*account < price)
        return false;
    *account = 0;
    return true;
}

bool predict_accepts(struct prediction *prediction, struct offer offer)
{
    struct experience *experience = prediction->experience;

    prediction->nominal[PLACE_DAEMON] = prediction->moving + prediction->flops / offer.flops;

    double local = estimate(prediction, PLACE_LOCAL), daemon = estimate(prediction, PLACE_DAEMON);
    double setup = (double)offer.fresh_bytes / FRESH_BYTES;

    prediction->patience = 2 * (local + setup) + NOISE_SECONDS;
    if (daemon >= local)
        return spend(&experience->trial_credit,
                     fmin(daemon, prediction->patience) + setup + TRIAL_RISK);
    if (spend(&experience->trial_credit, local))
        return false;
    experience->forgone_gain += (float)(local - daemon);
    return spend(&experience->forgone_gain, setup);
}

void predict_learn(struct predictor *predictor, const struct prediction *prediction,
                   enum place place, double seconds)
{
    struct experience *experience = prediction->experience;
    float *factors = experience->factors[place];

    /* A local call has no cold start to speak of, so a long one is believed at once. */
    if (place == PLACE_LOCAL && seconds > NOISE_SECONDS && factors[1] == 0)
        factors[0] = (float)(seconds / prediction->nominal[place]);
    memmove(factors + 1, factors, (PREDICT_MEMORY - 1) * sizeof *factors);
    factors[0] = (float)(fmax(seconds, SMALLEST_SECONDS) / prediction->nominal[place]);
    experience->trial_credit += (float)(TRIAL_SHARE * seconds);
    predictor->seconds_seen += seconds;
}
