/* The border between the library's own errors and those of its public interface. */
#pragma once

#include "client/include/hcd.h"
#include "proto/error.h"

#include <msgpack.h>

/* Hands an error to the caller, who may have passed NULL, and returns its status. */
enum hcd_status status_fail(const struct error *cause, struct hcd_error *error);

static inline enum hcd_status status_of(bool succeeded, const struct error *cause,
                                        struct hcd_error *error)
{
    return succeeded ? HCD_OK : status_fail(cause, error);
}

/* The other way, for code that is written on the public interface. False, as error_set is. */
static inline bool status_take(const struct hcd_error *cause, struct error *error)
{
    return error_set(error, (enum error_code)cause->code, "%s", cause->message);
}

/* Returns the handle, and fills the caller's error if there is none. */
static inline void *status_handle(void *handle, const struct error *cause, struct hcd_error *error)
{
    if (!handle)
        status_fail(cause, error);
    return handle;
}

/* Notes the log, if any, of a whole reply. status_fail_logged is the status_fail that leaves it. */
void status_keep_log(const msgpack_object *reply, struct hcd_error *error);
enum hcd_status status_fail_logged(const struct error *cause, struct hcd_error *error);

enum hcd_status status_pending(struct hcd_error *error);

/* Refuses a NULL argument, naming it. */
#define status_require(pointer, error) \
    ((pointer) || error_set(error, ERROR_BAD_ARGUMENT, "%s is NULL", #pointer))
