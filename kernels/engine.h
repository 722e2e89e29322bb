/*
 * Engines: what runs a procedure's errands (proto/errand.h) on a device. No daemon is needed.
 *
 * An engine is plain host code that may wait for its own kernels. One that is in line runs on the
 * launching thread and holds up other users, so it returns after about `seconds`, and leaves builds
 * and long work on the host to errands aside. Those run on other threads. In a sandbox, all run on
 * one thread. No two errands of a stay run at once, but those of different stays may.
 */
#pragma once

#include "kernels/launch.h"
#include "proto/errand.h"

#include <stdatomic.h>

/* A job's time on a device. */
struct stay {
    struct device *device;
    uint64_t grant_bytes;
    void *state;              /* the engine's; NULL at first */
    atomic_bool is_abandoned; /* the job was stopped: a long errand should give up */
    struct holdings *holdings;
};

/* An operand in host memory. It is mapped only until the errand returns. */
struct host_operand {
    int operand; /* among the procedure's */
    enum access access;
    char *bytes; /* what the view is relative to. A client may write there at any time. */
    struct view view;
    struct stamp stamp;
    struct segment *segment;
};

struct engine_call {
    struct stay *stay;
    enum procedure_id procedure;
    bool is_aside;
    double seconds;
    const void *brief; /* aligned for any type */
    size_t brief_size;
    const struct host_operand *visits; /* in the director's order */
    size_t visit_count;

    /*
     * For launch_kernel and launch_read, which in every errand use a queue of the calling thread.
     * Placed operands are in launch->call->operands and launch->memory. The errand is reported once
     * the commands are complete, so the engine need not wait for them unless it wants their
     * results. It has no scratch memory.
     */
    struct launch *launch;

    /* For the director; or, if the errand fails, lines for the user, such as a build log. */
    msgpack_sbuffer answer;
};

struct engine {
    /* False fails the job and nothing else, unless the device turns out to be broken. */
    bool (*run)(struct engine_call *call, struct error *error);

    /* Frees a state that is not NULL. The stay's buffers, programs and goods are freed after it. */
    void (*end)(struct stay *stay);
};

extern const struct engine kernel_engine, mapreduce_engine, spmv_engine, sparse_engine;

const struct engine *engine_get(enum procedure_id id);

/* Memory */

/*
 * Fails, with the numbers, beyond the grant or the device's largest allocation. The memory holds
 * anything. It may be freed while commands still use it, and freeing NULL does nothing.
 */
cl_mem stay_allocate(struct stay *stay, uint64_t bytes, struct error *error);
void stay_free(struct stay *stay, cl_mem memory);
uint64_t stay_spare_bytes(const struct stay *stay);

/*
 * These copy between a buffer and any host memory, behind the commands so far, and return once the
 * host memory is free again. From a few MiB on they near the rate of pinned memory.
 */
bool engine_upload(struct engine_call *call, cl_mem to, uint64_t offset, const void *from,
                   uint64_t bytes, struct error *error);
bool engine_download(struct engine_call *call, void *to, cl_mem from, uint64_t offset,
                     uint64_t bytes, struct error *error);

/* An upload that overlaps the commands so far, none of which may use that part of the buffer. */
bool engine_upload_ahead(struct engine_call *call, cl_mem to, uint64_t offset, const void *from,
                         uint64_t bytes, struct error *error);

/*
 * On a zero-copy device, a buffer over visited memory, in which `bytes` lies at `*offset`. It costs
 * none of the grant, and goes with the errand.
 */
cl_mem engine_wrap(struct engine_call *call, const void *bytes, uint64_t size, uint64_t *offset,
                   struct error *error);

/* Waits for the commands so far. */
bool engine_wait(struct engine_call *call, struct error *error);

/* The errand's queue, for other commands such as fills and copies. Ask again in each errand. */
cl_command_queue engine_queue(struct engine_call *call, struct error *error);

/* Programs */

/*
 * Builds text, unless it is in the memory or the disk cache. Only for an errand aside. A fault in
 * the text is ERROR_BUILD_FAILED, with the log in call->answer. The stay holds the program.
 */
cl_program engine_build(struct engine_call *call, const char *const *sources, size_t count,
                        const char *options, struct error *error);

/* What engine_build would give, if that is in memory; or else NULL. For any errand. */
cl_program engine_find(struct engine_call *call, const char *const *sources, size_t count,
                       const char *options);

/* Like engine_build, for what the driver takes as a binary, or as intermediate language. */
cl_program engine_load(struct engine_call *call, const void *bytes, size_t size, bool is_il,
                       const char *options, struct error *error);

/*
 * A kernel object that is the stay's alone, and the same one each time that it asks. The program
 * may also be an embedded one, from program_get and program_handle.
 */
cl_kernel stay_kernel(struct stay *stay, cl_program program, const char *name, struct error *error);

/*
 * The shelf: goods that a built-in worker keeps for later jobs, such as a matrix in the device's
 * format. A key holds each whole struct stamp of the visits that they were made from. Goods never
 * change once they are shelved, so the commands that fill them must be complete. They are dropped
 * once no stay holds them and memory is short, or one of those arrays has changed or gone.
 */
struct goods {
    void *data;
    void (*free)(void *data);
    const cl_mem *buffers; /* from stay_allocate; the shelf takes them over */
    size_t buffer_count;
};

/* The stay holds what these return, which counts against its grant. NULL if there is none. */
const void *shelf_take(struct stay *stay, const void *key, size_t key_size);

/* Takes the goods even if it fails. If the key is there by now, returns those goods instead. */
const void *shelf_put(struct stay *stay, const void *key, size_t key_size,
                      const struct goods *goods, struct error *error);
