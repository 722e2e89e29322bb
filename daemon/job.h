/*
 * Jobs, and the table of those that are open or finished recently.
 *
 * A job is open from job_open to job_conclude, and holds its arrays for that long. The scheduler
 * finishes every job exactly once, whatever stops it; a volatile job is then concluded at once, and
 * a durable one when its outcome is on disk.
 */
#pragma once

#include "daemon/dispatch.h"
#include "daemon/draft.h"
#include "daemon/request.h"

enum job_state { JOB_QUEUED, JOB_RUNNING, JOB_DONE, JOB_FAILED, JOB_CANCELLED, JOB_STATE_COUNT };

extern const char *const job_state_names[];

struct job {
    struct ticket ticket;
    uint64_t id;
    UT_hash_handle by_id;
    struct list link; /* in its connection while it is open; then among the recent jobs */
    struct user *user;
    enum job_state state;

    const char *op; /* static */
    enum priority priority;
    char *key, *label; /* or NULL */
    double submitted;  /* seconds since 1970 */
    double timeout;
    bool is_durable, keep, explain, trace;
    bool is_awaited;          /* by a stop */
    struct operands operands; /* while it is open */

    struct request *request; /* the `run` of an open volatile job */
    struct durable *durable; /* of an open durable job */
    struct list watchers;    /* requests */
    uv_timer_t *timer;       /* while a job with a timeout runs */
    struct job_facts facts;  /* while it is not in the scheduler; it owns the estimates */
    char *log;               /* clean lines that came with its failure, or NULL */
};

struct job_table {
    struct job *by_id;
    bool is_shuffled; /* a retried job is out of the order of the ids */
    struct list recent;
    size_t recent_count, awaited_count;
    uint64_t counts[JOB_STATE_COUNT];
};

void jobs_init(struct job_table *table);
void jobs_free(struct server *server);
uint64_t jobs_open_count(const struct job_table *table);

/* Counts, in `awaited_count`, the jobs that a stop would lose: those running or not stored. */
void jobs_mark_awaited(struct job_table *table);
void jobs_stop_all(struct server *server, const struct error *reason);

/* The job with the highest id, from which by_id.prev leads through the others in order. */
struct job *jobs_newest(struct job_table *table);

/*
 * Hands a draft whose `after` is resolved to the scheduler: as a volatile job that answers the
 * request, or without a request as a durable one. Takes the draft's operands if it succeeds.
 */
struct job *job_open(struct draft *draft, struct user *user, uint64_t id, struct request *request,
                     struct error *error);

/* Takes a durable job that has just entered the scheduler out again, and frees its operands. */
void job_withdraw(struct job *job);

/* Hands a job that is not in the scheduler to it. Takes the draft's operands if it succeeds. */
bool job_enter(struct job *job, struct draft *draft, struct error *error);

/* It is finished later, never within this call. */
void job_stop(struct job *job, const struct error *reason);
void job_cancel(struct job *job, const struct user *by);

void job_on_started(struct job *job);
void job_on_finished(struct job *job);

/* Ends a finished job, as done if `failure` is NULL, and answers all who wait for it. */
void job_conclude(struct job *job, const struct error *failure);

/* Removes a concluded job that nobody was told of, as if it had never been. */
void job_retract(struct job *job);

/* Drops a concluded job from memory. */
void job_forget(struct job *job);

/* Has `step` called when the open job is concluded, with the job in request->state. */
void job_watch(struct job *job, struct request *request, request_step *step);

/* Answers a `wait`, now or once the job is concluded. */
void job_wait(struct job *job, struct request *request);

struct job *job_by_id(const struct server *server, uint64_t id);
bool job_not_found(uint64_t id, struct error *error);

static inline bool job_is_open(const struct job *job)
{
    return job->state < JOB_DONE;
}

/* Why a finished job is not done, or NULL. */
const struct error *job_failure(const struct job *job);

/* Holds until the next call into the scheduler. */
const struct job_facts *job_facts(const struct job *job);

/* For struct scheduler_options. */
void *job_make_temporary(void *context, void *ticket, uint64_t bytes, struct home *home,
                         struct error *error);
struct sched_array *job_make_late(void *context, void *ticket, int index, const struct view *view,
                                  struct error *error);
