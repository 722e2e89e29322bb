/* A draft's arrays: read, brought to one type, and checked against the operation. */
#pragma once

#include "client/cli/draft.h"
#include "client/cli/item.h"

/* What the types of a computation's arrays ask of a common one, by NumPy's rules. */
struct demands {
    bool is_inexact, is_double, is_complex;
};

void demands_add(struct demands *demands, enum dtype dtype);
enum dtype demands_dtype(const struct demands *demands);

struct operands {
    struct held held[LIMIT_OPERANDS];
    bool is_given[LIMIT_OPERANDS];
    bool is_written[LIMIT_OPERANDS]; /* as an output, or since one takes its memory */
    struct call call;                /* checked, with views of `held` as it was loaded */
};

/* They must be zeroed before. Close them also when this fails. */
bool operands_load(struct operands *operands, struct client *client, const struct draft *draft,
                   enum place place, struct error *error);

/* Checks the call anew, for copies of the arrays that may lie differently. */
bool operands_check(struct operands *operands, const struct draft *draft, struct error *error);

void operands_close(struct operands *operands);
