/*
 * A job's arrays on their way to the daemon and back.
 *
 * A shared array goes as a ref. Plain memory goes inline if it is small, and otherwise through a
 * staging memfd, from which an output is copied back.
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

/* An array that a started job writes. */
struct target {
    struct list link;
    struct job_array given;
    char *staging; /* holds view_compacted(&given.view), or NULL */
    char name[];
};

/* What must be remembered of a job until its result is freed. */
struct targets {
    struct list list;
    bool are_kept; /* on the device */
};

bool operand_import(struct job_array *operand, const struct hcd_view *view, enum hcd_access access,
                    struct error *error);

/* Whether it is an argument at all: an output in plain memory may just be taken from the result. */
bool operand_is_sent(const struct job_array *operand, bool is_stored);

/*
 * Packs the name and the array if it is sent, and notes it in `targets` if it is written. Those are
 * NULL for a stored job. Descriptors that are added to the request are the caller's to close.
 */
bool operand_pack(const struct job_array *operand, const char *name, struct request *request,
                  struct targets *targets, struct error *error);

/* Writes plain memory from the output as the result describes it. */
bool target_fill(struct target *target, const msgpack_object *output, struct error *error);

void targets_init(struct targets *targets);
void targets_move(struct targets *to, struct targets *from);
void targets_close(struct targets *targets);
