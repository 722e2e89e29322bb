/* Jobs as a program builds them. The library knows no operation: the daemon checks the names. */
#pragma once

#include "client/lib/operand.h"

/* Packs the job, which is to be stored if `targets` is NULL. See operand_pack. */
bool job_pack(const struct hcd_job *job, const struct hcd *hcd, struct request *request,
              struct targets *targets, struct error *error);
