/* The exported functions for float32. */
#define DTYPE HCD_FLOAT32
typedef float element, real, cblas_scalar;

#include "client/blas/entries/entry.h"

REAL_ROUTINES(s)
FUNCTION(dsdot, double, DSDOT, PAIR, VECTOR)
FUNCTION(sdsdot, float, SDSDOT, SDSDOT, VECTOR)
