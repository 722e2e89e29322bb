/*
 * Gives a device its arrays, in any of the memory modes. Launching thread only.
 *
 * Arrays live in segments. A zero-copy device works on the segments themselves, and any other on
 * blocks that transfers fill. Either way a kernel gets a cl_mem and a view into it.
 */
#pragma once

#include "kernels/engine.h"

struct memory;

/* What an order needs in order to run. */
struct admission {
    struct call call; /* each view is relative to its operand's memory */
    cl_mem operands[LIMIT_OPERANDS];
    cl_mem wraps[LIMIT_OPERANDS]; /* those that were made for this order alone */
    uint64_t scratch_bytes;
    double cold_seconds; /* about what first touches and pinning add to it */
};

struct memory_usage {
    uint64_t bytes[MEMORY_MODE_COUNT]; /* of arrays, by the mode really used */
    uint64_t pool_bytes;               /* of SVM, used or not */
    uint64_t pinned_bytes;
};

/* Takes the mode and the sizes in device->info as a request, and leaves there what holds. */
struct memory *memory_open(struct device *device, struct error *error);
void memory_close(struct memory *memory);

/* Later segments get so many pages' bytes on either side, where a stray access faults. */
void memory_guard_segments(struct memory *memory, uint64_t bytes);

/* Does not keep `fd`. If it cannot be mapped, the orders that use it are refused. */
bool memory_add_segment(struct memory *memory, int number, int fd, struct error *error);

/* No command may still use these. Unknown ones are ignored. */
void memory_forget_segment(struct memory *memory, int number);
void memory_free_block(struct memory *memory, uint32_t id);

/* Checks, allocates and pins for an order, changing no array. */
bool memory_admit(struct memory *memory, const struct order *order,
                  const struct transfer *transfers, struct admission *admission,
                  struct error *error);

/* Finds and checks a visit. One without elements has no bytes and no segment. */
bool memory_visit(struct memory *memory, const struct visit *visit, struct host_operand *operand,
                  struct error *error);

/* Frees what is only kept for reuse, as far as stays and goods of that size need it. */
void memory_make_room(struct memory *memory, uint64_t bytes);

/* Due once the order's commands are complete, even if it was not admitted. */
void admission_release(struct admission *admission);

/* Enqueues a transfer of an admitted order. `event` may be NULL. */
bool memory_transfer(struct memory *memory, const struct transfer *transfer, cl_command_queue queue,
                     const struct wait_list *after, cl_event *event, struct error *error);

/* While the device has no work, memory_grow should be called now and then until this is false. */
bool memory_wants_growth(const struct memory *memory);
void memory_grow(struct memory *memory, double idle_seconds);

/* Gives back the scratch memory, and what was kept for reuse. */
void memory_trim(struct memory *memory);

struct memory_usage memory_usage(const struct memory *memory);
