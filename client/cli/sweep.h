/* Many jobs from one hc-submit. They are sent ahead of the answers, and finished in their order. */
#pragma once

#include "client/cli/client.h"
#include "client/cli/draft.h"

/*
 * Runs or stores the job, or the list of jobs, of each document among the words. One that fails is
 * told of, and the others go on. `first` is the first document, which has been read.
 */
bool sweep_run(struct client *client, const struct origin *first, struct error *error);
