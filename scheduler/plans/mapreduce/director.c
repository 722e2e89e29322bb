#include "scheduler/plans/director.h"

static bool check(struct procedure *procedure, struct error *error)
{
    return error_set(error, ERROR_UNKNOWN_OP, "%s is not implemented",
                     procedure_get(procedure->id)->name);
}

const struct director mapreduce_director = {.check = check};
