/* The shuffle: sorts batches of pairs, and brings them to runs. */
#pragma once

#include "kernels/mapreduce/production.h"

struct shuffle {
    /* Each batch of these becomes a new run. */
    struct production source;
    struct origin origin;

    /* Sorting the raw batch */
    struct batch raw;
    struct depot entries[2]; /* the first holds sorted lists of `width` */
    uint part_count;         /* unless it is 0, `width` counts parts rather than entries */
    uint count, span, width;
    uint block; /* above 1, a key may have so many values that they are first combined in blocks */
    bool is_sorting;

    /* What these come to is appended to the target. */
    struct production outflow;
    struct run *target;
};

/* Whether steps are due before the shuffle can be given anything else. */
bool shuffle_is_busy(const struct shuffle *shuffle);
bool shuffle_step(struct session *session, struct shuffle *shuffle, struct error *error);

/* Begins to merge what is taken from the status's parts of the raw batch, each of them sorted. */
bool shuffle_merge(struct session *session, struct shuffle *shuffle, uint part_count,
                   struct run *target, struct error *error);

/* Frees the memory for sorting. */
void shuffle_release(struct session *session, struct shuffle *shuffle);
