/* How a job ran: its placement and times in words, and its timeline as a file. */
#pragma once

#include "proto/error.h"

#include <msgpack.h>

/* `job` is a result or a job's description. Prints what it has. */
void explain_print(const msgpack_object *job);

/* Writes a result's trace in Chrome's format: a process per device, a thread per stage. */
bool explain_write_trace(const msgpack_object *result, const char *path, struct error *error);
