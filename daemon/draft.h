/* A draft: a job that is being put together, from a request or from the store. */
#pragma once

#include "daemon/after.h"
#include "daemon/array.h"
#include "daemon/document.h"

/* Where an operand's array came from, which is also how an output goes back. */
enum origin {
    ORIGIN_PRIVATE, /* inline or left out; it goes back inline */
    ORIGIN_NEW,     /* likewise, but it goes back as a new array */
    ORIGIN_VALUE,   /* it holds a scalar result, which goes back as a number */
    ORIGIN_ID,
    ORIGIN_NAME,
    ORIGIN_FD,
};

struct draft {
    struct document document;
    struct array *arrays[LIMIT_OPERANDS]; /* each with a reference */
    enum origin origins[LIMIT_OPERANDS];
    struct view views[LIMIT_OPERANDS]; /* as the client sees them, unlike those in the call */
    struct after after;
};

/* Gives an operand its array, and takes the reference. */
void draft_bind(struct draft *draft, int operand, struct array *array, const struct view *view,
                enum origin origin);

/* Checks the call, once the given operands are bound, and gives the other operands their arrays. */
bool draft_complete(struct draft *draft, struct user *user, struct error *error);

/* The first operand that has the same array. */
int draft_first_use(const struct draft *draft, int operand);

/* All that the job does to the array, through any operand. */
enum access draft_access(const struct draft *draft, const struct array *array);

void draft_free(struct draft *draft);

static inline const struct op *draft_op(const struct draft *draft)
{
    return op_get(draft->document.call.op);
}
