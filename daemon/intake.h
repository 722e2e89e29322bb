/*
 * Intake: from the job in a `run` or `submit` to a checked draft with its inline arrays filled.
 *
 * The request holds its connection from the start until its method resumes or answers it.
 */
#pragma once

#include "daemon/draft.h"
#include "daemon/request.h"

/* Reads the request's job, binds its arrays and checks it. Free the draft even if this fails. */
bool intake_read(struct draft *draft, struct request *request, struct error *error);

/*
 * Gives the inline arrays homes, unless they have some, and their elements. Then calls `filled`,
 * perhaps at once, with request->failure set if an element was bad. request->state must point to
 * the draft.
 */
bool intake_fill(struct request *request, request_step *filled, struct error *error);

/* Fails the request, with the draft's log if it has one. */
void intake_refuse(const struct draft *draft, struct request *request, const struct error *error);
