/* What the tests of the fleet and its workers share: a real fleet, and orders for it. */
#pragma once

#include "daemon/fleet/fleet.h"

#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define RIG_REPORTS 256
#define RIG_ALL_DEVICES (-1)

struct rig {
    /* Set before rig_open. Orders go to the first device that is kept. */
    int only;       /* the place of the one device to keep, or RIG_ALL_DEVICES */
    const char *id; /* or else its id, unless this is NULL */
    enum memory_mode mode;
    uint64_t memory_bytes; /* or 0 */
    const char *program;   /* or NULL for the one that was built */
    const char *cache_dir;
    double sandbox_idle_seconds;

    uv_loop_t loop;
    struct fleet *fleet;
    int named; /* devices, kept or not */
    int ups, downs, prepared;
    struct error reason; /* of the last down, or ERROR_NONE */
    bool is_failing;
    uint32_t epoch;
    int sent, reported; /* orders; an order's id is how many came before it */
    struct report reports[RIG_REPORTS];
    void (*on_answer)(const struct report *report, const void *answer, size_t size);
};

/* A shared array. */
struct shared {
    int fd;
    size_t size;
    float *values;
};

void rig_make_folder(char folder[PATH_MAX]);
void rig_remove_folder(const char *folder);

/* Has OpenCL list Oclgrind too, if it is installed and the environment chooses no drivers. */
void rig_add_oclgrind(const char *folder);

bool rig_try_open(struct rig *rig, struct error *error);

/* Returns once all workers are up. */
void rig_open(struct rig *rig);
void rig_close(struct rig *rig);

/* Runs the loop until the condition holds. */
#define rig_await(rig, condition)                                          \
    for (uint64_t since = uv_hrtime(); !(condition); rig_turn(rig, since)) \
    continue
void rig_turn(struct rig *rig, uint64_t since);

void rig_prepare(struct rig *rig, const struct call *call);

/* Returns where the report will be. */
const struct report *rig_send(struct rig *rig, struct order order, const struct transfer *transfers,
                              size_t count);

/* Waits for all the reports. */
void rig_settle(struct rig *rig);

/* Sends an order, and fails unless it gets done. */
const struct report *rig_run(struct rig *rig, struct order order, const struct transfer *transfers,
                             size_t count);

/* Value i is `first + i`, unless `first` is 0: then none is touched, and all are 0. */
struct shared shared_new(size_t count, float first);
void shared_free(struct rig *rig, struct shared *shared);

/* Between the start of an array and the start of a block. */
struct transfer transfer_run(bool is_upload, const struct shared *shared, struct block block,
                             uint64_t bytes);

/* A task on dense float32 squares, whose operands are yet to be bound. */
struct order order_square(enum op_id op, int64_t size);

/* Binds an operand to its home, `base` bytes into the array. */
void order_bind_home(struct order *order, int operand, const struct shared *shared, uint64_t base);

/* The number of descriptors that a process has open. */
int count_descriptors(int pid);
