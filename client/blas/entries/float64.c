/* The exported functions for float64. */
#define DTYPE HCD_FLOAT64
typedef double element, real, cblas_scalar;

#include "client/blas/entries/entry.h"

REAL_ROUTINES(d)
