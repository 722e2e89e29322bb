/* A stray kernel can scribble over its worker, so the daemon checks all that a worker says. */
#pragma once

#include "daemon/worker/link.h"

/* Leaves text terminated and printable, and flags, enums and times in range; or fails. */
bool sanitize_message(struct link_message *received, struct error *error);
