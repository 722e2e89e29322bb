#include "kernels/engine.h"

const struct engine kernel_engine = {0}; /* not implemented */
