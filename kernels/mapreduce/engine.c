#include "kernels/engine.h"

const struct engine mapreduce_engine = {0}; /* not implemented */
