/*
 * Ids that no restart repeats. The database records a bound well ahead of what has been taken, and
 * the bound moves on before it is reached. A crash skips what was left. Loop only.
 */
#pragma once

#include "daemon/store/store.h"

struct sequence {
    uint64_t next;
    uint64_t bound; /* committed; no id reaches it */
    bool is_reserving;
};

bool ids_open(struct store *store, struct error *error);

/* Gives back the ids that were not taken, so that a clean restart leaves no gap. */
void ids_return(struct store *store);
