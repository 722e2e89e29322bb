/* The launcher of transpose, which also copies: b[j,i] = a[i,j] for any two views. */
#pragma once

#include "kernels/launch.h"

bool transpose_prepare(struct device *device, const struct call *call, struct error *error);
bool transpose_enqueue(struct launch *launch, struct error *error);
