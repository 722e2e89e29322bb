/* Chooses the type for whole numbers read from text: float64, unless that would lose digits. */
#pragma once

#include "proto/dtype.h"

#include <stdint.h>

/* Starts zeroed. */
struct census {
    bool past_float64;
    bool past_int64;
    bool past_uint64;
};

static inline void census_add(struct census *census, long double integer)
{
    census->past_float64 |= (double)integer != integer;
    census->past_int64 |= integer < INT64_MIN || integer > INT64_MAX;
    census->past_uint64 |= integer < 0;
}

/* Whether census_dtype holds every number exactly. */
static inline bool census_is_exact(const struct census *census)
{
    return !census->past_float64 || !census->past_int64 || !census->past_uint64;
}

static inline enum dtype census_dtype(const struct census *census)
{
    if (!census->past_float64)
        return DTYPE_FLOAT64;
    return census->past_int64 ? DTYPE_UINT64 : DTYPE_INT64;
}
