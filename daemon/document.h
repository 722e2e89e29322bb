/* Job documents: reading one, without looking at any array or job that it names. */
#pragma once

#include "daemon/devices.h"
#include "proto/array.h"
#include "scheduler/scheduler.h"

/* It points into the value that it was read from. */
struct document {
    const msgpack_object *map;
    struct call call; /* with its parameters, but no operands yet */
    struct document_operand {
        struct array_spec spec; /* its `map` is NULL if the operand was left out */
        size_t fd_index;        /* of its descriptor, among the message's */
        bool is_writable;       /* whether that descriptor is; known once the operand is bound */
    } operands[LIMIT_OPERANDS];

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
