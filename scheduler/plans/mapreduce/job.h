/* A checked MapReduce job: the procedure's detail. */
#pragma once

#include "proto/ops/mapreduce/errands.h"
#include "proto/procedure.h"

/* What mapping a byte costs, in bytes of a kernel that is bound by memory. */
#define MAPREDUCE_TRAFFIC 16.0

/* All of an operand, or one of the parts that `sizes` cuts it into. */
struct mapreduce_input_part {
    int operand;
    uint64_t first, units; /* bytes of text, or records */
};

struct mapreduce_job {
    struct mapreduce_setup *setup;
    size_t setup_size; /* with what follows it */

    /* Operands, or -1 */
    int params[MAPREDUCE_PARAMS], states[MAPREDUCE_PARAMS];
    int outputs[MAPREDUCE_OUTPUTS];
    int mailbox;

    struct mapreduce_input_part *inputs;
    uint32_t input_count;
    bool is_cut;
    struct view state_views[MAPREDUCE_PARAMS];
    bool is_bound[MAPREDUCE_PARAMS]; /* its number is known */
};

bool mapreduce_check(struct procedure *procedure, struct error *error);

/* Gives each param its value and its place. The inputs must have been checked. */
bool mapreduce_bind_params(struct mapreduce_job *job, const struct procedure *procedure,
                           struct error *error);

/*
 * Works out the sizes between a type's brackets, at most two. If `given` is the array of that type,
 * a size that is just the name of a param without a value gives it one.
 */
bool mapreduce_shape(struct mapreduce_job *job, const struct mapreduce_type *type,
                     const struct view *given, struct view *shape, struct error *error);
