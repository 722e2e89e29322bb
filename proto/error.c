#include "proto/error.h"

#include "proto/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const char *const code_names[ERROR_CODE_COUNT] = {
    [ERROR_NONE] = "ok",
    [ERROR_BAD_MESSAGE] = "bad_message",
    [ERROR_TOO_LARGE] = "too_large",
    [ERROR_UNKNOWN_METHOD] = "unknown_method",
    [ERROR_UNKNOWN_OP] = "unknown_op",
    [ERROR_BAD_ARGUMENT] = "bad_argument",
    [ERROR_BAD_SHAPE] = "bad_shape",
    [ERROR_BAD_TYPE] = "bad_type",
    [ERROR_BAD_FILE] = "bad_file",
    [ERROR_NOT_FOUND] = "not_found",
    [ERROR_EXISTS] = "exists",
    [ERROR_KEY_CONFLICT] = "key_conflict",
    [ERROR_DENIED] = "denied",
    [ERROR_QUOTA] = "quota",
    [ERROR_NO_DEVICE] = "no_device",
    [ERROR_OUT_OF_MEMORY] = "out_of_memory",
    [ERROR_CANCELLED] = "cancelled",
    [ERROR_TIMEOUT] = "timeout",
    [ERROR_DEPENDENCY_FAILED] = "dependency_failed",
    [ERROR_DATA_LOST] = "data_lost",
    [ERROR_DEVICE_FAILED] = "device_failed",
    [ERROR_STORE_FAILED] = "store_failed",
    [ERROR_STOPPING] = "stopping",
    [ERROR_NO_DAEMON] = "no_daemon",
    [ERROR_DISCONNECTED] = "disconnected",
    [ERROR_SYSTEM] = "system",
    [ERROR_BUILD_FAILED] = "build_failed",
    [ERROR_KERNEL_FAILED] = "kernel_failed",
    [ERROR_BAD_PROGRAM] = "bad_program",
    [ERROR_BAD_INDEX] = "bad_index",
    [ERROR_NOT_CONVERGED] = "not_converged",
    [ERROR_PROGRAM_FAILED] = "program_failed",
};

const char *error_code_name(enum error_code code)
{
    return code_names[(unsigned)code < ERROR_CODE_COUNT ? code : ERROR_SYSTEM];
}

enum error_code error_code_parse(const char *name, size_t length)
{
    for (enum error_code code = ERROR_NONE + 1; code < ERROR_CODE_COUNT; code++)
        if (text_equals(name, length, code_names[code]))
            return code;
    return ERROR_SYSTEM;
}

/* Formats aside first, because an argument or `cause` may be the message being replaced. */
static void compose(struct error *error, const char *cause, const char *format, va_list arguments)
{
    char text[sizeof error->message];

    vsnprintf(text, sizeof text, format, arguments);
    if (cause)
        text_append(text, sizeof text, ": %s", cause);
    text_sanitize(text);
    snprintf(error->message, sizeof error->message, "%s", text);
}

void error_format(struct error *error, enum error_code code, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    compose(error, NULL, format, arguments);
    va_end(arguments);
    error->code = code;
}

void error_format_errno(struct error *error, enum error_code code, const char *format, ...)
{
    char buffer[128];
    const char *cause = strerror_r(errno, buffer, sizeof buffer);
    va_list arguments;

    va_start(arguments, format);
    compose(error, cause, format, arguments);
    va_end(arguments);
    error->code = code;
}

void error_format_context(struct error *error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    compose(error, error->message, format, arguments);
    va_end(arguments);
}
