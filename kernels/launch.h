/*
 * Running a checked call on a device. No daemon is needed.
 *
 * Each operation has a launcher, which picks kernels by what the device can do and enqueues them.
 */
#pragma once

#include "kernels/runtime/device.h"
#include "proto/order.h"

/* One task on its way through a device. It must stay in place until its commands are complete. */
struct launch {
    struct device *device;
    cl_command_queue queue;        /* in order, with profiling; NULL for the device's own */
    const struct call *call;       /* each view is relative to its operand's memory */
    cl_mem memory[LIMIT_OPERANDS]; /* NULL for an operand without elements; two may be the same */
    uint64_t job;                  /* with `origin`, identifies panels that are worth keeping */
    const int64_t *origin;
    uint64_t scratch_bytes; /* a launcher works in smaller panels rather than ask for more */
    struct wait_list after; /* for the first command, which launch_kernel or launch_read enqueues */

    /* Set by the launcher. */
    const char *path;                  /* names the arithmetic, or is NULL where there is none */
    const char *const *fallback_paths; /* up to a NULL; named too if their bits are set below */
    const cl_uint *fell_back;          /* once the commands are complete */
    bool is_followed; /* for now, more commands are sure to come, so kernels need no event */

    /* Kept by launch_kernel and launch_read. */
    cl_event first, last;
    bool was_cold;
};

struct launcher {
    /*
     * Builds every program that calls of this kind (call_kind) can need. Runs on any thread, while
     * launches of other kinds go on.
     */
    bool (*prepare)(struct device *device, const struct call *call, struct error *error);

    /* Enqueues without waiting. Takes its scratch memory before its first command. */
    bool (*enqueue)(struct launch *launch, struct error *error);
};

const struct launcher *launcher_get(enum op_id op);

/* A kernel's argument: `ARG(variable)`. Memory is always passed as a cl_mem. */
struct argument {
    size_t size;
    const void *value;
};
#define ARG(variable) ((struct argument){sizeof(__typeof__(variable)), &(variable)})

/* Work-groups and their size; an unused dimension is 0. */
struct grid {
    size_t groups[3];
    size_t local[3];
};

static inline cl_command_queue launch_queue(const struct launch *launch)
{
    return launch->queue ? launch->queue : launch->device->compute;
}

/* Sets the arguments and enqueues on the launch's queue. */
bool launch_kernel(struct launch *launch, cl_kernel kernel, const struct grid *grid,
                   const struct argument *arguments, size_t count, struct error *error);

/* Takes the event of another command on that queue, which is then timed with the rest. */
void launch_keep_event(struct launch *launch, cl_event event);

/* Fails if the built kernel needs too many registers for a work-group of that size. */
bool kernel_fits(const struct device *device, cl_kernel kernel, size_t items, struct error *error);

/* Enqueues a small read behind the kernels so far. */
bool launch_read(struct launch *launch, cl_mem memory, size_t offset, size_t bytes, void *into,
                 struct error *error);

/*
 * At least `bytes` of the device's scratch memory, which must not exceed launch->scratch_bytes.
 * Only for the launching thread, so not for `prepare`.
 */
struct scratch *launch_scratch(struct launch *launch, uint64_t bytes, struct error *error);

/* Clears the note, for a launcher that overwrites the scratch memory and keeps no record. */
void scratch_forget(struct scratch *scratch);

/* Takes all the scratch memory that it may, for a launcher whose later steps need more. */
bool launch_reserve(struct launch *launch, struct error *error);

/* Waits for the launches so far, and frees the scratch memory. */
void launch_drop_scratch(struct device *device);

/* Appends the arithmetic that complete commands used. */
void launch_name_path(const struct launch *launch, char path[PATH_NAME_BYTES]);

/* Waits for the commands, gives the device's time for them, and releases the events. */
bool launch_finish(struct launch *launch, double *seconds, struct error *error);
