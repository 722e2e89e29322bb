/* Runs launchers' `prepare` on a thread of its own, one call at a time, for the process's life. */
#pragma once

#include "daemon/worker/link.h"
#include "kernels/runtime/device.h"

struct builder;

/* Writes to the eventfd `wake` whenever an answer is ready. */
struct builder *builder_start(struct device *device, int wake, struct error *error);

bool builder_submit(struct builder *builder, const struct call *call, struct error *error);

/* Takes the next answer, if it is ready. */
bool builder_collect(struct builder *builder, struct link_prepared *answer);
