/* Matching a job's inputs and params to a program's declarations. */
#pragma once

#include "proto/procedure.h"
#include "scheduler/plans/sparse/ir.h"

/* Finds the facts, and adds an operand for each output. */
bool bind_arguments(struct procedure *procedure, const struct syntax *syntax, struct facts *facts,
                    struct error *error);
