/* Reads what the drop-in needs from the daemon's replies. For any thread. */
#pragma once

#include "client/include/hcd.h"

#include <complex.h>

/* The nominal rate of the best device that is ready, from the answer to `devices`; or 0. */
double reply_best_flops(const struct hcd_result *devices);

/* A job's scalar result. */
enum hcd_status reply_value(const struct hcd_result *result, double complex *value,
                            struct hcd_error *error);
