/* The daemon's log: one short line on standard error for each event that an owner cares about. */
#pragma once

#include "proto/macros.h"

/* Whatever the arguments hold, it is one line of printable text. */
void log_line(const char *format, ...) PRINTF_LIKE(1);

/* For what clients can cause at will: past a burst, one line a second. Loop thread only. */
void log_sparingly(const char *format, ...) PRINTF_LIKE(1);
