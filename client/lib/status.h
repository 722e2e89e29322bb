/* The border between the library's own errors and those of its public interface. */
#pragma once

#include "client/include/hcd.h"
#include "proto/error.h"

/* Hands an error to the caller, who may have passed NULL, and returns its status. */
enum hcd_status status_fail(const struct error *cause, struct hcd_error *error);

static inline enum hcd_status status_of(bool succeeded, const struct error *cause,
                                        struct hcd_error *error)
{
    return succeeded ? HCD_OK : status_fail(cause, error);
}

/* Returns the handle, and fills the caller's error if there is none. */
static inline void *status_handle(void *handle, const struct error *cause, struct hcd_error *error)
{
    if (!handle)
        status_fail(cause, error);
    return handle;
}

enum hcd_status status_pending(struct hcd_error *error);

/* Refuses a NULL argument, naming it. */
#define status_require(pointer, error) \
    ((pointer) || error_set(error, ERROR_BAD_ARGUMENT, "%s is NULL", #pointer))
