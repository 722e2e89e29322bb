/* The daemon's log: one short line on standard error for each event that an owner cares about. */
#pragma once

#include "proto/macros.h"

void log_line(const char *format, ...) PRINTF_LIKE(1);
