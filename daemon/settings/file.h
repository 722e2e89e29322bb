/* The INI file. See docs/configuration.md. */
#pragma once

#include "daemon/config.h"

/* Reads `config->file` over what is set so far. Stops at the first error, and names its line. */
bool settings_read_file(struct config *config, struct error *error);
