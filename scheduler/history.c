#include "scheduler/history.h"

#include "scheduler/nominal.h"

#include <math.h>
#include <string.h>

#define STORED_VERSION 1
#define FIRST_BUCKET_SECONDS 1e-6

/* Work can be held up, but not sped up: a time this much below the others shows them wrong. */
#define DISPROVING_FACTOR 4

/* A bucket is trusted with this many samples, or after this many trials that gave none. */
#define TRUSTED_SAMPLES 3
#define FREE_TRIALS 5

/* Later trials may cost one part in this many of the time. */
#define TRIAL_INTERVAL 50

static int bucket_of(double nominal)
{
    int index = nominal > FIRST_BUCKET_SECONDS ? ilogb(nominal / FIRST_BUCKET_SECONDS) : 0;

    return MIN(index, CURVE_BUCKETS - 1);
}

static double nearest_ratio(const struct curve *curve, double nominal)
{
    int index = bucket_of(nominal);

    for (int distance = 0; distance < CURVE_BUCKETS; distance++) {
        if (index - distance >= 0 && curve->buckets[index - distance].count > 0)
            return curve->buckets[index - distance].median;
        if (index + distance < CURVE_BUCKETS && curve->buckets[index + distance].count > 0)
            return curve->buckets[index + distance].median;
    }
    return 1;
}

/* The nominal time of each task that the work would be cut into. */
static double task_nominal(const struct curve *curve, double nominal)
{
    return MIN(nominal, SLICE_SECONDS / nearest_ratio(curve, nominal));
}

double curve_ratio(const struct curve *curve, double nominal)
{
    return nearest_ratio(curve, task_nominal(curve, nominal));
}

static void add_sample(struct bucket *bucket, float ratio)
{
    float sorted[CURVE_SAMPLES];

    memmove(bucket->samples + 1, bucket->samples, (CURVE_SAMPLES - 1) * sizeof(float));
    bucket->samples[0] = ratio;
    bucket->count = MIN(bucket->count + 1, CURVE_SAMPLES);

    for (int i = 0; i < bucket->count; i++) {
        int at = i;
        for (; at > 0 && sorted[at - 1] > bucket->samples[i]; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = bucket->samples[i];
    }
    bucket->median = sorted[(bucket->count - 1) / 2];
}

static bool is_plausible(double ratio)
{
    return ratio > 1e-6 && ratio < 1e9;
}

void curve_record(struct curve *curve, double nominal, double seconds)
{
    double ratio = seconds / nominal;
    int index = bucket_of(nominal);

    if (!is_plausible(ratio))
        return;

    /*
     * Larger work is disproved too, though less readily. A wrong time there has it cut into smaller
     * tasks, and so would never be measured again.
     */
    for (int i = index; i < CURVE_BUCKETS; i++) {
        struct bucket *bucket = &curve->buckets[i];
        double factor = i == index ? DISPROVING_FACTOR : DISPROVING_FACTOR * DISPROVING_FACTOR;

        if (bucket->count > 0 && bucket->median > factor * ratio)
            *bucket = (struct bucket){0};
    }
    add_sample(&curve->buckets[index], (float)ratio);
    curve->has_changed = true;
}

bool curve_wants_trial(struct curve *curve, double nominal, double seconds, double hoped,
                       double predicted, bool reluctant)
{
    struct bucket *bucket = &curve->buckets[bucket_of(task_nominal(curve, nominal))];
    bool is_untried = bucket->count < TRUSTED_SAMPLES && bucket->trials < FREE_TRIALS;

    /* Each trial that changes nothing halves the hope, until the prediction is believed. */
    double cost = MIN(predicted, ldexp(hoped, bucket->trials));

    bucket->passed_over += seconds;
    if ((!is_untried || reluctant) && bucket->passed_over < TRIAL_INTERVAL * cost)
        return false;
    bucket->passed_over = 0;
    bucket->trials = MIN(bucket->trials + 1, 64);
    return true;
}

void curve_store(const struct curve *curve, unsigned char bytes[CURVE_STORED_BYTES])
{
    const size_t size = sizeof curve->buckets[0].samples;

    bytes[0] = STORED_VERSION;
    for (size_t i = 0; i < CURVE_BUCKETS; i++)
        memcpy(bytes + 1 + i * size, curve->buckets[i].samples, size);
}

void curve_restore(struct curve *curve, const unsigned char *bytes, size_t size)
{
    float samples[CURVE_BUCKETS][CURVE_SAMPLES];

    if (size != CURVE_STORED_BYTES || bytes[0] != STORED_VERSION)
        return;
    memcpy(samples, bytes + 1, sizeof samples);
    *curve = (struct curve){0};
    for (int i = 0; i < CURVE_BUCKETS; i++)
        for (int age = CURVE_SAMPLES - 1; age >= 0; age--)
            if (is_plausible(samples[i][age]))
                add_sample(&curve->buckets[i], samples[i][age]);
}
