/* Where -o sends a job's outputs: which of them, and to what file. */
#pragma once

#include "client/cli/client.h"

#include <limits.h>

/* The outputs that a job has or will have. None means that they are not known yet. */
struct outputs {
    const char *operation;
    struct {
        msgpack_object_str name;
        bool is_number;
    } items[LIMIT_PROCEDURE_OPERANDS];
    size_t count;
};

/* Lists those that follow from the operation's name alone. */
void outputs_init(struct outputs *outputs, const char *operation);
void outputs_add(struct outputs *outputs, const char *name, size_t length, bool is_number);

/* A MapReduce's outputs make one table. */
bool outputs_are_pairs(const struct outputs *outputs);

/* One -o, filled in for a job. */
struct destination {
    char output[LIMIT_NAME_BYTES + 1]; /* empty if none was named */
    char path[PATH_MAX];
    bool is_per_job; /* it has {id} or {key}, and its folders are made as needed */
};

/* `key` is the job's, or empty. */
bool destination_expand(struct destination *destination, const char *pattern, uint64_t id,
                        const char *key, struct error *error);

/* The output that it names; or else the only one, or the only array. */
bool destination_choose(const struct destination *destination, const struct outputs *outputs,
                        size_t *index, struct error *error);

bool destination_make_folders(const struct destination *destination, struct error *error);

/* Whether each -o names an output, as far as those are known, and a file that can be written. */
bool destinations_check(const struct client *client, const struct outputs *outputs, uint64_t id,
                        const char *key, struct error *error);

/* Whether each -o has {id} or {key} in it, as it must for several jobs. */
bool destinations_differ(const struct client *client, struct error *error);
