/* The rows of the table of procedures. */
#pragma once

#include "proto/procedure.h"

extern const struct procedure_spec kernel_spec, mapreduce_spec, spmv_spec, spmm_spec, sparse_spec;
