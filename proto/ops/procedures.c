/* The table of procedures. */
#include "proto/ops/procedures.h"

#include "proto/value.h"

#include <string.h>

const struct procedure_spec *procedure_get(enum procedure_id id)
{
    static const struct procedure_spec *const specs[PROCEDURE_COUNT] = {
        [PROCEDURE_KERNEL] = &kernel_spec, [PROCEDURE_MAPREDUCE] = &mapreduce_spec,
        [PROCEDURE_SPMV] = &spmv_spec,     [PROCEDURE_SPMM] = &spmm_spec,
        [PROCEDURE_SPARSE] = &sparse_spec,
    };

    return specs[id];
}

bool procedure_find(const char *name, size_t length, const msgpack_object *args,
                    enum procedure_id *id)
{
    for (*id = 0; *id < PROCEDURE_COUNT; ++*id) {
        const char *known = procedure_get(*id)->name;

        if (strlen(known) == length && memcmp(known, name, length) == 0)
            return *id != PROCEDURE_SPMV || !(value_get(args, "ap") || value_get(args, "uplo"));
    }
    return false;
}
