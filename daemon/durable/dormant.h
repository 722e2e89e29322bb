/*
 * Dormant jobs: what keeps a long queue small.
 *
 * A stored job that depends on no other job has no need of the scheduler, or of arrays, before its
 * turn. So it is reduced to its stored document, and made anew from that when the loader reaches
 * it, or sooner if a later job must follow it.
 */
#pragma once

#include "daemon/durable/durable.h"

/* For a job that has just been opened and has its blobs: makes it dormant if that is worthwhile. */
void dormant_consider(struct durable *durable, struct store_bytes document);

/* Puts a dormant job back in the scheduler. False if it is stopped, or has to be. */
bool dormant_wake(struct durable *durable);

/* For a job that is about to write to the array, and so must follow them. */
void dormant_wake_readers(struct array *array);

/* What scheduler_job_stop is to other jobs. */
void dormant_stop(struct durable *durable, const struct error *reason);

/* Lets go of what a job keeps while it is dormant, if it is. */
void dormant_forget(struct durable *durable);
