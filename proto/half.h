/* The elements of float16 and bfloat16, for which C11 has no types. */
#pragma once

#include "proto/dtype.h"

#include <stdint.h>

/* Rounds to the nearest, ties to even. A NaN keeps only its sign. */
uint16_t half_encode(enum dtype dtype, long double value);
double half_decode(enum dtype dtype, uint16_t bits);
