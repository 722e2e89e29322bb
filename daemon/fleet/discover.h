/* Finds the machine's OpenCL devices by asking a child, since the daemon never loads OpenCL. */
#pragma once

#include "daemon/worker/link.h"

struct discovery {
    size_t count;
    struct link_start devices[LIMIT_DEVICES];
};

/* Blocks. The order does not depend on that of the platforms. Finding none is a failure. */
bool discover_devices(const char *program, const char *cache_dir, struct discovery *discovery,
                      struct error *error);
