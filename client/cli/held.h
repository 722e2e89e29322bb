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

/* Reads a file. Text is parsed to `dtype`, if that is given. */
bool held_read(struct held *held, struct client *client, const char *path, const enum dtype *dtype,
               enum place place, struct error *error);
bool held_inline(struct held *held, struct client *client, const struct array_spec *spec,
                 enum place place, struct error *error);

/* By name or id, with or without an @. */
bool held_open(struct held *held, struct client *client, const char *name, struct error *error);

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

/* Packs it as an inline array. */
bool held_pack(const struct held *held, msgpack_packer *packer, struct error *error);

/* Prints its type and shape, and the elements at its corners. */
void held_print(const struct held *held, const char *name);
