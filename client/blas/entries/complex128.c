/* The exported functions for complex128. */
#define DTYPE HCD_COMPLEX128
typedef double _Complex element;
typedef double real;
typedef const void *cblas_scalar;

#include "client/blas/entries/entry.h"

COMPLEX_ROUTINES(z, d)
