#include "client/lib/status.h"

#include "proto/value.h"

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

enum hcd_status status_fail_logged(const struct error *cause, struct hcd_error *error)
{
    if (error) {
        error->code = (enum hcd_status)cause->code;
        snprintf(error->message, sizeof error->message, "%s", cause->message);
    }
    return (enum hcd_status)cause->code;
}

enum hcd_status status_fail(const struct error *cause, struct hcd_error *error)
{
    if (error)
        error->log[0] = '\0';
    return status_fail_logged(cause, error);
}

enum hcd_status status_pending(struct hcd_error *error)
{
    status_fail(&(struct error){ERROR_NONE, "the daemon has not answered yet"}, error);
    if (error)
        error->code = HCD_PENDING;
    return HCD_PENDING;
}

/* Whole lines, each with its ending. A tab stays, so that a caret keeps its place. */
static void copy_lines(char *log, size_t size, msgpack_object_str text)
{
    static const char cut[] = "\n[the log goes on]\n";
    size_t length = MIN(text.size, size - sizeof cut);
    const char *last = length < text.size ? memrchr(text.ptr, '\n', length) : NULL;

    length = last ? (size_t)(last - text.ptr) : length;
    for (size_t i = 0; i < length; i++)
        log[i] = (char)(text.ptr[i] == '\0' || text.ptr[i] == '\r' ? ' ' : text.ptr[i]);
    log[length] = '\0';
    for (char *piece = log; *piece;) {
        size_t span = strcspn(piece, "\t\n");
        char ending = piece[span];

        piece[span] = '\0';
        text_sanitize(piece);
        piece[span] = ending;
        piece += span + (ending != '\0');
    }
    text_append(log, size, "%s", length < text.size ? cut : log[length - 1] == '\n' ? "" : "\n");
}

void status_keep_log(const msgpack_object *reply, struct hcd_error *error)
{
    bool is_reply = reply->type == MSGPACK_OBJECT_ARRAY && reply->via.array.size == 4;
    const msgpack_object *log = is_reply ? value_get(&reply->via.array.ptr[2], "log") : NULL;

    if (error && log && log->type == MSGPACK_OBJECT_STR && log->via.str.size > 0)
        copy_lines(error->log, sizeof error->log, log->via.str);
    else if (error)
        error->log[0] = '\0';
}
