/* A draft: a job that is being put together, from a request or from the store. */
#pragma once

#include "daemon/after.h"
#include "daemon/document.h"
#include "daemon/operand.h"
#include "proto/csr.h"

struct draft {
    struct document document;
    struct call call; /* unless it is a procedure */
    struct operands operands;
    struct after after;
};

/* What one of a document's arrays stands for: one operand, or three if it is sparse. */
struct given {
    bool is_sparse;
    int64_t rows, columns;
    struct job_operand parts[CSR_PARTS];
};

/* `given` comes zeroed. The draft takes the references that are left in it, even on failure. */
typedef bool draft_binder(void *context, const msgpack_object *descriptor, struct given *given,
                          struct error *error);

/*
 * Reads a job, binding its arrays in the document's order, checks it, and makes the arrays of its
 * new outputs, without homes. The draft must be zeroed, and freed even if this fails.
 */
bool draft_read(struct draft *draft, const msgpack_object *map, struct user *user,
                draft_binder *bind, void *context, struct error *error);

/* Clean lines that show why draft_read failed, for the caller to free; or NULL. */
char *draft_log(const struct draft *draft);

void draft_free(struct draft *draft);
