/* What every command has: its arguments, a connection made on first use, and an exit status. */
#pragma once

#include "client/cli/arguments.h"
#include "client/include/hcd.h"
#include "client/lib/buffer.h"

#include <stdio.h>

struct client {
    const char *program;
    struct arguments arguments;
    struct hcd *hcd;
    bool is_cut_off; /* connecting failed */
};

/* A result, decoded. A zeroed one may be closed. */
struct answer {
    struct hcd_result *result;
    msgpack_zone *zone;
    msgpack_object value;
};

/* Runs a program: reports the failure of `act`, and returns the exit status. */
int client_main(const char *program, int argc, char **argv,
                bool (*act)(struct client *client, struct error *error));

bool client_connect(struct client *client, struct error *error);

static inline bool client_has(const struct client *client, enum option_id id)
{
    return arguments_has(&client->arguments, id);
}

static inline const char *client_option(const struct client *client, enum option_id id)
{
    return arguments_value(&client->arguments, id);
}

/* Whether the exit status for such an error is that of bad usage or input. */
bool client_is_bad_input(enum error_code code);

/* Takes over an error of libhcd, and prints its log. False, as error_set is. */
static inline bool client_failed(const struct hcd_error *cause, struct error *error)
{
    fputs(cause->log, stderr);
    return error_set(error, (enum error_code)cause->code, "%s", cause->message);
}

/* Calls a method. Closes `params`, which may be NULL. */
bool client_ask(struct client *client, const char *method, struct buffer *params,
                struct answer *answer, struct error *error);

/* Finishes a call that runs or waits for a job, showing progress meanwhile. */
bool client_await(struct client *client, struct hcd_call *call, struct answer *answer,
                  struct error *error);

void answer_close(struct answer *answer);
