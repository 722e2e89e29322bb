/* `wait` and `cancel` for all of a user's jobs that have one label. */
#pragma once

#include "daemon/methods/methods.h"

/* Whether the request's param is {"label"}, rather than one job. */
bool label_is_meant(const struct request *request);
bool label_parse(const struct request *request, char label[LIMIT_NAME_BYTES + 1],
                 struct error *error);
bool label_not_found(const char *label, struct error *error);

method_handler label_wait, label_cancel;
