/*
 * The loader: gives homes to the durable jobs whose turn has come, and reads their inputs.
 *
 * Only a window of jobs is loaded at a time, so a long queue costs no memory or descriptors. Each
 * user has a window for each priority, and it is the scheduler that chooses among them.
 */
#pragma once

#include "proto/list.h"
#include "scheduler/scheduler.h"

struct durable;
struct server;

struct loader {
    struct window {
        struct list queue;
        size_t places; /* that its loaded jobs take */
        uint64_t bytes;
        struct error shortage; /* why the first in the queue has no homes yet */
    } windows[PRIORITY_COUNT];
    struct list parked;   /* they wait for an array's writer or a drained device; others go first */
    struct list stopped;  /* dormant jobs, which are finished from here */
    struct list unstored; /* finished jobs whose outcomes the store refused */
    struct error store_failure; /* why */
};

void loader_init(struct loader *loader);
void loader_enqueue(struct loader *loader, struct durable *durable);

/* Puts back what a loaded job has half written, so that it can start again. */
void loader_reload(struct durable *durable);

/* The job is over, whether or not it was loaded. */
void loader_leave(struct loader *loader, struct durable *durable);

/* What parked jobs wait for may have happened. */
void loader_unpark(struct loader *loader);

/* Finishes the stopped jobs, and starts loading what fits. Returns whether there was any. */
bool loaders_run(struct server *server);
