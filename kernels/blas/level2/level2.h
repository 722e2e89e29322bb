/* The launchers of BLAS level 2. */
#pragma once

#include "kernels/launch.h"

/* FAMILY_GEMV and FAMILY_TRMV. */
bool matvec_prepare(struct device *device, const struct call *call, struct error *error);
bool matvec_enqueue(struct launch *launch, struct error *error);

/* FAMILY_TRSV. */
bool substitute_prepare(struct device *device, const struct call *call, struct error *error);
bool substitute_enqueue(struct launch *launch, struct error *error);

/* FAMILY_GER. */
bool rank_update_prepare(struct device *device, const struct call *call, struct error *error);
bool rank_update_enqueue(struct launch *launch, struct error *error);
