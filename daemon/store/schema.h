/* The tables, and the way from each released version of them to the next. See docs/storage.md. */
#pragma once

#include "daemon/store/database.h"

/* Configures a database just opened and brings it up to date, or refuses it untouched. */
bool schema_prepare(struct database *database, struct error *error);
