/* Results: a reply, and the outputs that it describes. Freeing one frees what the daemon made. */
#pragma once

#include "client/lib/operand.h"

/* Takes the reply, also when it fails, and the targets. `is_job` says that it may have outputs. */
struct hcd_result *result_new(struct hcd *hcd, struct reply *reply, struct targets *targets,
                              bool is_job, struct error *error);

/* Writes the outputs that were given as plain memory. */
bool result_deliver(struct hcd_result *result, struct error *error);
