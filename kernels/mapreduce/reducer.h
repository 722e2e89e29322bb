/* The reduce phase: from runs to the result, or to another round. */
#pragma once

#include "kernels/mapreduce/mapper.h"
#include "kernels/mapreduce/merger.h"

enum reducer_stage {
    REDUCER_IDLE,
    REDUCER_MERGING,
    REDUCER_GROUPING_PAIRS,
    REDUCER_REDUCING,
    REDUCER_GROUPING_RESULT,
    REDUCER_DONE,
};

struct reducer {
    enum reducer_stage stage;
    struct merger merger;
    struct run from, result; /* of the present stage */
    uint64_t next;           /* key of `from` */
    uint group_count;        /* in the raw batch */
    bool goes_on;            /* there is no result, and the program wants another round */
};

/* Due until the stage is REDUCER_DONE. The shuffle must not be busy. */
bool reducer_step(struct session *session, struct reducer *reducer, struct mapper *mapper,
                  struct shuffle *shuffle, struct error *error);

void reducer_clear(struct reducer *reducer);
