#include "kernels/engine.h"

const struct engine sparse_engine = {0}; /* not implemented */
