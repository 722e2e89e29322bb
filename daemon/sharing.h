/*
 * Memfds that pass between the daemon and its clients.
 *
 * One memfd is one array of its user, however often and in whichever direction it passes, so jobs
 * that use it are ordered. After a job it lingers, because a GPU's worker is slow to pin it anew.
 */
#pragma once

#include "daemon/array.h"

struct request;

/*
 * The array that the request's `index`th descriptor is the home of, with a reference. `view` must
 * lie within it. `is_writable` says whether this descriptor allows writing.
 */
struct array *sharing_import(struct request *request, size_t index, const struct view *view,
                             bool *is_writable, struct error *error);

/* Sends the array's memfd with the request's reply: read-only, unless the array is volatile. */
bool sharing_export(struct request *request, struct array *array, struct error *error);

/* Stops recognising the array's memfd. */
void sharing_forget(struct array *array);

/* Keeps an unlisted array for some seconds, or until the connection closes. */
void sharing_linger(struct array *array, struct connection *connection);
void sharing_end_lingering(struct array *array);
void sharing_disconnect(struct connection *connection);

/* Drops the arrays that have lingered long enough. Returns whether some are left. */
bool sharing_sweep(struct server *server, double now);
