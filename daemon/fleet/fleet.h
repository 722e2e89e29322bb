/*
 * The fleet: for each OpenCL device a worker, restarted whenever it dies or hangs, and sandboxes.
 *
 * Runs on the daemon's loop. Devices are numbered from 0, for the life of the fleet. No callback is
 * made from inside a fleet_ call, but for the answer to an errand when memory is out. Whatever is
 * sent in one turn of the loop leaves in one write.
 */
#pragma once

#include "proto/order.h"

#include <uv.h>

struct fleet;

struct fleet_options {
    const char *cache_dir;       /* or NULL */
    const char *program;         /* NULL for the hcd-worker beside this program */
    double hang_seconds;         /* the patience of daemon/fleet/watchdog.h, or 0 for the default */
    double sandbox_idle_seconds; /* for which one is kept warm, or 0 for the default */
    uint64_t host_memory;        /* what a sandbox may take beyond its device's */
    void *context;               /* passed to each callback */

    /*
     * Applies the configuration; false leaves the device out. Called twice: with an empty id, to
     * settle the class that the id comes from, and then with its id and memory_mode MEMORY_AUTO.
     */
    bool (*adjust)(void *context, struct device_info *info);

    /* A new worker is ready, with no blocks and no programs. `info` holds its real memory mode. */
    void (*on_up)(void *context, int device, const struct device_info *info);

    /*
     * A worker has been reaped, or could not start. Its unanswered orders never will be. `reason`
     * is NULL after fleet_stop_worker. `is_failing` says that several in a row did no useful work.
     */
    void (*on_down)(void *context, int device, const struct error *reason, bool is_failing);

    /* Answers fleet_prepare. `failure` is NULL on success. */
    void (*on_prepared)(void *context, int device, int kind, const struct error *failure);
    void (*on_report)(void *context, int device, const struct report *report);
    void (*on_answer)(void *context, int device, const struct report *report, const void *answer,
                      size_t size);
};

#define STATUS_SANDBOX_LIMIT 16

struct sandbox_status {
    int pid;
    uint32_t user;
    bool is_busy;        /* leased to a stay */
    uint64_t host_bytes; /* its own, without arrays and libraries */

    /* By its own account. */
    uint64_t device_bytes;
    uint64_t programs_built, programs_loaded;
};

struct worker_status {
    int pid; /* 0 while there is no worker */
    unsigned restarts;
    uint64_t bytes[MEMORY_MODE_COUNT]; /* of arrays, by the mode really used */
    uint64_t pool_bytes;               /* of host memory that the SVM pool costs, used or not */
    uint64_t pinned_bytes;
    uint64_t programs_built, programs_loaded; /* from source, and from the disk cache */
    char last_failure[LIMIT_ERROR_BYTES];

    struct sandbox_status sandboxes[STATUS_SANDBOX_LIMIT];
    size_t sandbox_count;
    uint64_t sandboxes_started;
};

/* Finds the devices, blocking, and starts their workers. With none, says what to install. */
struct fleet *fleet_open(uv_loop_t *loop, const struct fleet_options *options, struct error *error);

/* Ends the workers. The fleet frees itself once they are reaped, and makes no more callbacks. */
void fleet_close(struct fleet *fleet);

int fleet_size(const struct fleet *fleet);
const struct device_info *fleet_info(const struct fleet *fleet, int device);
const struct worker_status *fleet_status(const struct fleet *fleet, int device);

/* What stored facts about a device are filed under. It holds across restarts and reboots. */
const char *fleet_identity(const struct fleet *fleet, int device);

/* For drain and resume. */
void fleet_stop_worker(struct fleet *fleet, int device);
void fleet_start_worker(struct fleet *fleet, int device);

/* The rest is dropped if the worker is down. A worker that cannot be written to is restarted. */

void fleet_prepare(struct fleet *fleet, int device, const struct call *call);

/* Shares the segments that the worker has not seen yet, and sends the order. */
void fleet_send(struct fleet *fleet, int device, const struct order *order,
                const struct transfer *transfers);

/*
 * Likewise for an errand, which is answered through `on_answer`. A sandboxed one is never dropped:
 * its stay has a sandbox of that user to itself, which is started if none is idle.
 */
void fleet_send_errand(struct fleet *fleet, int device, const struct order *order,
                       const struct transfer *transfers, const struct errand_baggage *baggage);

/* A sandbox that does not answer its errand soon after this is killed, and answered for. */
void fleet_end_stay(struct fleet *fleet, int device, uint64_t stay);

/* Whether this system can confine a sandbox. If not, says what is missing. */
bool fleet_can_confine(const struct fleet *fleet, struct error *error);

/* No unanswered order may use the block. */
void fleet_free_block(struct fleet *fleet, int device, uint32_t block);

/* Has an idle worker give back its scratch memory and whatever else it holds for reuse. */
void fleet_trim(struct fleet *fleet, int device);

/* Has every worker unmap a segment that no unanswered order uses. Call before closing it. */
void fleet_forget_segment(struct fleet *fleet, int segment);
