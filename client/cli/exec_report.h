/* The report of hcd exec: what the drop-in BLAS counted, for each routine. */
#pragma once

#include "client/blas/tally.h"
#include "proto/error.h"

/* Prints it on standard output. Processes that outlive the program may still be counting. */
bool exec_report(const struct tally *tally, bool is_json, struct error *error);
