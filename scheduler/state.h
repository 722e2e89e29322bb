/*
 * The scheduler's state, and what its parts offer each other. Private to scheduler/.
 *
 * A job waits for the jobs that it conflicts with (hazards.c), and is then given a seat on one
 * device or several (placement.c). A device with room takes the seat whose turn it is (shares.c),
 * has the plan cut a task, finds memory for it (staging.c, copies.c), and sends it off as a flight
 * (dispatch.c). Its report moves the job on (reports.c, jobs.c). A procedure first waits for its
 * memory (grants.c), and its tasks are cut by a director, each after the last answer (errands.c).
 */
#pragma once

#include "proto/list.h"
#include "scheduler/heap.h"
#include "scheduler/history.h"
#include "scheduler/plans/director.h"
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
    struct stamp stamp;
    uint64_t shelved_on; /* the devices whose workers probably have a form of it, as bits */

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
    struct kind *kind;
    struct errand errand; /* its stay is 0 unless the job is a procedure */
    struct visit *visits;
    const void *brief;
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
    int stays[LIMIT_DEVICES][2]; /* built in, and sandboxed */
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

/* A client's procedures that wait for their grants. */
struct line {
    struct sched_job *first;
    struct list rest;
    uint64_t starved_on; /* the devices whose memory the first waits for */
    struct list starved_link;
};

struct sched_client {
    struct list link;
    size_t references; /* the owner's, and those of jobs */
    struct sched_user *user;
    double weight;
    double device_seconds;
    struct flow *flows[LIMIT_DEVICES];    /* one for each priority, made on first use */
    struct line lines[2][PRIORITY_COUNT]; /* built in, and sandboxed */
};

struct grant {
    uint64_t bytes;          /* that the engine may allocate */
    uint64_t reserved_bytes; /* those, and room for the copies that its errands need */
};

/* A procedure's time on one device. */
struct sched_stay {
    struct notice notice;
    uint64_t id;
    struct grant grant;
    bool has_grant;
    bool has_begun; /* a worker has heard of it */
    bool is_away;   /* on an errand */
    bool is_sole;   /* it has just one, and ends as that leaves */
};

/* A job's place on one device. */
struct seat {
    struct heap_node node;   /* in its flow */
    struct list wait_link;   /* in a kind whose programs it waits for, or among the cramped */
    struct list device_link; /* in order of arrival, for as long as it is open */
    struct sched_job *job;
    struct flow *flow;
    struct lane lane;
    struct sched_stay stay;
    struct list cut; /* flights that have been cut from the plan but have not left */
    bool is_queued;  /* in its flow */
    bool is_cramped; /* its next task was cut before grants took the memory that it needs */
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
    JOB_WAITING,  /* for a device to be resumed, for its grants, or for data to come home */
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

    size_t claim_count,
        array_count; /* one claim for each operand; temporaries follow their arrays */
    struct sched_array **arrays;
    struct list prerequisites, dependants; /* edges */

    uint64_t devices; /* that may and can run it */
    uint64_t shunned; /* of those, the ones that it went wrong on */
    enum priority priority;
    bool force_split, keep, is_gated, is_durable, wants_trace;

    struct plan plan;
    const struct procedure *procedure; /* in place of the plan */
    const struct director *director;
    void *run; /* the director's, while the job has seats */
    struct post *posts;

    struct seat *seats;
    size_t seat_count, open_seats, flight_count;
    bool has_begun;  /* a task has left since it was placed */
    bool is_cut_off; /* its seats were closed with work left: it must run again, or fail */
    bool has_missed; /* what it hoped to find on a shelf */
    int strikes;     /* workers that died under it, and orders that were refused */
    double work_done;

    struct job_facts facts;
    size_t span_capacity;
    struct claim claims[];
};

enum program_state { PROGRAM_ABSENT, PROGRAM_BUILDING, PROGRAM_READY, PROGRAM_BROKEN };

/* Those of calls, and then one for each procedure. */
#define KIND_COUNT (CALL_KIND_COUNT + PROCEDURE_COUNT)

/* What is known of one kind of work on one device. */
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
    struct kind *kinds[KIND_COUNT];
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

    struct list errands;              /* the flights that are not in line */
    const struct flight *turn_holder; /* one of those, which has the device to itself for now */
    int stays[2];                     /* built in, and sandboxed */
    uint64_t granted_bytes[2];
    uint64_t reserved_bytes, shelf_bytes;
    struct list cramped; /* seats that wait for a grant to end */
    int cramped_count;   /* those, and the ones that have been woken */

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
    struct list waiting_for_data, waiting_for_device, waiting_for_room;
    struct list starved_lines;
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

static inline bool flight_is_in_line(const struct flight *flight)
{
    return errand_is_in_line(&flight->errand);
}

/* work.c */
int work_kind(const struct sched_job *job);
struct phrase work_kind_name(int kind);
double work_nominal(const struct sched_job *job, const struct device_info *device);
const char *work_operand_name(const struct sched_job *job, size_t operand);
bool work_is_empty(const struct sched_job *job);
bool work_is_repeatable(const struct sched_job *job);
bool work_replicates(const struct sched_job *job, size_t operand);
enum spread work_spread(const struct sched_job *job);
size_t work_most_devices(const struct sched_job *job);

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
    double write_back; /* of the transfer, what must first come home from other devices */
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
enum placed { PLACED, PLACED_NOT_YET, PLACED_NEVER };
enum placed place_job(struct scheduler *scheduler, struct sched_job *job,
                      const struct sched_device *to_follow, struct error *error);
bool place_has_device(const struct scheduler *scheduler, const struct sched_job *job);
bool place_by_stealing(struct scheduler *scheduler, struct sched_device *thief);

/* seats.c */
bool seats_open(struct scheduler *scheduler, struct sched_job *job,
                const struct forecast *forecasts, const double *shares, size_t count,
                struct error *error);
void seats_wake(struct scheduler *scheduler, struct list *waiting);
void seat_close(struct scheduler *scheduler, struct seat *seat);
void seat_open(struct scheduler *scheduler, struct seat *seat);
void seats_close(struct scheduler *scheduler, struct sched_job *job);
void seat_spend(struct seat *seat, double seconds);
void seats_free(struct sched_job *job);
static inline bool seat_is_open(const struct seat *seat)
{
    return !list_empty(&seat->device_link);
}

/* grants.c */
bool grant_size(const struct sched_job *job, const struct sched_device *device, struct grant *grant,
                struct error *error);
void grant_take(const struct sched_job *job, struct sched_device *device, struct grant grant);
void grant_give_back(struct scheduler *scheduler, const struct sched_job *job,
                     struct sched_device *device, struct grant grant);
uint64_t grants_leave(const struct sched_device *device); /* of the budget, for calls */
bool grants_are_free(struct scheduler *scheduler, struct sched_job *job,
                     const struct forecast *forecasts, size_t count);
bool grant_is_spare(struct scheduler *scheduler, const struct sched_job *job,
                    const struct sched_device *device);
struct list *grants_line_ahead(const struct sched_job *job);
void grants_leave_line(struct scheduler *scheduler, const struct sched_job *job);
void grants_set_cramped(struct scheduler *scheduler, struct seat *seat, bool is_cramped);

/* errands.c */
bool errands_are_sole(const struct sched_job *job, const struct sched_device *device);
bool errands_start(struct scheduler *scheduler, struct sched_job *job, const double *shares,
                   struct error *error);
void errands_advance(struct scheduler *scheduler, struct sched_job *job);
bool errands_bring_visits_home(struct scheduler *scheduler, const struct flight *flight);
void errands_commit_visits(struct flight *flight);
void errands_take_answer(struct scheduler *scheduler, struct seat *seat,
                         const struct error *failure, const void *answer, size_t size);
void errands_end(struct sched_job *job);
void stay_end(struct scheduler *scheduler, struct seat *seat);
void stay_settle(struct scheduler *scheduler, struct seat *seat);

/* shares.c */
struct flow *client_flow(struct sched_client *client, struct sched_device *device,
                         enum priority priority);
void client_release(struct sched_client *client);
void client_free(struct sched_client *client);
void shares_enqueue(struct scheduler *scheduler, struct seat *seat);
void shares_dequeue(struct seat *seat);
struct seat *shares_next(const struct sched_device *device);
bool shares_hold_back(struct scheduler *scheduler, const struct seat *seat, double seconds);
void shares_sent(const struct flight *flight);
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
enum staged { STAGED, STAGED_NOT_YET, STAGED_CRAMPED, STAGED_NO_MEMORY };
enum staged stage_task(struct scheduler *scheduler, struct flight *flight);

/* dispatch.c */
void dispatch(struct scheduler *scheduler, struct sched_device *device);

/* devices.c */
struct kind *device_kind(struct sched_device *device, int index);
void device_build(struct scheduler *scheduler, struct kind *kind, const struct call *call);
bool device_can_run(const struct sched_device *device, const struct sched_job *job,
                    struct error *error);
uint64_t device_used_bytes(const struct sched_device *device);
void device_clear_shelf(struct scheduler *scheduler, struct sched_device *device);
void device_trim(struct scheduler *scheduler, struct sched_device *device);
void device_free(struct sched_device *device);

/* reports.c */
void device_lose_worker(struct scheduler *scheduler, struct sched_device *device,
                        const struct error *reason);
