/* Asking how far a job is, and cancelling it. */
#pragma once

#include "client/lib/connection.h"

/* Sends a request that is answered by a job's description, or by its state alone. */
bool progress_ask(struct hcd *hcd, struct request *request, struct hcd_progress *progress,
                  struct error *error);
