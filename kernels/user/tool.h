/* Finding a program of LLVM's, and running it as a filter. */
#pragma once

#include "kernels/runtime/cache.h"

struct tool {
    char path[PATH_MAX];
    int version; /* of LLVM, if its name tells; or else 0 */
};

/* Looks on PATH for NAME-VERSION, the newest or else the oldest, and then for NAME. */
bool tool_find(const char *name, bool wants_newest, struct tool *tool);

/*
 * Replaces `data` with what the tool makes of it. The arguments end with NULL. If the tool fails,
 * `*log` is what it said, malloc'd.
 */
bool tool_filter(const struct tool *tool, const char *const *arguments, struct binary *data,
                 char **log, struct error *error);
