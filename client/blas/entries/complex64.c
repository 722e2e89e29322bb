/* The exported functions for complex64. */
#define DTYPE HCD_COMPLEX64
typedef float _Complex element;
typedef float real;
typedef const void *cblas_scalar;

#include "client/blas/entries/entry.h"

COMPLEX_ROUTINES(c, s)
