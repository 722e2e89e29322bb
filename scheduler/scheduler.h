/*
 * The scheduler: which task runs on which device, which copies are valid, and what to evict.
 *
 * It is pure. It has no clock, thread or I/O: its caller reports events, and then takes decisions
 * from scheduler_next until there are none. Events may be reported between any two decisions.
 * Times are seconds on one monotonic clock, as of the last scheduler_set_time.
 */
#pragma once

#include "proto/order.h"

struct director;
struct scheduler;
struct sched_array;
struct sched_client;
struct sched_job;

struct scheduler_options {
    double idle_seconds; /* after which an idle device's memory is given back */
    void *context;

    /*
     * Makes a home for a planner's temporary array, during scheduler_submit of the job with that
     * owner. Returns the temporary's owner, which comes back in DECIDE_ARRAY_CLOSED.
     */
    void *(*make_temporary)(void *context, void *job_owner, uint64_t bytes, struct home *home,
                            struct error *error);

    /*
     * Makes the array of a procedure's late operand, with a home, in place of any from an earlier
     * try. The job's owner keeps it, and may open, close and house arrays meanwhile.
     */
    struct sched_array *(*make_late)(void *context, void *job_owner, int operand,
                                     const struct view *view, struct error *error);
};

struct scheduler *scheduler_open(const struct scheduler_options *options, struct error *error);

/* Frees everything that it made, open or not, without further decisions. */
void scheduler_close(struct scheduler *scheduler);

void scheduler_set_time(struct scheduler *scheduler, double now);

/* When scheduler_next should be called even if nothing happens, or INFINITY. */
double scheduler_deadline(const struct scheduler *scheduler);

/* Decisions */

enum decision_kind {
    DECIDE_PREPARE,      /* device, call: build programs; answer with scheduler_device_prepared */
    DECIDE_ORDER,        /* device, order, transfers: answer with scheduler_device_report */
    DECIDE_FREE_BLOCK,   /* device, block */
    DECIDE_END_STAY,     /* device, stay: an errand that is under way must still be answered */
    DECIDE_TRIM,         /* device: give back scratch memory, pools and unheld goods */
    DECIDE_DRAINED,      /* device: it is idle and holds nothing, so its worker may stop */
    DECIDE_JOB_LOAD,     /* owner: a gated job's turn has come; answer with scheduler_job_loaded */
    DECIDE_JOB_STARTED,  /* owner: its first task has been ordered; comes at most once */
    DECIDE_JOB_GRANTED,  /* owner: the home of a host access is valid, and is the owner's to use */
    DECIDE_JOB_FINISHED, /* owner: no worker touches its arrays any more; see its facts */
    DECIDE_ARRAY_CLOSED, /* owner: nothing uses its home any more */
};

/* Its pointers hold until the next call into the scheduler. */
struct decision {
    enum decision_kind kind;
    int device;
    uint32_t block;
    uint64_t stay;
    void *owner;
    const struct call *call;
    const struct order *order;
    const struct transfer *transfers;
    struct errand_baggage baggage; /* of an order that is an errand */
};

bool scheduler_next(struct scheduler *scheduler, struct decision *decision);

/* Devices, numbered from 0 in the order of adding. Each begins as DEVICE_STARTING. */

enum device_state {
    DEVICE_STARTING,
    DEVICE_READY,
    DEVICE_FAILING,
    DEVICE_DRAINING,
    DEVICE_DRAINED
};

struct device_facts {
    enum device_state state;
    size_t queued_jobs, running_orders;
    double backlog_seconds; /* predicted */
    double busy_seconds;
    uint64_t used_bytes, peak_bytes; /* of copies and scratch memory */
    uint64_t tasks, evictions, uploaded_bytes, downloaded_bytes;
};

bool scheduler_device_add(struct scheduler *scheduler, const struct device_info *info,
                          struct error *error);
void scheduler_device_up(struct scheduler *scheduler, int index, const struct device_info *info);

/* The worker is gone, with all that it held. `reason` is NULL if it was stopped on purpose. */
void scheduler_device_down(struct scheduler *scheduler, int index, const struct error *reason,
                           bool is_failing);
void scheduler_device_prepared(struct scheduler *scheduler, int index, int kind,
                               const struct error *failure);
void scheduler_device_report(struct scheduler *scheduler, int index, const struct report *report);

/*
 * The same for any order, with what the engine answered if it was an errand. An errand outside the
 * line that is ORDER_REFUSED lost its stay through no fault of the job, which is tried again.
 * Sandboxed ones must be answered even if the device's own worker has gone.
 */
void scheduler_device_answer(struct scheduler *scheduler, int index, const struct report *report,
                             const void *answer, size_t size);

/* A draining device finishes the jobs that it began. Jobs that only it can run wait for resume. */
void scheduler_device_drain(struct scheduler *scheduler, int index);
void scheduler_device_resume(struct scheduler *scheduler, int index);

struct device_facts scheduler_device_facts(const struct scheduler *scheduler, int index);
const char *device_state_name(enum device_state state);

/* Calls `save` for each of a device's timing records that changed since it was last called. */
void scheduler_history_save(struct scheduler *scheduler, int index,
                            void (*save)(void *context, const char *key, const void *bytes,
                                         size_t size),
                            void *context);

/* Ignores a record that it does not understand. */
void scheduler_history_load(struct scheduler *scheduler, int index, const char *key,
                            const void *bytes, size_t size);

/* Clients. Device time is shared among users by weight, then among each user's clients. */

struct sched_client *scheduler_client_open(struct scheduler *scheduler, uint32_t user,
                                           double user_weight, struct error *error);
void scheduler_client_set_weight(struct sched_client *client, double weight);

/* The device time that it has had. */
double scheduler_client_seconds(const struct sched_client *client);

/* Its jobs go on. */
void scheduler_client_close(struct scheduler *scheduler, struct sched_client *client);

/* Arrays. Each begins valid at its home, which must be set before a task or an access needs it. */

struct sched_array *scheduler_array_open(struct scheduler *scheduler, uint64_t bytes, void *owner,
                                         struct error *error);
void scheduler_array_set_home(struct sched_array *array, struct home home);

/* The view's elements may have changed at home without a host access. */
void scheduler_array_touched(struct sched_array *array, const struct view *view);

/* The whole array was put back at home from elsewhere: no copy is valid, and nothing is lost. */
void scheduler_array_restored(struct sched_array *array);

/* Whether a job or a host access that writes to it is still open, durable jobs aside. */
bool scheduler_array_has_volatile_writer(const struct sched_array *array);

/* The devices that hold some of it, as a bit for each. */
uint64_t scheduler_array_devices(const struct sched_array *array);

/* Jobs that use it go on. DECIDE_ARRAY_CLOSED follows once they are all closed. */
void scheduler_array_close(struct scheduler *scheduler, struct sched_array *array);

/* Jobs. Those that conflict over a region run in the order of submission. */

enum priority { PRIORITY_LOW, PRIORITY_NORMAL, PRIORITY_HIGH, PRIORITY_COUNT };

struct job_spec {
    uint64_t id;
    void *owner;
    struct sched_client *client;
    const struct call *call;                    /* checked */
    struct sched_array *arrays[LIMIT_OPERANDS]; /* by operand; the same array may come twice */

    /* In place of those two. It is checked, and must outlast the job. Late operands have NULL. */
    const struct procedure *procedure;
    struct sched_array *const *procedure_arrays;
    const struct director *director; /* NULL for the procedure's own */

    uint64_t devices; /* that may run it, as a bit for each */
    bool force_split; /* use all of them that can run it */
    enum priority priority;
    bool keep;
    bool is_gated;   /* wait for scheduler_job_loaded, once its prerequisites are closed */
    bool is_durable; /* it takes effect only when closed, so nothing may follow it any sooner */
    bool wants_trace;
    struct sched_job *const *after; /* open jobs */
    size_t after_count;
};

/* Refuses at once, with the reason, a job that none of its devices could ever run. */
struct sched_job *scheduler_submit(struct scheduler *scheduler, const struct job_spec *spec,
                                   struct error *error);

/*
 * A host access: a job that hands the view's home to its owner with DECIDE_JOB_GRANTED, or else
 * fails with DECIDE_JOB_FINISHED. Closing a granted write invalidates the devices' copies.
 * ACCESS_WRITE promises to overwrite the view, and so also works on what was lost.
 */
struct sched_job *scheduler_access(struct scheduler *scheduler, struct sched_array *array,
                                   const struct view *view, enum access access, void *owner,
                                   struct error *error);

/* A durable job that is cut off while it updates an array is to be loaded again, as it was. */
void scheduler_job_loaded(struct scheduler *scheduler, struct sched_job *job);

/*
 * Ends a job between tasks, with that error. DECIDE_JOB_FINISHED follows, exactly once as for any
 * job; if its last tasks were already running, it may yet be done. Harmless on a finished job.
 */
void scheduler_job_stop(struct scheduler *scheduler, struct sched_job *job,
                        const struct error *reason);

/*
 * Lets go of a finished job, of one that has only just been submitted, or of a host access in any
 * state, so that those that wait for it proceed. `failure`, if not NULL, fails its dependants
 * although the job itself was done.
 */
void scheduler_job_close(struct scheduler *scheduler, struct sched_job *job,
                         const struct error *failure);

/* What a device was predicted to need for the whole job, when it was placed. */
struct estimate {
    int device;
    double queue, transfer, compute;
    double share; /* of the job that it was given */
};

/* One of a job's orders, for a timeline. */
struct span {
    int device;
    struct interval upload, compute, download;
};

struct job_facts {
    struct error error; /* ERROR_NONE while it runs, and if it is done */
    char *log;          /* lines that came with the error, as an engine gave them; or NULL */
    bool has_written;   /* if it failed: its outputs may have changed, and read as lost */
    double submitted, started, finished; /* 0 until then */
    double transfer_seconds, compute_seconds;
    double predicted_seconds; /* from placement to the end */
    double progress;          /* from 0 to 1 */
    uint64_t devices;         /* that ran its tasks */
    uint64_t tasks, uploaded_bytes, downloaded_bytes;
    char paths[3 * PATH_NAME_BYTES]; /* each distinct one, joined by '+'; or empty */
    const char *placement;           /* why those devices, in a few static words; or NULL */
    struct estimate *estimates;
    size_t estimate_count;
    struct span *spans;
    size_t span_count;
};

/* Holds until the next call into the scheduler. */
const struct job_facts *scheduler_job_facts(const struct sched_job *job);

/* Says in a sentence what an unfinished job is waiting for, or where it runs. */
void scheduler_job_explain(const struct scheduler *scheduler, const struct sched_job *job,
                           char *text, size_t size);
