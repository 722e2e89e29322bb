/*
 * The orders on their way through a device. Main thread only.
 *
 * Uploads, tasks and downloads each have an in-order queue, and events join the three. An order is
 * enqueued whole as it arrives, and nothing here waits for one: the caller sleeps as it is told.
 */
#pragma once

#include "daemon/worker/outing.h"

struct pipeline;

/* The driver's threads write to the eventfd `wake`. It lasts for the life of the process. */
struct pipeline *pipeline_open(struct device *device, struct memory *memory, int wake,
                               struct error *error);

/*
 * A refusal is an ordinary report. After a failure the pipeline is not to be used again. `outing`
 * is NULL unless the order is an errand, whose engine runs in this call and may wait.
 */
bool pipeline_submit(struct pipeline *pipeline, const struct order *order,
                     const struct transfer *transfers, struct outing *outing, struct error *error);

enum pipeline_status { PIPELINE_REPORTED, PIPELINE_PENDING, PIPELINE_FAILED };

/* Takes the oldest order's report and outing, if that order is complete. */
enum pipeline_status pipeline_collect(struct pipeline *pipeline, struct report *report,
                                      struct outing **outing, struct error *error);

bool pipeline_is_empty(const struct pipeline *pipeline);

/* With orders pending: how long to wait for `wake`, in seconds, before collecting again. */
double pipeline_patience(struct pipeline *pipeline);

/* Whether brief orders come one at a time, and so briskly that the worker should not sleep. */
bool pipeline_keeps_vigil(struct pipeline *pipeline);
