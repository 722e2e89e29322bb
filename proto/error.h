/*
 * Errors: a code for programs and a message that names the cause for people.
 *
 * A function that can fail takes `struct error *` last, and returns false or NULL after filling it.
 */
#pragma once

#include "proto/limits.h"
#include "proto/macros.h"

#include <stdbool.h>

/* The numbers are part of the C API and the names part of the protocol: add only at the end. */
enum error_code {
    ERROR_NONE,
    ERROR_BAD_MESSAGE,
    ERROR_TOO_LARGE,
    ERROR_UNKNOWN_METHOD,
    ERROR_UNKNOWN_OP,
    ERROR_BAD_ARGUMENT,
    ERROR_BAD_SHAPE,
    ERROR_BAD_TYPE,
    ERROR_BAD_FILE,
    ERROR_NOT_FOUND,
    ERROR_EXISTS,
    ERROR_KEY_CONFLICT,
    ERROR_DENIED,
    ERROR_QUOTA,
    ERROR_NO_DEVICE,
    ERROR_OUT_OF_MEMORY,
    ERROR_CANCELLED,
    ERROR_TIMEOUT,
    ERROR_DEPENDENCY_FAILED,
    ERROR_DATA_LOST,
    ERROR_DEVICE_FAILED,
    ERROR_STORE_FAILED,
    ERROR_STOPPING,
    ERROR_NO_DAEMON,
    ERROR_DISCONNECTED,
    ERROR_SYSTEM,
    ERROR_BUILD_FAILED,
    ERROR_KERNEL_FAILED,
    ERROR_BAD_PROGRAM,
    ERROR_BAD_INDEX,
    ERROR_NOT_CONVERGED,
    ERROR_PROGRAM_FAILED,
    ERROR_CODE_COUNT
};

struct error {
    enum error_code code;
    char message[LIMIT_ERROR_BYTES]; /* always valid UTF-8 without control characters */
};

const char *error_code_name(enum error_code code);

/* A code that this version does not know reads as ERROR_SYSTEM. */
enum error_code error_code_parse(const char *name, size_t length);

void error_format(struct error *error, enum error_code code, const char *format, ...)
    PRINTF_LIKE(3);
void error_format_errno(struct error *error, enum error_code code, const char *format, ...)
    PRINTF_LIKE(3);
void error_format_context(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* Each of these is false, so that `return error_set(...)` reports and fails in one step. */
#define error_set(error, code, ...) (error_format(error, code, __VA_ARGS__), error_false())
#define error_no_memory(error) error_set(error, ERROR_OUT_OF_MEMORY, "out of memory")

/* Appends ": " and the text of errno. */
#define error_errno(error, code, ...) (error_format_errno(error, code, __VA_ARGS__), error_false())

/* Puts context and ": " before the message of an error on its way up. */
#define error_context(error, ...) (error_format_context(error, __VA_ARGS__), error_false())

static inline bool error_false(void)
{
    return false;
}
