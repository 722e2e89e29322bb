/* Asks the daemon what it could compute on. For any thread. */
#pragma once

#include "client/include/hcd.h"

/* Sets `flops` to the nominal rate of the best device that is ready, or to 0. */
enum hcd_status survey_devices(struct hcd *hcd, double *flops, struct hcd_error *error);
