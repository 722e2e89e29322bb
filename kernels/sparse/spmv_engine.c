#include "kernels/engine.h"

const struct engine spmv_engine = {0}; /* not implemented */
