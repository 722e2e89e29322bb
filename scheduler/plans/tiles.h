/* One device's walk through all the tiles of a call. A zeroed walk is at the start. */
#pragma once

#include "scheduler/plans/plan.h"

bool walk_has_next(const struct walk *walk, const struct call *call);

/* Sets all of the task but its arrays and its scratch memory. */
void walk_next(struct walk *walk, const struct call *call, const struct offer *offer,
               struct task *task);
