/*
 * Jobs: jobs.c writes them and job_queries.c reads them. These functions are for whoever has the
 * database.
 */
#pragma once

#include "daemon/store/request.h"

/* With its inputs and outputs. */
bool stored_jobs_delete(struct store_request *request, struct database *database, uint64_t id,
                        struct error *error);

bool stored_jobs_replay(struct database *database, const struct store_replay *replay,
                        struct error *error);
