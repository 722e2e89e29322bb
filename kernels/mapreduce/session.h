/*
 * A MapReduce job on one device: what all parts of the engine share.
 *
 *   feed -> map -> combiner's table --harvest--> raw batch -> sort -> gather -> ready batch -> run
 *              \------- without a table -------/     ^                                         |
 *   runs ---------------- merger --------------------/<----------------------------------------/
 *   the one run ---------- reducer ------------> raw batch -> reduce -> ready batch -> result
 *
 * The work is cut into short steps, with all its state here, so that an errand can end after any.
 */
#pragma once

#include "kernels/engine.h"
#include "kernels/mapreduce/run.h"
#include "proto/ops/mapreduce/errands.h"

#include <sys/types.h> /* uint and ulong, for the next */

#include "kernels/mapreduce/device/mapreduce_contract.cl"

_Static_assert(sizeof(ulong) == sizeof(cl_ulong), "the contract's ulong has 64 bits");
_Static_assert(sizeof(struct hcd_param_cell) == MAPREDUCE_CELL_BYTES, "the director lays them out");

/* A buffer that is replaced when it is too small. */
struct depot {
    cl_mem memory;
    uint64_t bytes;
};

/* How the kernels suit the device and the program. */
struct build_form {
    bool is_cpu;
    bool has_table, is_table_common;
    uint lanes;       /* in a work-group */
    uint local_cells; /* of a common table */
};

/* Sizes that together keep to half of the grant. The rest is for a record or a key beyond them. */
struct budget {
    uint64_t input_bytes, slots_bytes, heap_bytes, batch_bytes;
    uint64_t batch_pairs;
    uint items;   /* in a launch of the program's functions */
    uint writers; /* in a producer's */
};

struct session {
    struct engine_call *call; /* the present one */
    struct mapreduce_setup *setup;
    struct build_form form;
    struct budget budget;
    cl_program program;
    uint round;
    uint input; /* that is being mapped */

    struct hcd_status status; /* as last read */
    struct hcd_status sent_status;
    bool is_sending; /* the driver may still be reading that */
    struct depot status_depot, params, scratch;
    struct depot raw, ready; /* batches */
    struct tape image;       /* of the raw one, on its way there */

    struct run *runs;
    size_t run_count;
};

/* Takes the brief of the build. */
bool session_open(struct session *session, struct error *error);

/* Shares out the grant, and allocates what never changes. */
bool session_furnish(struct session *session, struct error *error);
void session_close(struct session *session);

/* Loses the contents if it must grow. `what` names them in a message. */
bool session_reserve(struct session *session, struct depot *depot, uint64_t bytes, const char *what,
                     struct error *error);
void session_release(struct session *session, struct depot *depot);

/* Enqueues at least that many work-items. */
bool session_launch(struct session *session, const char *kernel, uint64_t items,
                    const struct argument *arguments, size_t count, struct error *error);

/* Gives the device the status, less what the last kernels reported. */
bool session_send_status(struct session *session, struct error *error);

/* Waits for the kernels, and fails if one of them found a fault. */
bool session_read_status(struct session *session, struct error *error);

/* An empty run for the program's keys, and values of that field. */
struct run session_empty_run(const struct session *session, struct mapreduce_field value);

/* Adds an empty run of pairs. Pointers to the others do not outlast it. */
struct run *session_add_run(struct session *session, struct origin origin, struct error *error);
