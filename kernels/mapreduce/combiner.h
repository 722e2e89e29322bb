/* The combiner: hash tables that map emits into. They grow, and at their limit become a run. */
#pragma once

#include "kernels/mapreduce/feed.h"
#include "kernels/mapreduce/shuffle.h"

struct combiner {
    struct hcd_table_form form;
    uint items; /* that map */
    uint most_bits;
    uint64_t slot_bytes;
    struct depot slots, heap, places;
    bool has_rehearsed;
    bool is_in_use; /* it is ready for pairs, and may hold some */
};

void combiner_plan(const struct session *session, struct combiner *combiner);

/* Enqueues the map of the feed's piece. The shuffle must not be busy. */
bool combiner_start(struct session *session, struct combiner *combiner, const struct feed *feed,
                    struct error *error);

/* Due once its status is read. Unless it `*is_complete`, room is made for it to be resumed. */
bool combiner_finish(struct session *session, struct combiner *combiner, struct shuffle *shuffle,
                     bool *is_complete, struct error *error);

/* Gives all its pairs to the shuffle. */
bool combiner_flush(struct session *session, struct combiner *combiner, struct shuffle *shuffle,
                    struct error *error);

void combiner_release(struct session *session, struct combiner *combiner);
