/*
 * A simulated machine for the real scheduler: a clock, and workers that obey its orders.
 *
 * Everything follows from a seed. Each worker has an upload, a compute and a download queue that
 * overlap as far as proto/order.h allows. The world aborts with the seed when an invariant breaks.
 */
#pragma once

#include "proto/list.h"
#include "scheduler/heap.h"
#include "scheduler/scheduler.h"

struct world;

#define world_require(world, condition, ...) \
    ((condition) ? (void)0 : world_fail(world, __VA_ARGS__))
_Noreturn void world_fail(const struct world *world, const char *format, ...) PRINTF_LIKE(2);

/* An array of 32-bit elements. Without `elements` only its size is simulated. */
struct sim_array {
    struct sched_array *handle;
    struct view view;
    int segment;
    uint32_t *elements;
};

struct sim_job {
    struct sched_job *handle; /* NULL once it is closed */
    bool is_finished, is_granted;
    struct job_facts facts; /* once finished; its pointers are stale */
    void (*on_granted)(struct world *world, struct sim_job *job);
    void (*on_finished)(struct world *world, struct sim_job *job);
    void *context;
    struct sim_procedure *procedure; /* for world_submit_gemm to run the product as; or NULL */
};

struct sim_block {
    uint64_t bytes;
    uint32_t *elements;
};

struct sim_worker {
    struct device_info info;
    double flops, transfer_rate;
    double jitter;       /* times vary by up to this fraction */
    double refusal_rate; /* of orders */
    int slow_tasks;      /* this many more take 500 times too long */
    bool dies_on_every_order;

    bool is_up;

    int deaths_in_a_row;
    bool is_skipping;
    uint32_t skipped_epoch;
    double upload_free, compute_free, download_free;
    struct list orders;
    struct sim_block *blocks;
    size_t block_capacity;
    uint64_t block_bytes, scratch_bytes;
    struct list stays;
    uint64_t unheld_bytes; /* on its shelf */
    double busy_seconds, longest_task;
};

struct world {
    uint64_t seed, random_state;
    double now;
    bool has_data; /* whether elements are moved and computed too */
    struct scheduler *scheduler;
    struct heap events;
    struct sim_worker workers[LIMIT_DEVICES];
    int worker_count;
    struct sim_array **segments;
    size_t segment_count, open_arrays;
    size_t open_jobs;
    uint64_t last_job_id, decisions;
};

void world_open(struct world *world, uint64_t seed, bool has_data);
void world_close(struct world *world);

/* Uniform in [0, 1), and in [0, bound). */
double world_random(struct world *world);
int64_t world_below(struct world *world, int64_t bound);
void *world_allocate(const struct world *world, size_t bytes);

void world_at(struct world *world, double time, void (*act)(struct world *world, void *subject),
              void *subject);

/* Runs until that time, or until nothing is left to happen. */
void world_run(struct world *world, double until);

/* A device that is described as about `flops` fast, and is. The caller may then change it. */
struct sim_worker *world_add_worker(struct world *world, enum device_class class,
                                    enum memory_mode mode, uint64_t memory_bytes, double flops);
void world_kill_worker(struct world *world, int device);
void world_resume(struct world *world, int device);

/* It is freed after scheduler_array_close, or with the world. */
struct sim_array *world_add_array(struct world *world, int64_t rows, int64_t columns);
struct sched_client *world_add_client(struct world *world, uint32_t user, double user_weight);

/* Fills in the spec's id and owner. The job is closed as soon as it has finished. */
void world_submit(struct world *world, struct sim_job *job, struct job_spec spec);
void world_access(struct world *world, struct sim_job *job, struct sim_array *array,
                  const struct view *view, enum access access);
void world_close_job(struct world *world, struct sim_job *job);

/* Checks c = a * b over whole arrays and submits it. A spec without devices gets them all. */
void world_submit_gemm(struct world *world, struct sim_job *job, struct job_spec spec,
                       struct sim_array *a, struct sim_array *b, struct sim_array *c);

/* worker.c */
void worker_obey(struct world *world, const struct decision *decision);
void worker_close(struct world *world, int device);
void worker_start(struct world *world, void *subject);

/* The memory of each operand that an errand visits. */
void visit_homes(const struct world *world, const struct decision *decision, uint32_t **memory);

/* stays.c */
void stay_depart(struct world *world, struct sim_worker *worker, const struct errand *errand);
void stay_run_outside(struct world *world, struct sim_worker *worker,
                      const struct decision *decision);
void stay_return(struct sim_worker *worker, uint64_t id, struct report *report);
void stay_finish(struct world *world, struct sim_worker *worker, uint64_t id);
uint64_t stays_bytes(struct sim_worker *worker, bool with_sandboxes);
bool stays_are_ended(struct sim_worker *worker);
void stays_perish(struct sim_worker *worker);
void stays_close(struct sim_worker *worker);

/* Does a call in integers that wrap, so that the result does not depend on how it was cut. */
void compute_call(const struct world *world, const struct call *call, uint32_t *const *memory);

static inline int64_t element_index(const struct view *view, int64_t row, int64_t column)
{
    return view->offset + row * view->strides[0] + column * view->strides[1];
}
