/*
 * The digest by which two jobs with one key are told to be the same. It is of contents rather than
 * ids, since a client uploads its files anew each time, and does not depend on the order of keys.
 */
#pragma once

#include "daemon/draft.h"
#include "daemon/store/store.h"

/* What is stored of an operand's array, if that is the first operand to have it. */
struct job_input {
    const struct backing *value; /* its bytes, or NULL if the job does not bring them */
    struct lease *snapshot;      /* keeps those still, unless they came inline */
};

/* `inputs` are by operand. Any thread may call it. */
void digest_job(const struct draft *draft, const struct job_input *inputs,
                uint8_t digest[STORE_DIGEST_BYTES]);
