#include "client/lib/status.h"

#include <assert.h>
#include <stdio.h>

#define SAME(name) ((int)HCD_##name == (int)ERROR_##name)
static_assert((int)HCD_OK == ERROR_NONE && SAME(BAD_MESSAGE) && SAME(TOO_LARGE) &&
                  SAME(UNKNOWN_METHOD) && SAME(UNKNOWN_OP) && SAME(BAD_ARGUMENT) &&
                  SAME(BAD_SHAPE) && SAME(BAD_TYPE) && SAME(BAD_FILE) && SAME(NOT_FOUND) &&
                  SAME(EXISTS) && SAME(KEY_CONFLICT) && SAME(DENIED) && SAME(QUOTA) &&
                  SAME(NO_DEVICE) && SAME(OUT_OF_MEMORY) && SAME(CANCELLED) && SAME(TIMEOUT) &&
                  SAME(DEPENDENCY_FAILED) && SAME(DATA_LOST) && SAME(DEVICE_FAILED) &&
                  SAME(STORE_FAILED) && SAME(STOPPING) && SAME(NO_DAEMON) && SAME(DISCONNECTED) &&
                  SAME(SYSTEM) && SAME(BUILD_FAILED) && SAME(KERNEL_FAILED) && SAME(BAD_PROGRAM) &&
                  SAME(BAD_INDEX) && SAME(NOT_CONVERGED) && SAME(PROGRAM_FAILED) &&
                  HCD_PROGRAM_FAILED + 1 == ERROR_CODE_COUNT,
              "enum hcd_status must mirror enum error_code");

int hcd_api_version(void)
{
    return HCD_API_VERSION;
}

const char *hcd_version(void)
{
    return HCD_VERSION;
}

const char *hcd_status_name(enum hcd_status status)
{
    return status == HCD_PENDING ? "pending" : error_code_name((enum error_code)status);
}

enum hcd_status status_fail(const struct error *cause, struct hcd_error *error)
{
    if (error) {
        error->code = (enum hcd_status)cause->code;
        snprintf(error->message, sizeof error->message, "%s", cause->message);
    }
    return (enum hcd_status)cause->code;
}

enum hcd_status status_pending(struct hcd_error *error)
{
    if (error)
        *error = (struct hcd_error){HCD_PENDING, "the daemon has not answered yet"};
    return HCD_PENDING;
}
