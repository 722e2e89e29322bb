#include "daemon/fleet/child.h"

#include "daemon/fleet/sanitize.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define STOP_SECONDS 3

/* No message of a worker's is longer, so we neither keep nor decode one that is. */
#define LONGEST_MESSAGE_BYTES (LIMIT_ANSWER_BYTES + 4 * KIB)

struct child {
    struct child_options options;
    struct channel channel;
    uv_process_t process;
    uv_poll_t poll;
    uv_idle_t flusher; /* active only while there is something new to send */
    uv_timer_t deadline;
    int open_handles;
    int events; /* being polled for; 0 once the link is finished */
    double deadline_seconds;
    struct child_death death;
    bool has_greeted, is_stopping, is_reaped;
    struct error failure; /* the first, or ERROR_NONE */
};

static void on_poll(uv_poll_t *poll, int status, int events);

static void watch(struct child *child, int events)
{
    if (events != child->events)
        uv_poll_start(&child->poll, events, on_poll);
    child->events = events;
}

static void note_failure(struct child *child, const struct error *failure)
{
    if (child->failure.code == ERROR_NONE)
        child->failure = *failure;
}

static void kill_process(struct child *child)
{
    child->death.was_killed_by_us = true;
    if (!child->is_reaped)
        uv_process_kill(&child->process, SIGKILL);
}

void child_kill(struct child *child, const struct error *reason)
{
    note_failure(child, reason);
    watch(child, 0);
    kill_process(child);
}

static void on_deadline(uv_timer_t *timer)
{
    struct child *child = timer->data;

    child->death.was_overdue = true;
    kill_process(child);
}

void child_set_deadline(struct child *child, double seconds)
{
    if (child->is_stopping)
        return;
    child->deadline_seconds = seconds;
    if (seconds > 0)
        uv_timer_start(&child->deadline, on_deadline, (uint64_t)(seconds * 1000), 0);
    else
        uv_timer_stop(&child->deadline);
}

void child_stop(struct child *child)
{
    if (child->is_stopping)
        return;
    shutdown(child->channel.socket, SHUT_WR);
    child_set_deadline(child, STOP_SECONDS);
    child->is_stopping = true;
}

/* When the link is closed, the process is on its way out, and its status will say why. */
static void flush(struct child *child)
{
    struct error error;

    if (child->events == 0)
        return;
    enum channel_status status = channel_flush(&child->channel, &error);
    if (status == CHANNEL_FAILED)
        child_kill(child, &error);
    else
        watch(child, status == CHANNEL_AGAIN ? UV_READABLE | UV_WRITABLE : UV_READABLE);
}

static void on_flush_due(uv_idle_t *flusher)
{
    uv_idle_stop(flusher);
    flush(flusher->data);
}

struct channel *child_channel(struct child *child)
{
    uv_idle_start(&child->flusher, on_flush_due);
    return &child->channel;
}

static bool deliver(struct child *child, struct link_message *received, struct error *error)
{
    if (!sanitize_message(received, error))
        return false;
    if (!child->has_greeted) {
        bool is_hello = received->kind == LINK_HELLO;

        child->has_greeted = is_hello && strcmp(received->body.build.text, link_build().text) == 0;
        return child->has_greeted ||
               error_set(error, ERROR_SYSTEM, "%s is of build %s, but hcd is of %s",
                         child->options.program, is_hello ? received->body.build.text : "unknown",
                         link_build().text);
    }
    if (received->kind != LINK_FAILED)
        return child->options.on_message(child->options.context, received, error);
    *error = received->body.error;
    return false;
}

/* Whether there may be more to read. */
static bool receive(struct child *child)
{
    struct link_message received;
    struct error error;
    enum channel_status status = channel_receive(&child->channel, &error);

    if (status == CHANNEL_AGAIN)
        return false;
    while (status == CHANNEL_OK && child->events != 0 &&
           (status = link_next(&child->channel, &received, &error)) == CHANNEL_OK) {
        if (!deliver(child, &received, &error))
            status = CHANNEL_FAILED;
        message_close(&received.message);
    }
    if (status == CHANNEL_AGAIN &&
        child->channel.in.end - child->channel.in.start > LONGEST_MESSAGE_BYTES) {
        error_format(&error, ERROR_DEVICE_FAILED, "the worker sent an overlong message");
        status = CHANNEL_FAILED;
    }
    if (status == CHANNEL_FAILED)
        child_kill(child, &error);
    if (status == CHANNEL_CLOSED) {
        watch(child, 0);
        child_stop(child);
    }
    return child->events != 0;
}

/* After an error libuv has stopped polling. What is left to read is read when the child exits. */
static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct child *child = poll->data;

    if (status < 0) {
        child_stop(child);
        return;
    }
    if (events & UV_WRITABLE)
        flush(child);
    if (events & UV_READABLE)
        receive(child);
}

static void on_closed(uv_handle_t *handle)
{
    struct child *child = handle->data;

    if (--child->open_handles > 0)
        return;
    channel_close(&child->channel);
    free(child);
}

static void close_handles(struct child *child)
{
    uv_handle_t *handles[] = {(uv_handle_t *)&child->process, (uv_handle_t *)&child->poll,
                              (uv_handle_t *)&child->flusher, (uv_handle_t *)&child->deadline};

    child->open_handles = COUNT_OF(handles);
    for (size_t i = 0; i < COUNT_OF(handles); i++)
        uv_close(handles[i], on_closed);
}

static void on_reaped(uv_process_t *process, int64_t status, int signal_number)
{
    struct child *child = process->data;
    struct error death = {0};

    child->is_reaped = true;
    child->death.signal = signal_number;
    if (child->options.is_sandbox)
        kill(-child_pid(child), SIGKILL);
    while (child->events != 0 && receive(child))
        continue;
    if (signal_number == SIGKILL && child->death.was_overdue)
        error_format(&death, ERROR_TIMEOUT, "the worker did not respond within %g seconds",
                     child->deadline_seconds);
    else if (signal_number != 0)
        error_format(&death, ERROR_DEVICE_FAILED, "the worker died of signal %d (%s)",
                     signal_number, strsignal(signal_number));
    else if (status != 0)
        error_format(&death, ERROR_DEVICE_FAILED, "the worker exited with status %d", (int)status);
    note_failure(child, &death);
    child->options.on_exit(child->options.context,
                           child->failure.code != ERROR_NONE ? &child->failure : NULL);
    close_handles(child);
}

/* Whatever the driver of a built-in worker prints goes to the daemon's log. */
static int start_process(struct child *child, uv_loop_t *loop, int link)
{
    const struct child_options *options = &child->options;
    char *arguments[] = {(char *)options->program, (char *)options->mode,
                         (char *)options->cache_dir, NULL};
    int output = options->is_sandbox ? options->output : STDERR_FILENO;
    uv_stdio_container_t files[] = {
        [STDIN_FILENO] = {.flags = UV_IGNORE},
        [STDOUT_FILENO] = {.flags = UV_INHERIT_FD, .data.fd = output},
        [STDERR_FILENO] = {.flags = UV_INHERIT_FD, .data.fd = output},
        [LINK_FD] = {.flags = UV_INHERIT_FD, .data.fd = link},
    };
    uv_process_options_t process = {.file = options->program,
                                    .args = arguments,
                                    .env = options->environment,
                                    .flags = options->is_sandbox ? UV_PROCESS_DETACHED : 0,
                                    .exit_cb = on_reaped,
                                    .stdio = files,
                                    .stdio_count = COUNT_OF(files)};

    return uv_spawn(loop, &child->process, &process);
}

/* Takes ends[0]. */
static struct child *create(uv_loop_t *loop, const struct child_options *options, const int ends[2],
                            struct error *error)
{
    struct child *child = calloc(1, sizeof *child);
    int status = child ? uv_poll_init(loop, &child->poll, ends[0]) : UV_ENOMEM;

    if (status < 0) {
        close(ends[0]);
        free(child);
    } else {
        child->options = *options;
        channel_init(&child->channel, ends[0]);
        uv_idle_init(loop, &child->flusher);
        uv_timer_init(loop, &child->deadline);
        status = start_process(child, loop, ends[1]);
        child->process.data = child->poll.data = child->flusher.data = child->deadline.data = child;
        if (status == 0) {
            watch(child, UV_READABLE);
            return child;
        }
        close_handles(child);
    }
    error_format(error, ERROR_SYSTEM, "starting %s: %s", options->program, uv_strerror(status));
    return NULL;
}

struct child *child_spawn(uv_loop_t *loop, const struct child_options *options, struct error *error)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) {
        error_format_errno(error, ERROR_SYSTEM, "making a link for a worker");
        return NULL;
    }
    struct child *child = create(loop, options, ends, error);
    close(ends[1]);
    return child;
}

struct child_death child_death(const struct child *child)
{
    return child->death;
}

int child_pid(const struct child *child)
{
    return uv_process_get_pid(&child->process);
}
