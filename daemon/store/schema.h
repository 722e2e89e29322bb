/* The tables, and the way from each released version of them to the next. See docs/storage.md. */
#pragma once

#include "daemon/store/database.h"

/* 0 for an empty database. Refuses a newer format or a foreign file, and changes nothing. */
bool schema_read_version(struct database *database, uint64_t *version, struct error *error);

/* Makes the tables, or brings them from that version up to date. */
bool schema_prepare(struct database *database, uint64_t version, struct error *error);
