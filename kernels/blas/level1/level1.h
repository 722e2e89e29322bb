/* The launchers of BLAS level 1: FAMILY_MAP and FAMILY_REDUCE. */
#pragma once

#include "kernels/launch.h"

bool vector_map_prepare(struct device *device, const struct call *call, struct error *error);
bool vector_map_enqueue(struct launch *launch, struct error *error);

bool vector_reduce_prepare(struct device *device, const struct call *call, struct error *error);
bool vector_reduce_enqueue(struct launch *launch, struct error *error);
