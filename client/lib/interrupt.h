/* Waits that the program may end early, through the check that it gave to hcd_interrupt_when. */
#pragma once

#include "proto/error.h"

/* The part of a wait that may pass before the next check. A negative timeout has no limit. */
double interrupt_slice(double timeout);

/* Fails if the program wants this thread's wait to end. Call it without a connection's lock. */
bool interrupt_check(struct error *error);
