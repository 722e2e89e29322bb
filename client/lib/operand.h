/*
 * A job's arrays on their way to the daemon and back.
 *
 * A shared array goes as a ref. Plain memory goes inline if it is small, and otherwise through a
 * staging memfd, from which an output is copied back. Where a message can take no more descriptors,
 * it is spilled to a temporary shared array instead.
 */
#pragma once

#include "client/lib/connection.h"
#include "proto/view.h"

struct job_array {
    enum hcd_access access;
    struct view view;
    char *memory;
    struct hcd_array *array; /* NULL for plain memory; never followed, as it may be closed */
    const struct hcd *hcd;   /* the array's; only compared */
    uint64_t id;
    bool is_whole;
};

/* An array that a started job writes, or that was spilled. */
struct target {
    struct list link;
    struct job_array given;
    char *staging; /* each of these two holds view_compacted(&given.view), or is NULL */
    struct hcd_array *spill;
    char name[]; /* of the output; empty if it is not delivered */
};

/* What must be remembered of a job until its result is freed. */
struct targets {
    struct list list;
    bool is_stored; /* the job is, so no plain memory is written */
    bool are_kept;  /* on the device */
};

/* Where operands are packed to. Descriptors that are added to the request are the caller's. */
struct shipment {
    struct hcd *hcd;
    struct request *request;
    struct targets *targets;
};

bool operand_import(struct job_array *operand, const struct hcd_view *view, enum hcd_access access,
                    struct error *error);

/* An output in plain memory may be left out of the arguments, and just be expected. */
bool operand_is_needed(const struct job_array *operand, bool is_stored);
bool operand_expect(const struct job_array *operand, const char *output, struct targets *targets,
                    struct error *error);

/* `output` is its name in the result if it is written, and otherwise empty. */
bool operand_pack(const struct job_array *operand, const char *output,
                  const struct shipment *shipment, struct error *error);

/* Writes plain memory from the output as the result describes it. */
bool target_fill(struct target *target, const msgpack_object *output, struct error *error);

void targets_init(struct targets *targets);
void targets_move(struct targets *to, struct targets *from);
void targets_close(struct targets *targets);
