/* Checking spmv and spmm on the host: every element is recomputed in long double. */
#pragma once

#include "client/cli/cargo.h"

/* Copies of what the job, or another, may overwrite. Zeroed, it may be closed. */
struct sparse_evidence {
    struct held x, y;
};

bool sparse_evidence_take(struct sparse_evidence *evidence, struct client *client,
                          const struct cargo *cargo, struct error *error);
void sparse_evidence_close(struct sparse_evidence *evidence);

/* A mismatch is ERROR_DEVICE_FAILED. Otherwise `finding` tells what was checked. */
bool verify_sparse(const struct sparse_evidence *evidence, const struct cargo *cargo,
                   const struct held *found, struct phrase *finding, struct error *error);
