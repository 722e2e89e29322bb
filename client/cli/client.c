#include "client/cli/client.h"

#include "client/cli/bar.h"
#include "client/cli/document.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

enum exit_status { EXIT_DONE, EXIT_FAILED, EXIT_BAD_INPUT, EXIT_NO_DAEMON };

bool client_is_bad_input(enum error_code code)
{
    switch (code) {
    case ERROR_BAD_MESSAGE:
    case ERROR_TOO_LARGE:
    case ERROR_UNKNOWN_OP:
    case ERROR_BAD_ARGUMENT:
    case ERROR_BAD_SHAPE:
    case ERROR_BAD_TYPE:
    case ERROR_BAD_FILE:
    case ERROR_NOT_FOUND:
    case ERROR_EXISTS:
    case ERROR_KEY_CONFLICT:
    case ERROR_BAD_PROGRAM:
        return true;
    default:
        return false;
    }
}

static enum exit_status exit_status_of(const struct client *client, enum error_code code)
{
    if (client_is_bad_input(code))
        return EXIT_BAD_INPUT;
    if (client->is_cut_off || code == ERROR_NO_DAEMON || code == ERROR_DISCONNECTED ||
        code == ERROR_STOPPING)
        return EXIT_NO_DAEMON;
    return EXIT_FAILED;
}

int client_main(const char *program, int argc, char **argv,
                bool (*act)(struct client *client, struct error *error))
{
    struct client client = {.program = program};
    struct error error;
    bool succeeded = arguments_parse(&client.arguments, argc, argv, &error);

    signal(SIGXFSZ, SIG_IGN); /* so that the failed write is reported */
    if (succeeded && client_has(&client, OPTION_VERSION))
        printf("%s %s\n", program, hcd_version());
    else if (succeeded)
        succeeded = act(&client, &error);
    if ((fflush(stdout) != 0 || ferror(stdout)) && succeeded)
        succeeded = error_errno(&error, ERROR_SYSTEM, "writing to standard output");
    if (!succeeded)
        fprintf(stderr, "%s: %s\n", program, error.message);
    hcd_close(client.hcd);
    arguments_close(&client.arguments);
    return (int)(succeeded ? EXIT_DONE : exit_status_of(&client, error.code));
}

bool client_connect(struct client *client, struct error *error)
{
    struct hcd_error cause;

    if (client->hcd || (client->hcd = hcd_connect(client_option(client, OPTION_SOCKET), &cause)))
        return true;
    client->is_cut_off = true;
    return client_failed(&cause, error);
}

static bool decode(struct answer *answer, struct error *error)
{
    size_t size;
    const void *bytes = hcd_result_packed(answer->result, &size);

    answer->zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE);
    if (document_decode(bytes, size, answer->zone, &answer->value, error))
        return true;
    answer_close(answer);
    return false;
}

bool client_ask(struct client *client, const char *method, struct buffer *params,
                struct answer *answer, struct error *error)
{
    struct hcd_error cause;

    *answer = (struct answer){0};

    bool asked = (!params || buffer_check(params, error)) && client_connect(client, error) &&
                 (hcd_request(client->hcd, method, params ? params->bytes : NULL,
                              params ? params->size : 0, &answer->result, &cause) == HCD_OK ||
                  client_failed(&cause, error));
    if (params)
        buffer_close(params);
    return asked && decode(answer, error);
}

/* `told` is the last reason for waiting that was printed. */
static void show_progress(const struct client *client, struct hcd_call *call, struct bar *bar,
                          struct hcd_progress *told)
{
    struct hcd_progress progress;
    char title[sizeof progress.waiting + 64];

    if (hcd_call_progress(call, &progress, NULL) != HCD_OK || progress.state > HCD_STATE_RUNNING)
        return;

    bool waits = progress.state == HCD_STATE_QUEUED && progress.waiting[0];
    if (waits && client_has(client, OPTION_EXPLAIN) &&
        strcmp(progress.waiting, told->waiting) != 0) {
        bar_clear(bar);
        fprintf(stderr, "job %" PRIu64 " waits: %s\n", progress.id, progress.waiting);
        *told = progress;
    }
    snprintf(title, sizeof title, "job %" PRIu64 "%s%s", progress.id, waits ? " waits: " : " ",
             progress.waiting);
    bar_show(bar, title, progress.fraction);
}

bool client_await(struct client *client, struct hcd_call *call, struct answer *answer,
                  struct error *error)
{
    struct bar bar = bar_begin();
    bool is_watched = bar.is_on_terminal || client_has(client, OPTION_EXPLAIN);
    struct hcd_progress told = {0};
    struct hcd_error cause;
    enum hcd_status status;

    *answer = (struct answer){0};
    while ((status = hcd_finish(call, is_watched ? BAR_PERIOD : HCD_FOREVER, &answer->result,
                                &cause)) == HCD_PENDING)
        show_progress(client, call, &bar, &told);
    bar_clear(&bar);
    return status == HCD_OK ? decode(answer, error) : client_failed(&cause, error);
}

void answer_close(struct answer *answer)
{
    msgpack_zone_free(answer->zone);
    hcd_result_free(answer->result);
    *answer = (struct answer){0};
}
