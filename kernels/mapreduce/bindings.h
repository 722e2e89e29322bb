/* The program's params and states, between the errand's visits and the device. */
#pragma once

#include "kernels/mapreduce/session.h"

bool bindings_load(struct session *session, struct error *error);

/* Only the states, to or from the visits. */
bool bindings_move_states(struct session *session, bool is_upload, struct error *error);
