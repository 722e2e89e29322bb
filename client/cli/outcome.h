/* A finished job's outputs, and where they go: to the files of -o, to JSON, or to a summary. */
#pragma once

#include "client/cli/held.h"
#include "proto/op.h"

/* While it is open, no job changes the outputs. */
struct outcome {
    const struct answer *answer;
    struct {
        const char *name;
        struct held held; /* borrowed from the answer */
        struct hcd_lease *lease;
    } outputs[LIMIT_OPERANDS];
    size_t output_count;
};

/* Close it also when this fails. */
bool outcome_open(struct outcome *outcome, const struct answer *answer, struct error *error);
void outcome_close(struct outcome *outcome);

/* NULL if it has none of that name. */
const struct held *outcome_output(const struct outcome *outcome, const char *name);

/* Whether each -o names an output of the operation and a file that can be written. */
bool outcome_check_files(const struct client *client, const struct op *op, uint64_t id,
                         const char *key, struct error *error);

/* Whether each -o has {id} or {key} in it. */
bool outcome_files_differ(const struct client *client);

/* Writes the file of each -o. `key` is the job's, or empty. */
bool outcome_write_files(const struct client *client, const struct outcome *outcome,
                         const char *key, struct error *error);

/* Prints the result as JSON, or else a summary unless there is -o. */
bool outcome_print(const struct client *client, const struct outcome *outcome, struct error *error);
