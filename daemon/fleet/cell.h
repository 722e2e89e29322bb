/* The daemon's part in confining a sandbox: what it starts with, and how it gets arrays. */
#pragma once

#include "proto/error.h"

#define CELL_VARIABLE_LIMIT 128

/* Those of our variables that choose and tune drivers, and no others. Ends with NULL. */
void cell_environment(char *variables[CELL_VARIABLE_LIMIT]);

/*
 * A file for all that a sandbox prints. It has a fixed size, so that a flood costs nothing and
 * nobody has to keep reading. Returns -1 on failure.
 */
int cell_open_output(struct error *error);

/* Returns how much there is. `text` must have room for LIMIT_ANSWER_BYTES. */
size_t cell_read_output(int output, char *text);
void cell_clear_output(int output);

/* A new descriptor for a memfd, from which no writable one can be had. Returns -1 on failure. */
int cell_open_for_reading(int memfd, struct error *error);
