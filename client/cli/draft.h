/* A job as the user wrote it, in a document, on the command line, or both. No array is read yet. */
#pragma once

#include "client/cli/arguments.h"
#include "proto/op.h"

#define DRAFT_MOST_SETTINGS 32

/* Values by name. Setting a name again replaces its value. */
struct settings {
    struct {
        const char *name;
        msgpack_object value;
    } items[DRAFT_MOST_SETTINGS];
    size_t count;
};

/* What it points at lives in its zone, or in argv. */
struct draft {
    msgpack_zone *zone;
    const struct op *op;
    struct call call; /* the parameters, and no operand yet */
    struct {
        msgpack_object descriptor; /* nil if it is left out */
        const char *folder;        /* of a file with a relative path; empty or ending in a slash */
    } operands[LIMIT_OPERANDS];
    struct settings params, options;
};

/* The first word is a document or an operation. Close the draft also when this fails. */
bool draft_read(struct draft *draft, const struct arguments *arguments, struct error *error);
void draft_close(struct draft *draft);

/* NULL if it is not set. */
const msgpack_object *settings_get(const struct settings *settings, const char *name);

/* Sets a parameter as NAME=TEXT on the command line does. */
bool draft_set_param(struct draft *draft, const struct param_spec *param, const char *text,
                     struct error *error);

/* How many operands may be given. */
static inline int draft_array_count(const struct op *op)
{
    return op->operand_count - op->operands[op->operand_count - 1].is_value;
}

static inline bool draft_has_operand(const struct draft *draft, int operand)
{
    return draft->operands[operand].descriptor.type != MSGPACK_OBJECT_NIL;
}
