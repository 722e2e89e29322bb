/*
 * Keeping compilation off the launching thread.
 *
 * CPU drivers compile a kernel again when it is first launched: once for each local size, and once
 * more if the grid is wide. So launchers fix their local sizes, take their grids from grid_folded,
 * and have `prepare` launch each kernel once.
 */
#pragma once

#include "kernels/launch.h"

/* False for a simulator that claims to be of every type. */
bool device_is_cpu(const struct device *device);

/*
 * At least `groups` work-groups of `local` items, folded so that no dimension is wide. The kernel
 * finds its place with group_index, from warm.cl, and ignores the surplus.
 */
struct grid grid_folded(uint64_t groups, size_t local);

/*
 * Runs one work-group on a CPU and waits for it; the arguments must leave it nothing to do. Uses a
 * queue and a kernel object of its own, so any thread may call it at any time.
 */
bool kernel_warm(struct device *device, cl_kernel kernel, size_t local,
                 const struct argument *arguments, size_t count, struct error *error);
