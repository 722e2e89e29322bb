/* Persistent arrays. These functions are for whoever has the database. */
#pragma once

#include "daemon/store/request.h"

/*
 * Gives an array, if it exists, the type, shape and order of `array` and the content of `part`.
 * `old_blob`, which may be 0, is left for the caller to collect.
 */
bool stored_arrays_replace(struct database *database, const struct store_array *array,
                           struct part *part, uint64_t *old_blob, struct error *error);

bool stored_arrays_replay(struct database *database, const struct store_replay *replay,
                          struct error *error);
