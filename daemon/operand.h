/*
 * A job's operands as the daemon holds them: the same for a call, which has a few, and for a
 * procedure, which has any number. They pass from the draft to the job.
 */
#pragma once

#include "daemon/array.h"
#include "proto/procedure.h"

/* Where an operand's array came from, which is also how an output goes back. */
enum origin {
    ORIGIN_PRIVATE, /* inline or left out; it goes back inline */
    ORIGIN_NEW,     /* likewise, but it goes back as a new array */
    ORIGIN_VALUE,   /* it holds a scalar result, which goes back as a number */
    ORIGIN_ID,
    ORIGIN_NAME,
    ORIGIN_FD,
};

struct job_operand {
    struct array *array; /* with a reference; NULL for a late one that is not made yet */
    enum origin origin;
    struct view view; /* as the client sees it, unlike the one in a call */

    /* From the document, and so only for drafts. */
    const msgpack_object *descriptor; /* or NULL if it was left out */
    const msgpack_object *data;       /* of an inline one */
    bool is_read_only;                /* its memfd, as it was passed */
    bool is_copy;                     /* a ref that a stored job is to take as a value */

    /* Set once the job is checked. */
    const char *name;   /* for messages */
    const char *output; /* its name in the result, or NULL */
    enum csr_part part;
    enum access access;
    bool reshapes; /* the whole array takes the view's shape */
};

struct operands {
    struct job_operand *all;
    int count;
    struct procedure *procedure; /* that they belong to, and that goes with them; or NULL */
};

#define operands_for_each(operand, operands)            \
    for (struct job_operand *operand = (operands)->all; \
         operand && operand < (operands)->all + (operands)->count; operand++)

/* Adds empty operands up to that count. Pointers to the others do not outlast it. */
bool operands_grow(struct operands *operands, int count, struct error *error);

/* Leaves them empty. */
void operands_free(struct operands *operands);

/* The first operand that has the same array, which may be this one. */
struct job_operand *operands_first_use(const struct operands *operands,
                                       const struct job_operand *operand);

static inline int operands_index(const struct operands *operands, const struct job_operand *operand)
{
    return (int)(operand - operands->all);
}

/* All that the job does to the array, through any operand. */
enum access operands_access(const struct operands *operands, const struct array *array);

/* Decides whether a private output of a `run` goes back inline or as a new array. */
void operands_route(const struct operands *operands, struct job_operand *output,
                    const struct connection *connection, bool keep);

/* Gives the operand's array the home that its origin and the job need, unless it has one. */
bool operands_house(const struct operands *operands, const struct job_operand *operand,
                    struct error *error);

static inline bool operand_is_written(const struct job_operand *operand)
{
    return operand->access & ACCESS_WRITE;
}
