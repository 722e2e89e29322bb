/* Job documents: reading all of one but its arguments. */
#pragma once

#include "daemon/devices.h"
#include "scheduler/scheduler.h"

/* It points into the value that it was read from. */
struct document {
    const msgpack_object *map, *args;
    const char *name; /* of its operation; static */
    bool is_procedure;
    union {
        enum op_id op;
        enum procedure_id procedure;
    };

    uint64_t devices;
    bool force_split;
    enum priority priority;
    double timeout;                   /* or 0 */
    char key[LIMIT_NAME_BYTES + 1];   /* or empty */
    char label[LIMIT_NAME_BYTES + 1]; /* or empty */
    const msgpack_object *after;      /* or NULL */
    bool keep, explain, trace;
};

extern const char *const priority_names[];

bool document_parse(struct document *document, const msgpack_object *map,
                    const struct devices *devices, struct error *error);

/* These leave the result as it is if the key is absent. */
bool option_flag(const msgpack_object *map, const char *key, bool *flag, struct error *error);
bool option_uint(const msgpack_object *map, const char *key, uint64_t *number, struct error *error);
bool option_name(const msgpack_object *map, const char *key, char name[LIMIT_NAME_BYTES + 1],
                 struct error *error);
