/* IEEE binary16, for which C11 has no type. */
#pragma once

#include <stdint.h>

/* Rounds to the nearest, ties to even. A NaN keeps only its sign. */
uint16_t half_encode(long double value);
double half_decode(uint16_t bits);
