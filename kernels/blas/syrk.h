/* The launcher of syrk, herk, syr2k and her2k: one or two products whose c has a side. */
#pragma once

#include "kernels/launch.h"

bool syrk_prepare(struct device *device, const struct call *call, struct error *error);
bool syrk_enqueue(struct launch *launch, struct error *error);
