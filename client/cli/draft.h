/* A job as the user wrote it, in a document, on the command line, or both. No array is read yet. */
#pragma once

#include "client/cli/arguments.h"
#include "client/include/hcd.h"
#include "proto/op.h"
#include "proto/procedure.h"

#define DRAFT_MOST_SETTINGS 32

/* Values by name. Setting a name again replaces its value. */
struct settings {
    struct {
        const char *name;
        msgpack_object value;
    } items[DRAFT_MOST_SETTINGS];
    size_t count;
};

/* Where a job comes from. Zeroed, it is the command line alone. */
struct origin {
    const char *path;
    const msgpack_object *job; /* reading it into a draft may change it */
    size_t position;           /* in its document's list, from 1; or 0 */
    size_t serial;             /* among the jobs of a sweep, from 1; or 0 */
};

/* Puts the document, and the job's place in it, before an error's message. */
void origin_locate(const struct origin *origin, struct error *error);

/* What it points at lives in its zone, in its document, or in argv. Paths start from here. */
struct draft {
    msgpack_zone *zone;
    const char *name; /* of the operation */
    struct settings options;

    /* A routine, of BLAS or the like. */
    const struct op *op;                     /* NULL for a procedure */
    struct call call;                        /* the parameters, and no operand yet */
    msgpack_object operands[LIMIT_OPERANDS]; /* descriptors; nil for one that is left out */
    struct settings params;

    /* A procedure. */
    enum procedure_id procedure;
    msgpack_object args;
    uint32_t input_room; /* in its list of inputs, once the command line has added to that */
};

/* The first word is a document or an operation. More documents may follow a first one. */
bool draft_is_document(const char *word);
bool draft_is_further_document(const char *word);

/* Close the draft also when this fails. */
bool draft_read(struct draft *draft, const struct arguments *arguments, const struct origin *origin,
                struct error *error);
void draft_close(struct draft *draft);

/* NULL if it is not set. */
const msgpack_object *settings_get(const struct settings *settings, const char *name);

/* Sets a parameter as NAME=TEXT on the command line does. */
bool draft_set_param(struct draft *draft, const struct param_spec *param, const char *text,
                     struct error *error);

/* Takes one word of the command line. */
bool draft_take_for_procedure(struct draft *draft, const char *word, struct error *error);

/* Gives a value to a job, through hcd_job_packed or hcd_job_option. */
bool draft_add_value(struct hcd_job *job,
                     void (*set)(struct hcd_job *, const char *, const void *, size_t),
                     const char *name, const msgpack_object *value, struct error *error);

/* How many operands may be given. */
static inline int draft_array_count(const struct op *op)
{
    return op->operand_count - op->operands[op->operand_count - 1].is_value;
}

static inline bool draft_has_operand(const struct draft *draft, int operand)
{
    return draft->operands[operand].type != MSGPACK_OBJECT_NIL;
}
