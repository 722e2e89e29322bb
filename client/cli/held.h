/* An array that a command has in hand: its own, in plain or shared memory, or a named one. */
#pragma once

#include "client/cli/client.h"
#include "proto/array.h"

/* A zeroed one holds nothing. Close it also when filling it fails. */
struct held {
    struct view view;
    char *memory;
    struct hcd_array *array; /* NULL for plain memory */
    bool is_named;           /* it was in the daemon before, so others may be using it */
};

enum place {
    PLACE_PLAIN,
    PLACE_SHARED,  /* which the daemon's limit may refuse */
    PLACE_BY_SIZE, /* shared if it is large */
};

/* Zeros in the shape of a dense view. */
bool held_allocate(struct held *held, struct client *client, const struct view *view,
                   enum place place, struct error *error);

/* Makes a single row or column a vector. */
void held_flatten(struct held *held);

/* A dense copy in another type, or in the same. */
bool held_copy(struct held *copy, struct client *client, const struct held *held, enum dtype dtype,
               enum place place, struct error *error);

/* Replaces it with such a copy. */
bool held_convert(struct held *held, struct client *client, enum dtype dtype, enum place place,
                  struct error *error);

void held_close(struct held *held);

struct hcd_view held_export(const struct held *held);

/* Refers to memory that stays another's. It is not to be closed. */
struct held held_borrow(const struct hcd_view *view);

/* Waits until a named array may be read, and keeps jobs from writing it until hcd_release. */
bool held_lock(const struct held *held, struct hcd_lease **lease, struct error *error);

#define NOTHING_IN_PLACE "--in-place overwrites a named array, but no @NAME takes the result"

/* Gives a job an array to overwrite. A named one is replaced with a copy first. */
bool held_add_value(struct held *held, struct client *client, bool is_stored, struct hcd_job *job,
                    const char *name, struct error *error);

/* Prints its type and shape, and the elements at its corners. */
void held_print(const struct held *held, const char *name);
