#pragma once

#include "proto/procedure.h"

/* Reads a kernel job's arguments into a struct kernel_brief, which becomes the `detail`. */
bool kernel_read_arguments(struct procedure *procedure, struct error *error);
