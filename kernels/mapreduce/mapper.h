/* The map phase: from ranges of the inputs to runs. */
#pragma once

#include "kernels/mapreduce/combiner.h"

struct mapper {
    struct feed feed;
    struct combiner combiner;
    bool has_range;
    bool is_interrupted; /* by a full table, within the feed's piece */
    uint64_t range_bytes;
    double seconds; /* that its kernels and uploads took so far */
};

/* Due in each errand that maps. */
bool mapper_visit(struct session *session, struct mapper *mapper, const struct shuffle *shuffle,
                  const struct mapreduce_brief *brief, struct error *error);

/* The shuffle must not be busy. With no step left, the mapper has no range any more. */
bool mapper_step(struct session *session, struct mapper *mapper, struct shuffle *shuffle,
                 struct error *error);

/* How much the next errand should map, going by the last range; or 0 if that told too little. */
uint64_t mapper_stride(const struct session *session, const struct mapper *mapper);

void mapper_release(struct session *session, struct mapper *mapper);
