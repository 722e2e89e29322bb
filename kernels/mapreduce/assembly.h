/* Assembling the user's source and the framework's into one program. */
#pragma once

#include "kernels/mapreduce/session.h"

/* Sets session->program. A build's log names the user's file and lines. */
bool assembly_build(struct session *session, struct error *error);
