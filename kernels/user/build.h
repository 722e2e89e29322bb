#pragma once

#include "kernels/engine.h"

/* Builds the program in the call's brief, in whichever way the device needs for its language. */
cl_program kernel_build(struct engine_call *call, struct error *error);
