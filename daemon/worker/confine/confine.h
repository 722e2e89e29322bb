/*
 * Turning this process into a sandbox, for good. docs/sandbox.md says what that promises.
 *
 * Whatever the system offers must work, and what it does not offer is left out.
 */
#pragma once

#include "proto/error.h"

#include <limits.h>
#include <stdint.h>

/*
 * Due while there is one thread, and no driver is loaded. Leaves in `home` the one folder that can
 * be written: `cache_dir`, or a temporary one if that is NULL or unusable.
 */
bool confine(const char *cache_dir, bool needs_hardware, char home[PATH_MAX], struct error *error);

/* Due once the driver is loaded, which would otherwise take the limit for the device's size. */
bool confine_memory(uint64_t device_bytes, uint64_t host_bytes, struct error *error);

/* The parts */

bool confine_files(const char *home, bool needs_hardware, struct error *error);
bool confine_calls(bool needs_hardware, struct error *error);

/*
 * Starts the warden: a process outside the sandbox, which kills what that started even if the
 * daemon is gone, and keeps its home from filling the disk.
 */
bool warden_start(const char *home, bool is_temporary, struct error *error);
