/* Jobs as a program builds them. The library knows no operation: the daemon checks the names. */
#pragma once

#include "client/lib/operand.h"

/* Packs the job into the request. `targets` must be kept until the request has been sent. */
bool job_pack(const struct hcd_job *job, struct hcd *hcd, struct request *request,
              struct targets *targets, struct error *error);

/* Makes the job fail in that way when it is run, unless it has a fault already. */
void job_fail(struct hcd_job *job, const struct error *fault);
