/*
 * The scheduler's state, and what its parts offer each other. Private to scheduler/.
 *
 * A job waits for the jobs that it conflicts with (hazards.c), and is then given a seat on one
 * device or several (placement.c). A device with room takes the seat whose turn it is (shares.c),
 * has the plan cut a task, finds memory for it (staging.c, copies.c), and sends it off as a flight
 * (dispatch.c). Its report moves the job on (reports.c, jobs.c).
 */
#pragma once

#include "proto/list.h"
#include "scheduler/heap.h"
#include "scheduler/history.h"
#include "scheduler/plans/plan.h"
#include "scheduler/region.h"
#include "scheduler/scheduler.h"

/* A decision on its way to the caller. It is part of the object that it concerns. */
struct notice {
    struct list link;
    enum decision_kind kind;
    void *subject;
};

struct sched_array {
    struct list link;
    struct notice notice;
    void *owner;
    size_t references; /* the owner's, and those of jobs and write-backs */
    uint64_t bytes;
    struct home home;

    struct list readers, writers; /* the claims of open jobs, oldest first */
    size_t volatile_writers;
    uint64_t reads; /* by jobs, since it was last written */

    struct list copies;
    struct list writes; /* the uses by which flights now write to it */
    struct region_set lost;
    bool is_ruined; /* all is lost, because there was no memory to say just what */
};

/*
 * A block of device memory that mirrors one region of an array, its frame, without the gaps.
 *
 * `valid` counts what flights are yet to bring or write. `dirty` is what has been written and is
 * not home yet; no other copy is valid there, and nothing else may be written there.
 */
struct copy {
    struct list array_link;
    struct list device_link; /* least recently used first */
    struct notice notice;
    struct sched_array *array;
    struct sched_device *device;
    struct block block;
    struct region frame;
    struct region_set valid, dirty;
    size_t users;       /* flights */
    size_t write_backs; /* of those */
};

/* What a flight does with one array. */
struct use {
    struct list write_link;
    struct flight *flight;
    struct sched_array *array; /* NULL if there is nothing to it */
    struct copy *copy;         /* NULL on a zero-copy device */
    struct region region;
    bool writes;
    bool reaches_home; /* it writes there, directly or by a download */
};

/* An order, from the cutting of its task to its report. One without a seat is a write-back. */
struct flight {
    struct list link; /* in its seat until it leaves, then in its device */
    struct notice notice;
    struct sched_device *device;
    struct seat *seat;
    uint64_t number; /* rises with each task that is cut */
    struct task task;
    struct use uses[LIMIT_OPERANDS];
    struct order order;
    struct transfer *transfers;
    size_t transfer_capacity;
    uint64_t uploaded_bytes, downloaded_bytes;
    double nominal_seconds, compute_seconds; /* of its task; the latter is predicted */
    double predicted_seconds;                /* with its transfers */
    double sent;
    bool was_alone; /* nothing was ahead of it on the device */
};

/* One of several that compete, by start-time fair queueing. Its key is its virtual time. */
struct contender {
    struct heap_node node;
    double weight; /* as of when it joined */
    bool is_active;
    bool is_newcomer; /* it joined at the entry time, and has not had a turn since */
};

struct contest {
    struct heap heap;
    size_t count;
    double weight;     /* of them all */
    double entry_time; /* the virtual time that a contender who has been away is credited from */
};

struct sched_user {
    struct list link;
    uint32_t id;
    double weight;
    struct contender contenders[LIMIT_DEVICES];
    struct contest flows[LIMIT_DEVICES];
};

/* The jobs of one client and priority on one device, served in the order of submission. */
struct flow {
    struct contender contender;
    struct sched_client *client;
    struct sched_device *device;
    enum priority priority;
    struct heap seats;
    double backlog_seconds;
    size_t flight_count;

    /* For telling whether its client is about to send more. */
    struct list expected_link;
    double landed;                    /* when its last flight was reported */
    double last_elapsed, last_worked; /* on that flight, if it had the device to itself */
    int quick_returns;
};

struct sched_client {
    struct list link;
    size_t references; /* the owner's, and those of jobs */
    struct sched_user *user;
    double weight;
    double device_seconds;
    struct flow *flows[LIMIT_DEVICES]; /* one for each priority, made on first use */
};

/* A job's place on one device. */
struct seat {
    struct heap_node node;   /* in its flow */
    struct list build_link;  /* in a kind whose programs it waits for */
    struct list device_link; /* in order of arrival, for as long as it is open */
    struct sched_job *job;
    struct flow *flow;
    struct lane lane;
    struct list cut; /* flights that have been cut from the plan but have not left */
    bool is_queued;  /* in its flow */
    bool is_trial;   /* it is here to measure the device, so no other may take it */
    double transfer_seconds, compute_seconds; /* predicted for its share */
    double backlog_seconds;                   /* what is left of those */
};

/* A job's hold on a region, for ordering it among other jobs. */
struct claim {
    struct list link;
    struct sched_job *job;
    struct sched_array *array; /* NULL if it is unused */
    struct region region;
    enum access access;
    bool is_exact; /* the view has no gaps in the region */
};

struct edge {
    struct list from_link, to_link;
    struct sched_job *from, *to;
    bool needs_result;     /* `to` fails if `from` does */
    bool overwrites_input; /* `to` writes what `from` would need in order to run again */
};

enum job_state {
    JOB_BLOCKED,  /* by other jobs */
    JOB_LOADING,  /* its owner is fetching its inputs */
    JOB_WAITING,  /* for a device to be resumed, or for data to come home */
    JOB_PLACED,   /* it has seats */
    JOB_GRANTED,  /* a host access that is under way */
    JOB_FINISHED, /* its owner is being told */
    JOB_CLOSED, /* but kept until its prerequisites are, so that later jobs still wait for those */
    JOB_STATE_COUNT
};

struct sched_job {
    struct list link;
    struct list review_link; /* in one of the scheduler's lists of jobs to review */
    struct notice notice, start_notice;
    enum job_state state;
    uint64_t id;
    uint64_t number; /* rises with each submission */
    void *owner;
    struct sched_client *client; /* NULL for a host access */

    struct claim claims[LIMIT_OPERANDS];
    struct sched_array *arrays[PLAN_ARRAYS];
    struct list prerequisites, dependants; /* edges */

    uint64_t devices; /* that may and can run it */
    uint64_t shunned; /* of those, the ones that it went wrong on */
    enum priority priority;
    bool force_split, keep, is_gated, is_durable, wants_trace;

    struct plan plan;
    struct seat *seats;
    size_t seat_count, open_seats, flight_count;
    bool has_begun;  /* a task has left since it was placed */
    bool is_cut_off; /* its seats were closed with work left: it must run again, or fail */
    int strikes;     /* workers that died under it, and orders that were refused */
    double work_done;

    struct job_facts facts;
    size_t span_capacity;
};

enum program_state { PROGRAM_ABSENT, PROGRAM_BUILDING, PROGRAM_READY, PROGRAM_BROKEN };

/* What is known of one kind of call on one device. */
struct kind {
    struct notice notice;
    struct sched_device *device;
    enum program_state programs;
    struct call example;
    struct error failure;
    struct list seats; /* that wait for the build */
    struct curve curve;
};

/* The curves of a device that belong to no kind of call. */
enum { CURVE_UPLOAD, CURVE_DOWNLOAD, CURVE_BARE_TRIP, CURVE_LADEN_TRIP, CURVE_COUNT };

/* What an order takes beyond its stages, from being sent to being reported. */
#define NOMINAL_TRIP_SECONDS 40e-6

/* Transfers that take longer than this are worth cutting a job for, so as to overlap them. */
#define OVERLAP_SECONDS 2e-3

/* How soon to try again when there was no memory for a write-back. */
#define RETRY_SECONDS 0.1

enum drain { DRAIN_NONE, DRAIN_UNDER_WAY, DRAIN_DONE };

struct sched_device {
    int index;
    struct device_info info;
    bool is_up, is_failing;
    enum drain drain;
    struct notice trim_notice, drained_notice;
    struct kind *kinds[CALL_KIND_COUNT];
    struct curve curves[CURVE_COUNT];

    struct contest users;
    struct list seats;
    size_t seat_count, active_flows;
    double backlog_seconds; /* of its seats */
    struct list expected;   /* flows that will probably have more soon */
    struct flow *held_for;  /* the one of those that it stands idle for */
    struct seat *stalled;   /* whose next task waits for memory or data, and holds its turn */

    struct list flights;
    size_t flight_count, write_backs;
    double flight_seconds; /* predicted */
    double landed;         /* when its last flight was reported */
    uint32_t epoch;
    bool is_skipping; /* an order was refused, and those behind it are on their way back */

    struct list copies, spare_copies;
    uint32_t last_block_id;
    uint64_t budget_bytes; /* lower than info.memory_bytes once the device has refused memory */
    uint64_t copy_bytes, scratch_bytes;
    bool holds_memory;
    double last_task; /* when one was last reported */

    double wake_at;
    struct device_facts totals;
};

struct scheduler {
    struct scheduler_options options;
    double now;
    uint64_t last_number;
    struct list notices;
    struct list users, clients, arrays, jobs;
    struct list to_review; /* jobs that something has happened to */
    struct list waiting_for_data, waiting_for_device;
    struct sched_device *devices[LIMIT_DEVICES];
    int device_count;
    double retry_at;
    uint64_t stirred; /* the devices that may have something to do */
};

static inline uint64_t device_bit(const struct sched_device *device)
{
    return (uint64_t)1 << device->index;
}

static inline const struct call *job_call(const struct sched_job *job)
{
    return &job->plan.main.call;
}

/* scheduler.c */
void notice_init(struct notice *notice, void *subject);
void notice_post(struct scheduler *scheduler, struct notice *notice, enum decision_kind kind);

/* hazards.c */
bool hazards_add_edge(struct sched_job *from, struct sched_job *to, bool needs_result,
                      bool overwrites_input);
bool hazards_enter(struct sched_job *job);
void hazards_leave(struct sched_job *job);
struct sched_device *hazards_device_to_follow(const struct sched_job *job);

/* jobs.c */
void job_review(struct scheduler *scheduler, struct sched_job *job);
void job_queue_review(struct scheduler *scheduler, struct sched_job *job);
void job_review_dependants(struct scheduler *scheduler, struct sched_job *job);
void job_review_all(struct scheduler *scheduler, struct list *waiting);
void job_cut_off(struct scheduler *scheduler, struct sched_job *job);
void job_strike(struct scheduler *scheduler, struct sched_job *job,
                const struct sched_device *device, const struct error *cause);
void job_free(struct sched_job *job);

/* forecast.c */
struct forecast {
    struct sched_device *device;
    struct kind *kind;
    double queue, trip, transfer, compute;
    double replicated; /* of the transfer, what a share of the job would need all the same */
    double nominal;    /* of the compute */
    double setup;      /* of the queue, what a worker's start and its builds take */
    double hoped;      /* the run, if the device is at least as fast as it should be */
};
bool forecast_job(const struct scheduler *scheduler, const struct sched_job *job,
                  struct sched_device *device, struct forecast *forecast);
double forecast_busy(double transfer, double compute);
double forecast_run(const struct forecast *forecast);
double forecast_finish(const struct forecast *forecast);
double forecast_transfer(const struct sched_device *device, int direction, uint64_t bytes);
double forecast_flights(const struct scheduler *scheduler, const struct sched_device *device);

/* placement.c */
bool place_job(struct scheduler *scheduler, struct sched_job *job,
               const struct sched_device *to_follow, struct error *error);
bool place_has_device(const struct scheduler *scheduler, const struct sched_job *job);
bool place_by_stealing(struct scheduler *scheduler, struct sched_device *thief);

/* seats.c */
bool seats_open(struct scheduler *scheduler, struct sched_job *job,
                const struct forecast *forecasts, const double *shares, size_t count);
void seat_close(struct scheduler *scheduler, struct seat *seat);
void seat_open(struct scheduler *scheduler, struct seat *seat);
void seats_close(struct scheduler *scheduler, struct sched_job *job);
void seat_spend(struct seat *seat, double seconds);
void seats_free(struct sched_job *job);
static inline bool seat_is_open(const struct seat *seat)
{
    return !list_empty(&seat->device_link);
}

/* shares.c */
struct flow *client_flow(struct sched_client *client, struct sched_device *device,
                         enum priority priority);
void client_release(struct sched_client *client);
void client_free(struct sched_client *client);
void shares_enqueue(struct scheduler *scheduler, struct seat *seat);
void shares_dequeue(struct seat *seat);
struct seat *shares_next(const struct sched_device *device);
bool shares_hold_back(struct scheduler *scheduler, const struct seat *seat, double seconds);
void shares_sent(struct flow *flow, double predicted);
void shares_landed(struct scheduler *scheduler, const struct flight *flight, double seconds);

/* arrays.c */
void array_release(struct scheduler *scheduler, struct sched_array *array);
void array_free(struct sched_array *array);
void array_lose(struct sched_array *array, struct region region);
void array_recover(struct sched_array *array, struct region region);
bool array_is_lost(const struct sched_array *array, struct region region);
void array_invalidate(struct sched_array *array, struct region region, const struct copy *spared);
void array_abandon(struct sched_array *array, struct region region);
bool array_is_being_written_back(const struct sched_array *array, struct region region);
bool array_bring_home(struct scheduler *scheduler, struct sched_array *array, struct region region,
                      const struct copy *spared);

/* copies.c */
bool frame_serves(struct region frame, struct region region, uint64_t element_bytes);
uint64_t frame_offset(struct region frame, uint64_t offset);
struct copy *copy_make(struct sched_device *device, struct sched_array *array, struct region frame);
void copy_drop(struct scheduler *scheduler, struct copy *copy);
void copy_clean(struct copy *copy, struct region region);
bool copy_send_home(struct scheduler *scheduler, struct copy *copy, struct region region);
void copy_distrust(struct copy *copy);
bool copies_evict(struct scheduler *scheduler, struct sched_device *device, uint64_t target_bytes);
void copies_perish(struct sched_device *device);

/* flights.c */
struct flight *flight_make(struct scheduler *scheduler, struct sched_device *device);
bool flight_add_transfer(struct flight *flight, const struct copy *copy, struct region region,
                         bool is_upload);
void flight_send(struct scheduler *scheduler, struct flight *flight);
void flight_land(struct scheduler *scheduler, struct flight *flight);
void flight_free(struct flight *flight);
void flight_write_back(struct scheduler *scheduler, struct copy *copy, struct region region);

/* staging.c */
enum staged { STAGED, STAGED_NOT_YET, STAGED_NO_MEMORY };
enum staged stage_task(struct scheduler *scheduler, struct flight *flight);

/* dispatch.c */
void dispatch(struct scheduler *scheduler, struct sched_device *device);

/* devices.c */
struct kind *device_kind(struct sched_device *device, int index);
void device_build(struct scheduler *scheduler, struct kind *kind, const struct call *call);
bool device_can_run(const struct sched_device *device, const struct call *call,
                    struct error *error);
void device_free(struct sched_device *device);

/* reports.c */
void device_lose_worker(struct scheduler *scheduler, struct sched_device *device,
                        const struct error *reason);
