/* Running a producer (device/mapreduce_producer.cl): one count, then batch after batch. */
#pragma once

#include "kernels/mapreduce/batch.h"

#define PRODUCER_ARGUMENTS 4 /* that all have, before their own */

struct production {
    const char *kernel;
    struct argument arguments[PRODUCER_ARGUMENTS + 8];
    size_t argument_count;
    uint32_t value_width;

    struct depot tallies;
    struct hcd_window window;
    cl_mem to;
    struct hcd_amount total, done;
    uint64_t largest_key, largest_value;
};

/* What a producer is to do. What its arguments point to is read again at each launch. */
struct producer {
    const char *kernel;
    uint64_t items; /* that could share the work */
    uint32_t value_width;
    const struct argument *arguments;
    size_t argument_count;
};

/* Enqueues the count. production_take_count is due before the status is used for anything else. */
bool production_start(struct session *session, struct production *production,
                      const struct producer *producer, struct error *error);
bool production_take_count(struct session *session, struct production *production,
                           struct error *error);

static inline bool production_has_more(const struct production *production)
{
    return production->done.pairs < production->total.pairs;
}

/* Writes the next pairs, one at least, as a batch in the depot. */
bool production_write(struct session *session, struct production *production, struct depot *depot,
                      struct batch *batch, struct error *error);
