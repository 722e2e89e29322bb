/*
 * Outings: errands on their way through a worker, and the stays that they belong to.
 *
 * All is the main thread's, but that an outing is its chore's thread's until that is collected.
 */
#pragma once

#include "daemon/worker/chores.h"
#include "daemon/worker/link.h"
#include "kernels/runtime/memory.h"
#include "kernels/stay/workshop.h"

struct guests {
    struct workshop *workshop;
    struct memory *memory;
    struct list stays;
    uint64_t granted_bytes;
    unsigned departures; /* stays that have been closed; for the owner to reset */
};

struct outing {
    struct chore chore; /* runs it outside the line, to its end */
    struct guest *guest;
    struct engine_call call;
    struct transfer *transfers;
    bool is_in_line;
    struct error failure; /* that its job gets, or ERROR_NONE */
    bool has_broken_device;
    struct report report; /* if it ran as a chore */
};

void guests_init(struct guests *guests, struct workshop *workshop, struct memory *memory);

/* A stay with an errand under way is abandoned, and closed after that. */
void guests_end_stay(struct guests *guests, uint64_t stay);

/* From a LINK_ERRAND. A fault in the visits fails the errand when it is run, and not this. */
struct outing *outing_open(struct guests *guests, const struct link_message *received,
                           struct error *error);

/* Runs the engine, as stay_run does. False, with `error`, only if the device is broken. */
bool outing_run(struct outing *outing, struct launch *launch, cl_event *final, struct error *error);

/* Its commands must be complete. Sends the answer with that report, and frees the outing. */
void outing_finish(struct guests *guests, struct outing *outing, struct report report,
                   struct channel *channel);
