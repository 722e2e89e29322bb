/* One job of hc-submit: from its draft, through its arrays, to a job and that job's outcome. */
#pragma once

#include "client/cli/operands.h"
#include "client/cli/verify.h"
#include "client/cli/verify_sparse.h"

/* The options that need the job's result. */
#define TAKES_RESULT (TAKES(OUTPUT) | TAKES(VERIFY) | TAKES(EXPLAIN) | TAKES(TRACE))

/* It must be zeroed but for its client, and be closed also when preparing it fails. */
struct submission {
    struct client *client;
    struct draft draft;
    char key[LIMIT_NAME_BYTES + 1];
    bool is_stored;
    struct hcd_job *job; /* NULL if it was only to be saved */

    /* Of a routine. The originals are for --verify: copies that the job and others leave alone. */
    struct operands operands, originals;
    struct evidence evidence;

    /* Of a procedure. */
    struct cargo cargo;
    struct sparse_evidence sparse_evidence;
};

bool submission_prepare(struct submission *submission, const struct origin *origin,
                        struct error *error);
void submission_close(struct submission *submission);

/* The memory that its own arrays take. A shared one counts for at least `least`. */
uint64_t submission_weight(const struct submission *submission, uint64_t least);

/* Starts the call that runs or stores it. */
struct hcd_call *submission_start(const struct submission *submission, struct error *error);

/*
 * Finishes that call. Unless the job is detached, this waits for it, checks it and writes its
 * files, and prints its result if asked to. `id` is set once it is known.
 */
bool submission_finish(struct submission *submission, struct hcd_call *call, bool prints,
                       uint64_t *id, struct error *error);
