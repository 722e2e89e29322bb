/* A procedure's source and arrays, read from wherever its draft names them. */
#pragma once

#include "client/cli/destination.h"
#include "client/cli/draft.h"
#include "client/cli/item.h"

struct parcel {
    msgpack_object descriptor;
    struct item item;
};

/* It must be zeroed before it is loaded, and closed also when that fails. */
struct cargo {
    struct procedure *procedure; /* its marks stand for the parcels */
    struct parcel *parcels;
    size_t count;
    struct held joined; /* a MapReduce's many files, until its one input takes them over */
    bool is_joined;
    bool takes_rows, takes_only_rows; /* a MapReduce does, rather than text */
    uint64_t record_bytes;            /* of its input; 1 for text */
};

/* Replaces a file in `source` with its text. That is all that cargo_outputs needs. */
bool cargo_read_source(struct draft *draft, struct error *error);
void cargo_outputs(const struct draft *draft, struct outputs *outputs);

bool cargo_load(struct cargo *cargo, struct client *client, struct draft *draft, enum place place,
                struct error *error);
void cargo_close(struct cargo *cargo);

/* The array that an argument is, or NULL. */
struct item *cargo_item(const struct cargo *cargo, const char *argument);

/* Packs the arguments with all their data. */
bool cargo_pack(const struct cargo *cargo, msgpack_packer *packer, struct error *error);

/* Sets the job's arguments. A named array is written only with --in-place. */
bool cargo_build(struct cargo *cargo, struct client *client, bool is_stored, struct hcd_job *job,
                 struct error *error);
