#pragma once

#include "scheduler/plans/director.h"
#include "scheduler/region.h"
#include "scheduler/scheduler.h"

struct sim_procedure {
    bool is_sandboxed;
    bool is_placed;     /* its operands are on the device rather than at home */
    double least_share; /* of a device's memory */
    int64_t band_rows;

    struct call call;
    struct procedure procedure;
    struct procedure_operand operands[GEMM_C + 1];
    struct sched_array *arrays[GEMM_C + 1];
};

/* Turns the spec of a gemm whose output overlaps no input into a procedure's. */
void sim_procedure_fill(struct sim_procedure *sim, struct job_spec *spec);
