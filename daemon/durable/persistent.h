/*
 * Persistent arrays: keeping the users' tables and the store in step.
 *
 * An array that is removed or replaced while durable jobs still need it stays in the store without
 * a name, until the last of them is over.
 */
#pragma once

#include "daemon/array.h"
#include "daemon/request.h"
#include "daemon/store/store.h"

struct naming {
    const char *name;
    bool persist, replace;
    store_done *done;
    void *context;
};

/*
 * Names a listed array that has its bytes at hand, with whatever that takes in the store. An array
 * that is persistent stays so. Calls `done`, perhaps at once.
 */
void persistent_name(struct request *request, struct array *array, const struct naming *naming);

/* Answers the request once the array has left the store. */
void persistent_remove(struct request *request, struct array *array);

/* One operand of a durable job uses the array, or no longer does. It may be any, or NULL. */
void persistent_hold(struct array *array, enum access access);
void persistent_let_go(struct array *array, enum access access);

/* The array with that shape and its present blob, but without its name. */
struct store_array persistent_describe(const struct array *array, const struct view *view);

/* For struct store_replay. After the jobs, persistent_end_replay hides those without a name. */
bool persistent_replay(void *context, const struct store_array *stored, struct error *error);
void persistent_end_replay(struct server *server);
