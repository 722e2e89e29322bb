/*
 * The merger: makes one run of the session's. Only the device knows the keys' order and how to
 * combine, so the heads of neighbouring runs are merged there, as far as that is final.
 */
#pragma once

#include "kernels/mapreduce/shuffle.h"

struct merger {
    size_t first, count; /* the runs being merged */
    uint64_t taken[HCD_FAN_IN];
    struct run merged;
};

/* Puts the runs in the order of their origins, and leaves at least one. */
bool merger_begin(struct session *session, struct merger *merger, struct error *error);

/* Due until there is one run. The shuffle must not be busy. */
bool merger_step(struct session *session, struct merger *merger, struct shuffle *shuffle,
                 struct error *error);
