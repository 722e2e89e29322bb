/* A finished job's outputs, and where they go: to the files of -o, to JSON, or to a summary. */
#pragma once

#include "client/cli/destination.h"
#include "client/cli/item.h"

/* While it is open, no job changes the outputs. */
struct outcome {
    const struct answer *answer;
    struct outputs outputs;
    struct {
        struct item item; /* borrowed from the answer */
        struct hcd_lease *lease;
    } * arrays; /* one for each of the outputs */
};

/* Close it also when this fails. */
bool outcome_open(struct outcome *outcome, const char *operation, const struct answer *answer,
                  struct error *error);
void outcome_close(struct outcome *outcome);

/* NULL if it has no dense output of that name. */
const struct held *outcome_output(const struct outcome *outcome, const char *name);

/* Writes the file of each -o. `key` is the job's, or empty. */
bool outcome_write_files(const struct client *client, const struct outcome *outcome,
                         const char *key, struct error *error);

/* Prints the result as JSON, or else a summary unless there is -o. */
bool outcome_print(const struct client *client, const struct outcome *outcome, struct error *error);
