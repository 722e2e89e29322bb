/*
 * Durable jobs: the stages that the store adds around a job's time in the scheduler.
 *
 * A durable job enters the scheduler at submission, gated, with arrays that have no homes. It is
 * loaded once it is on disk and its turn has come, and concluded once its outcome is on disk. One
 * that the daemon's stopping cuts short stays queued there. In a long queue, it is dormant
 * meanwhile.
 */
#pragma once

#include "daemon/durable/fetch.h"
#include "daemon/job.h"
#include "daemon/store/store.h"

enum durable_stage {
    DURABLE_SAVING,
    DURABLE_QUEUED,
    DURABLE_LOADING,
    DURABLE_LOADED,
    DURABLE_ENDING,
};

struct durable {
    struct job *job;
    enum durable_stage stage;
    bool is_due;       /* the scheduler has asked for it to be loaded */
    bool has_finished; /* the scheduler has finished it; saving or loading must end first */
    bool is_retracted; /* it was never stored */
    struct after after;
    uint64_t devices;
    struct dormancy *dormancy; /* while it is out of the scheduler, or else NULL */

    /* The loader's. */
    struct list link;
    const char *obstacle;   /* what keeps it from being loaded, or NULL */
    unsigned window_places; /* 0 outside the window */
    uint64_t window_bytes;
    int loading_steps;
    bool has_failed_to_load;
};

/* Opens the job, as saving, and takes the draft's operands and `after`. */
struct durable *durable_open(struct draft *draft, struct user *user, uint64_t id,
                             struct error *error);

/* Ends the saving. A job that was not stored vanishes. */
void durable_on_saved(struct durable *durable, bool is_stored);

void durable_on_due(struct job *job);
void durable_on_loaded(struct durable *durable);
void durable_on_finished(struct job *job);

/* Tries again to store the outcomes that the store refused. Returns whether there were any. */
bool durables_sweep(struct server *server);

/* NULL is harmless. */
void durable_free(struct durable *durable);

/* The persistent array that the operand writes, or NULL. */
struct array *durable_written_array(const struct job_operand *operand);

/* Opens a stored job again, as saving. */
struct durable *durable_reopen(struct user *user, const struct store_job *stored,
                               struct error *error);

/* For struct store_replay. A job that can no longer run is stored as failed. */
bool durable_replay(void *context, const struct store_job *stored, struct error *error);
